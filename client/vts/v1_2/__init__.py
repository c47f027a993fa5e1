"""The checks that HAL 1.2 adds."""

from nnhal.client.vts.v1_2 import basic, burst, cache, dynamic_shape, validation

CHECKS = (basic.checks, dynamic_shape.checks, validation.checks, burst.checks, cache.checks)
