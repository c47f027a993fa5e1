"""Neural Networks HAL 1.3 on the wire: only what it adds to older versions."""
