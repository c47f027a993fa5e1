"""How an operation is defined, and under `definitions` each operation of the base HAL."""
