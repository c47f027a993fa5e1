"""The checks of HAL 1.0, which every later interface is held to as well."""

from nnhal.client.vts.v1_0 import (
    basic,
    execute,
    lifetimes,
    newer_models,
    operand_mutations,
    operation_mutations,
    random_graphs,
    request_mutations,
    reruns,
    robustness,
    rounding,
    swept,
)

CHECKS = (
    basic.checks,
    execute.checks,
    operand_mutations.checks,
    operation_mutations.checks,
    request_mutations.checks,
    newer_models.checks,
    robustness.checks,
    lifetimes.checks,
    rounding.checks,
    random_graphs.checks,
    reruns.checks,
    swept.checks,
)
