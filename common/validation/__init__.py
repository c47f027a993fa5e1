"""Checking models and requests, and finding the oldest version that accepts a model."""
