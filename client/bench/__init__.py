"""hal-client bench: how long a model takes on each of a device's paths. See docs/bench.md."""
