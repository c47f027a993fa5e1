"""python -m benchmarks.ratios"""

import importlib.metadata
import os
import platform
import re
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import click

from benchmarks.ratios.results import IDLE_MEMORY, idle_memory, markdown, measure
from benchmarks.ratios.rows import groups
from nnhal.client.cli.options import json_option
from nnhal.common.support.console import CONTEXT, run_command
from nnhal.common.support.errors import BadInput
from nnhal.common.support.files import require_writable
from nnhal.common.support.output import write_json

_MODELS = Path(__file__).resolve().parents[3] / "shared/models"
_PROGRAM = click.Path(exists=True, dir_okay=False, executable=True)


def _machine():
    facts = {"system": platform.platform(), "cores": os.cpu_count()}
    with suppress(OSError, TypeError):
        facts["cpu"] = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    facts["python"] = platform.python_version()
    for package in ("grpcio", "numpy", "ai-edge-litert", "onnxruntime", "openvino", "torch"):
        with suppress(importlib.metadata.PackageNotFoundError):
            facts[package] = importlib.metadata.version(package)
    return facts


@click.command(context_settings=CONTEXT | {"show_default": True})
@click.option("--only", metavar="REGEX", default="", help="The rows whose work matches.")
@click.option("--rounds", type=click.IntRange(min=1), default=20, help="Turns for each contender.")
@click.option(
    "--models",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder of the .tflite files.  [default: ../shared/models]",
)
@click.option(
    "--threads",
    type=click.IntRange(min=1),
    multiple=True,
    default=(1, 2),
    help="For xnnpack and its baseline. Repeat it for several.",
)
@click.option("--torch-device", type=click.Choice(["cuda", "cpu"]), default="cuda")
@click.option("--mlserver", type=_PROGRAM, help="The mlserver program, in its own environment.")
@click.option("--triton", type=_PROGRAM, help="The tritonserver program of nvidia-pytriton.")
@click.option("--released", type=_PROGRAM, help="The python of an environment with 4745e1d.")
@json_option
def command(only, rounds, models, json_path, **options):
    """Time nnhal in turns with its baselines, and print the ratios as Markdown."""
    try:
        is_wanted = re.compile(only, re.IGNORECASE).search
    except re.error as error:
        raise BadInput(f"--only {only!r} is not a regular expression: {error}") from None
    if json_path:
        require_writable(json_path)
    results = []
    for group in groups(SimpleNamespace(models=models or _MODELS, **options)):
        if rows := [row for row in group if is_wanted(row.name)]:
            click.echo(f"timing {rows[0].work}", err=True)
            results += measure(rows, rounds)
    if is_wanted(IDLE_MEMORY):
        results.append(idle_memory())
    if not results:
        raise BadInput(f"--only {only!r} matches no row")
    machine = _machine()
    click.echo("\n".join(markdown(results)))
    click.echo(f"\n{rounds} rounds; " + ", ".join(f"{k} {v}" for k, v in machine.items()))
    if json_path:
        write_json(json_path, {"rounds": rounds, "machine": machine, "rows": results})


if __name__ == "__main__":
    run_command(command, "benchmarks.ratios")
