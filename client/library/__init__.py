"""The client library: connecting to a device, preparing models and executing them."""
