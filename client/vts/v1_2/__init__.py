"""The checks that HAL 1.2 adds."""

from nnhal.client.vts.v1_2 import basic, burst, cache, dynamic_shape, local_burst, validation

CHECKS = (
    basic.checks,
    dynamic_shape.checks,
    validation.checks,
    burst.checks,
    local_burst.checks,
    cache.checks,
)
