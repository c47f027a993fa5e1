"""Neural Networks HAL 1.1 on the wire: only what it adds to older versions."""
