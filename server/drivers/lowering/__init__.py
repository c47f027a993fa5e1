"""What the drivers of other people's runtimes share: models as files, and a base class."""
