"""A run as people and other tools read it."""
