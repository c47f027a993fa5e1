"""The command lines of hal-client and hal-vts."""
