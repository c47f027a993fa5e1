"""The conformance suite behind hal-vts."""
