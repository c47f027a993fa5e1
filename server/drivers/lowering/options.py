"""Checks the options of a runtime's driver."""

from collections.abc import Collection, Mapping

from nnhal.common import BadInput

_MAX_THREADS = 256


def check_threads(driver: str, threads: int) -> None:
    if not isinstance(threads, int) or not 1 <= threads <= _MAX_THREADS:
        raise BadInput(
            f"driver {driver}: option threads is {threads!r}, must be from 1 to {_MAX_THREADS}"
        )


def check_choice(driver: str, option: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise BadInput(
            f"driver {driver}: option {option} is {value!r}, must be {' or '.join(choices)}"
        )


def passed_on(
    driver: str, options: Mapping[str, str], own: str, *prefixes: str
) -> list[dict[str, str]]:
    """Returns the options that are written PREFIX.KEY, for each prefix. Refuses any other.

    `own` lists the driver's plain options, for the message.
    """
    groups: dict[str, dict[str, str]] = {prefix: {} for prefix in prefixes}
    for option, value in options.items():
        prefix, _, key = option.partition(".")
        if prefix not in groups or not key:
            has = ", ".join([own, *(f"{each}.KEY" for each in prefixes)])
            raise BadInput(f"driver {driver} has no option {option!r}; it has {has}")
        groups[prefix][key] = value
    return list(groups.values())
