"""The checks that the AIDL HAL adds, and those of older versions that it withdraws."""

CHECKS = ()
# What AIDL no longer has.
WITHDRAWN = frozenset(
    (
        "basic/status",
        "basic/across-versions",
        "validation/model/operand-consumers",
        "validation/measure",
        "deadline/loop-timeout/burst",
        # The burst's stream. Its checks still run on the same-host burst.
        *("burst/broken", "burst/get-memories", "burst/slots-kept", "burst/freed-slot"),
        *("burst/free-memory", "burst/private-slots", "burst/unknown-model"),
    )
)
