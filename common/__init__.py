"""Canonical types."""
