"""The checks that HAL 1.1 adds."""

from nnhal.client.vts.v1_1 import preference

CHECKS = (preference.checks,)
