"""What a driver is written with. docs/drivers.md describes it."""
