"""Moving messages and pools between a client and a device, for every version."""
