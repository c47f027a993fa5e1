"""The checks that HAL 1.2 adds."""

from nnhal.client.vts.v1_2 import (
    basic,
    burst,
    cache,
    cached_graphs,
    dynamic_shape,
    local_burst,
    validation,
)

CHECKS = (
    basic.checks,
    dynamic_shape.checks,
    validation.checks,
    burst.checks,
    local_burst.checks,
    cache.checks,
    cached_graphs.cache_checks,
    cached_graphs.checks,
)
