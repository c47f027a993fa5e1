"""The command line of hal-client bench, and its report."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from nnhal.client.bench.timing import time_paths
from nnhal.client.bench.workloads import CaseWorkload, TfliteWorkload, Workload
from nnhal.client.cases import load_cases
from nnhal.client.cli import shared
from nnhal.client.tflite.text_report import table
from nnhal.common.flatbuffer.names import IDENTIFIER
from nnhal.common.support.console import Exit
from nnhal.common.support.errors import BadInput

_DEFAULT_SECONDS = 3.0
_RUNS_FOR_P99 = 100
_COLUMNS = ("p50_ms", "p90_ms", "p99_ms", "in_calls_ms", "on_device_ms")


@shared.device_command
@shared.model_options
@click.option("--runs", type=click.IntRange(min=1), help="Time this many runs of each path.")
@click.option(
    "--seconds",
    type=float,
    metavar="SECONDS",
    help=f"Or spend this long on all the paths.  [default: {_DEFAULT_SECONDS:g}]",
)
@click.option(
    "--warmup",
    type=click.IntRange(min=1),
    default=3,
    show_default=True,
    help="The runs of each path that come first, and are not counted.",
)
@shared.input_options
@shared.seed_option
@shared.require_full_option
def bench(
    call: shared.Invocation, runs: int | None, seconds: float | None, warmup: int, **given: Any
) -> Exit:
    """Time a .tflite model, or the first case of a case file, on each of a device's paths."""
    if runs is not None and seconds is not None:
        raise BadInput("--runs and --seconds both say when to stop; give one of them")
    if seconds is not None and not 0 < seconds < math.inf:
        raise BadInput(f"--seconds is {seconds}, must be a positive number")
    workload = _workload(given)
    with call.connect() as device:
        timings = time_paths(workload, device, runs, seconds or _DEFAULT_SECONDS, warmup)
        report = {
            "model": str(given["path"]),
            "target": device.target,
            "device": device.info().name,
            "version": str(device.version),
            **timings,
            **workload.to_json(),
        }
    call.report(report)
    shared.print_lines(*workload.describe(), *_lines(report))
    return Exit.SUCCESS


def _is_tflite(path: Path) -> bool:
    # Only a plain file can be read twice. Why one cannot be read is for its loader to say.
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                if file.read(8)[4:] == IDENTIFIER:
                    return True
    return path.suffix.lower() == ".tflite"


def _workload(given: Mapping[str, Any]) -> Workload:
    if _is_tflite(path := given["path"]):
        return TfliteWorkload(*shared.load(given), given["seed"], given["require_full"])
    case, context = load_cases(path)[0], click.get_current_context()
    # A case is all on the device or an error, so --require-full always holds for it.
    for param in context.command.params:
        is_given = context.get_parameter_source(param.name or "") is ParameterSource.COMMANDLINE
        if is_given and param.name in given.keys() - {"path", "require_full"}:
            raise BadInput(f"{param.opts[0]} is for a .tflite model, and {path} holds cases")
    return CaseWorkload(case)


def _lines(report: Mapping[str, Any]) -> Iterator[str]:
    yield "{device} (HAL {version}) at {target}; prepared in {prepare_ms:.1f} ms".format(**report)
    paths = report["paths"]
    # With nothing in LiteRT, the time in the device's calls is all the time.
    keys = [key for key in _COLUMNS if key != "in_calls_ms" or report.get("fallbacks")]
    rows = (
        (name, path["runs"], *("-" if path[key] is None else f"{path[key]:.3f}" for key in keys))
        for name, path in paths.items()
    )
    yield from table(("path", "runs", *(key.replace("_", " ") for key in keys)), rows)
    for name, reason in report["missing_paths"].items():
        yield f"no {name}: {reason}"
    if min(path["runs"] for path in paths.values()) < _RUNS_FOR_P99:
        yield f"with under {_RUNS_FOR_P99} runs, p99 is about the slowest one; --runs gives more"
