"""The checks that the AIDL HAL adds, and those of older versions that it withdraws."""

from nnhal.client.vts.aidl import burst, configs, padding, reusable, signed, versions

CHECKS = (
    *versions.CHECKS,
    *signed.CHECKS,
    *padding.CHECKS,
    burst.checks,
    *configs.CHECKS,
    *reusable.CHECKS,
)
# What AIDL no longer has, or leaves open. docs/checks.md gives the reasons.
WITHDRAWN = frozenset(
    (
        *("basic/status", "basic/name", "basic/across-versions"),
        *("validation/model/operand-consumers", "validation/measure", "validation/too-new"),
        "deadline/loop-timeout/burst",
        # The burst's stream. Its checks still run on the same-host burst.
        *("burst/broken", "burst/get-memories", "burst/slots-kept", "burst/freed-slot"),
        *("burst/free-memory", "burst/private-slots", "burst/unknown-model"),
    )
)
