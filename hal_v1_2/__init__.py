"""Neural Networks HAL 1.2 on the wire: only what it adds to older versions."""
