"""A device around a driver: prepared models, executions, buffers, fences and limits."""
