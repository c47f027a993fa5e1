"""The checks that HAL 1.3 adds."""

from nnhal.client.vts.v1_3 import buffer_misuse, buffers, coupling, deadlines, fenced, validation

CHECKS = (
    validation.basic_checks,
    validation.checks,
    coupling.checks,
    fenced.checks,
    buffers.checks,
    buffer_misuse.checks,
    deadlines.checks,
)
