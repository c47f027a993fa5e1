"""Reports the share of derived faults that hal-vts catches."""

import sys
from collections import Counter

import click
from threadpoolctl import threadpool_limits

from tools.mutants.derive import KINDS, USUAL_KINDS, derived_faults
from tools.mutants.fault import realistic_faults
from tools.mutants.measure import default_tests, fails_over_the_wire, judge


@click.command(context_settings={"show_default": True})
@click.option("--count", type=click.IntRange(min=1), default=1000, help="How many faults.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="The seed of the faults.")
@click.option("--kind", "kinds", type=click.Choice([*KINDS]), multiple=True, default=USUAL_KINDS)
@click.option(
    "--realistic", is_flag=True, help="Take the faults of realistic.txt, and derive none."
)
@click.option("--quick", is_flag=True, help="Judge hal-vts --quick, and not the default run.")
@click.option("--confirm", type=click.IntRange(min=0), default=12, help="Catches to run for real.")
@click.option("--least", type=float, default=0, help="Fail below this percentage.")
def main(
    count: int,
    seed: int,
    kinds: tuple[str, ...],
    realistic: bool,
    quick: bool,
    confirm: int,
    least: float,
) -> None:
    """Derive faults, and print each one that is missed and the share that is caught."""
    threadpool_limits(1, "blas")
    faults = (
        dict.fromkeys(realistic_faults(), "realistic")
        if realistic
        else derived_faults(count, seed, kinds)
    )
    findings = judge(faults, default_tests(quick))
    caught = {fault: each.caught_by for fault, each in findings.items() if each.caught_by}
    for fault in sorted(faults.keys() - caught.keys(), key=lambda fault: fault.name):
        print(f"missed {fault.name} ({faults[fault]}; met by {findings[fault].reached} cases)")
    caught_by_kind = Counter(faults[fault] for fault in caught)
    for kind, total in Counter(faults.values()).items():
        print(f"{kind}: {caught_by_kind[kind]} of {total}")
    share = 100 * len(caught) / len(faults)
    print(f"caught {len(caught)} of {len(faults)} faults ({share:.1f}%)", flush=True)
    sample = [*caught.items()][:confirm]
    for fault, test in sample:
        if not fails_over_the_wire(fault, test):
            sys.exit(f"{test.id} does not fail on a server with the fault {fault.name}")
    print(f"hal-vts confirmed {len(sample)} of them over the wire")
    if share < least:
        sys.exit(f"that is less than {least:g}%")


main()
