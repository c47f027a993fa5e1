"""Errors, files, addresses, credentials and the console: nothing about neural networks."""
