"""Measuring rows, and their table."""

import re
import time
from pathlib import Path

import numpy as np

from benchmarks.ratios.servers import Servers
from benchmarks.ratios.turns import Skipped, interleave
from nnhal.client import connect

IDLE_MEMORY = "Idle 1.2 reference server"
_MOST_MEGABYTES = 100


def measure(rows, rounds):
    """A result for each of the rows of one group."""
    timers, reasons = {}, {}
    with Servers() as servers:
        for row in rows:
            # The baseline goes first, since it is what finds that there is no GPU.
            for name, start in (row.baseline, row.ours):
                if name not in timers | reasons and row.baseline.name not in reasons:
                    try:
                        timers[name] = start(servers)
                    except Skipped as reason:
                        reasons[name] = str(reason)
        turns = interleave(timers, rounds)
    results = []
    for row in rows:
        result = {"work": row.name, "baseline": row.baseline.name, "target": _wanted(row.target)}
        if reason := reasons.get(row.baseline.name) or reasons.get(row.ours.name):
            results.append(result | {"outcome": "skipped", "reason": reason})
        else:
            both = turns[row.ours.name], turns[row.baseline.name]
            results.append(result | compare(*both, row.target))
    return results


def compare(ours, baseline, target):
    """Both are seconds by round. The ratio is the median of the rounds' own ratios.

    A machine's speed can jump between rounds, so times are only compared within one.
    """
    these, those = (
        np.array([np.quantile(runs, target.quantile) for runs in rounds])
        for rounds in (ours, baseline)
    )
    by_round = those / these if target.faster else these / those
    low, ratio, high = np.quantile(by_round, (0.25, 0.5, 0.75)).tolist()
    outcome = "measured"
    if target.times is not None:
        is_met = ratio >= target.times if target.faster else ratio <= target.times
        outcome = "met" if is_met else "missed"
    return {
        "outcome": outcome,
        "ours_ms": 1e3 * float(np.median(these)),
        "baseline_ms": 1e3 * float(np.median(those)),
        "ratio": ratio,
        "ratio_is": "times as fast" if target.faster else "times as long",
        "spread": [low, high],
        "runs": [sum(map(len, rounds)) for rounds in (ours, baseline)],
    }


def _wanted(target):
    if target.times is None:
        return None
    return (
        "at least {:g} times as fast" if target.faster else "at most {:g} times as long"
    ).format(target.times)


def idle_memory():
    """Of a server with default settings, a second after its one client has left."""
    result = {"work": IDLE_MEMORY, "baseline": None, "target": f"under {_MOST_MEGABYTES} MB"}
    with Servers() as servers:
        server = servers.hal()
        with connect(server.address) as device:
            device.info()
        time.sleep(1)
        status = Path(f"/proc/{server.pid}/status")
        if not status.exists():
            return result | {"outcome": "skipped", "reason": "needs Linux's /proc"}
        megabytes = int(re.search(r"VmRSS:\s*(\d+) kB", status.read_text())[1]) * 1024 / 1e6
    outcome = "met" if megabytes < _MOST_MEGABYTES else "missed"
    return result | {"outcome": outcome, "resident_mb": megabytes}


def markdown(results):
    yield "| Work | Ours | Baseline | Its time | Ratio | Spread | Target | Result |"
    yield "|---|--:|---|--:|---|---|---|---|"
    for result in results:
        ours = theirs = ratio = spread = ""
        if "ratio" in result:
            ours, theirs = (f"{_figure(result[key])} ms" for key in ("ours_ms", "baseline_ms"))
            ratio = f"{_figure(result['ratio'])} {result['ratio_is']}"
            spread = " to ".join(map(_figure, result["spread"]))
        elif "resident_mb" in result:
            ours = f"{_figure(result['resident_mb'])} MB resident"
        outcome = result["outcome"] + (f": {result['reason']}" if "reason" in result else "")
        figures = (ours, result["baseline"], theirs, ratio, spread, result["target"], outcome)
        cells = ((cell or "").replace("|", r"\|") for cell in (result["work"], *figures))
        yield f"| {' | '.join(cells)} |"


def _figure(number):
    return f"{number:.0f}" if number >= 99.95 else f"{number:#.3g}"
