"""The hal-client commands that take a .tflite model.

Each is given `connect`, which opens the device, so that bad input is refused before it is opened.
"""

import functools
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import click
import numpy as np

from nnhal.client import tflite
from nnhal.client.cases import Case, save_cases
from nnhal.client.cli.options import OUTPUT_FILE
from nnhal.client.delegate.compare import class_scores
from nnhal.client.delegate.plan import require_all_on_device
from nnhal.client.library.device import Device
from nnhal.client.tflite.delegation import delegate
from nnhal.client.tflite.graph import DEFAULT_LITERT_TIMEOUT, TfliteModel
from nnhal.client.tflite.html_report import parity_html
from nnhal.client.tflite.input_files import read_inputs
from nnhal.client.tflite.labels import read_labels, top_classes
from nnhal.client.tflite.loading import load_model
from nnhal.client.tflite.text_report import (
    brief_plan,
    counted,
    explanation_lines,
    fallback_lines,
    parity_lines,
)
from nnhal.common.model.graph import Array
from nnhal.common.support.console import Exit, printable
from nnhal.common.support.errors import BadInput
from nnhal.common.support.files import write_atomically
from nnhal.common.support.output import write_json

Command = Callable[..., Exit]
_PATH = click.Path(readable=False, path_type=Path)
_SHAPE = re.compile(r"(?:(.+)[=:])?[\[(]?(\d{1,10}(?:\s*[,x]\s*\d{1,10})*),?[\])]?")


class Connect(Protocol):
    """The device that the command line names."""

    def __call__(self) -> Device: ...

    def version(self) -> str | None: ...


def parse_shapes(texts: Sequence[str]) -> dict[int | str, list[int]]:
    shapes: dict[int | str, list[int]] = {}
    for position, text in enumerate(texts):
        if not (match := _SHAPE.fullmatch(text.strip())):
            raise BadInput(f"--input-shape is {text!r}, must be like 4,32,32,3 or NAME=4,32,32,3")
        shapes[match[1] or position] = [int(extent) for extent in re.findall(r"\d+", match[2])]
    return shapes


def model_options(command: Command) -> Command:
    """Adds `path`, `input_shape` and `litert_timeout`."""
    command = click.option(
        "--litert-timeout",
        type=float,
        default=DEFAULT_LITERT_TIMEOUT,
        show_default=True,
        metavar="SECONDS",
        help="The longest that one run in LiteRT may take.",
    )(command)
    command = click.option(
        "--input-shape",
        multiple=True,
        metavar="[NAME=]1,H,W,C",
        help="The shape of a dynamic input. Repeat it for several, in order or by name.",
    )(command)
    return click.argument("path", metavar="MODEL", type=_PATH)(command)


def input_options(command: Command) -> Command:
    """Adds `files`, `mean` and `std`."""
    for name, text in (
        ("std", "What they are then divided by."),
        ("mean", "Subtracted from an image's pixels."),
    ):
        command = click.option(f"--{name}", type=float, help=f"{text}  [default: 127.5]")(command)
    return click.option(
        "--input",
        "files",
        multiple=True,
        type=_PATH,
        help="An .npy, .npz or image file. Repeat it for each input of the model.",
    )(command)


def _takes_model(command: Command) -> Command:
    """Gives the command the loaded `model`."""

    @model_options
    @functools.wraps(command)
    def loading(path: Path, input_shape: Sequence[str], litert_timeout: float, **rest: Any) -> Exit:
        return command(model=load_model(path, parse_shapes(input_shape), litert_timeout), **rest)

    return loading


def _takes_inputs(command: Command) -> Command:
    """Gives the command its `inputs`, or None if there are no files."""

    @input_options
    @functools.wraps(command)
    def reading(
        model: TfliteModel,
        files: Sequence[Path],
        mean: float | None,
        std: float | None,
        **rest: Any,
    ) -> Exit:
        if files and rest.get("ramp"):
            raise BadInput("--ramp makes up the inputs, so it cannot be used with --input")
        inputs = read_inputs(model, files, mean, std) if files else None
        return command(model=model, inputs=inputs, **rest)

    return reading


seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, help="For the random inputs used by default."
)
_ramp_option = click.option("--ramp", is_flag=True, help="Use rising values, not random ones.")
require_full_option = click.option(
    "--require-full", is_flag=True, help="Fail if any operation falls back to LiteRT."
)


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(printable(line))


@_takes_model
@_takes_inputs
@click.option(
    "--output",
    "--out",
    type=_PATH,
    help="Where to save the outputs: FILE.npy (FILE_0.npy, ... for several), FILE.npz or a folder.",
)
@click.option("--labels", type=_PATH, help="A class name a line; prints the top classes.")
@click.option("--top", type=click.IntRange(min=1), default=5, help="How many classes to print.")
@require_full_option
def run(
    connect: Connect,
    model: TfliteModel,
    inputs: Sequence[Array] | None,
    output: Path | None,
    labels: Path | None,
    top: int,
    require_full: bool,
    json_path: Path | None,
) -> Exit:
    """Run a .tflite model on a device, with LiteRT for what the device does not take."""
    names = read_labels(labels) if labels else None
    if inputs is None and model.inputs:
        raise BadInput(
            f"{model.name} takes {counted(len(model.inputs), 'input')}; give --input FILE"
        )
    with connect() as device, delegate(model, device) as delegated:
        try:
            if require_full:
                require_all_on_device(delegated.plan)
            results = delegated.run(inputs or [])
        finally:
            print_lines(brief_plan(delegated.plan))
    files = _save(output, results) if output else [None] * len(results)
    described = []
    for position, (tensor, values, file) in enumerate(
        zip(model.outputs, results, files, strict=True)
    ):
        facts = f"{tensor.type_name.lower()} {list(values.shape)}"
        print_lines(
            [f"output {position} ({tensor.name}): {facts}" + f", saved to {file}" * bool(file)]
        )
        described.append({"name": tensor.name, "shape": values.shape, "file": file and str(file)})
    best = _print_classes(model, results, names, top) if names else []
    if json_path:
        write_json(json_path, {**delegated.plan.to_json(), "outputs": described, "classes": best})
    return Exit.SUCCESS


def _save(path: Path, results: Sequence[Array]) -> Sequence[Path]:
    if path.suffix == ".npz":
        np.savez(archive := io.BytesIO(), *results)
        write_atomically(path, archive.getvalue())
        return [path] * len(results)
    if path.suffix != ".npy" or path.is_dir():
        files = [path / f"output_{position}.npy" for position in range(len(results))]
    elif len(results) > 1:
        files = [path.with_stem(f"{path.stem}_{position}") for position in range(len(results))]
    else:
        files = [path]
    for file, values in zip(files, results, strict=True):
        np.save(content := io.BytesIO(), values)
        write_atomically(file, content.getvalue())
    return files


def _print_classes(
    model: TfliteModel, results: Sequence[Array], labels: Mapping[int, str], count: int
) -> list[dict[str, object]]:
    found: list[dict[str, object]] = []
    for position, (tensor, values) in enumerate(zip(model.outputs, results, strict=True)):
        scores = class_scores(tensor, values)
        for row, each in enumerate(() if scores is None else scores):
            if best := top_classes(each, labels, count):
                batch = f", batch {row}" * (values.size > len(each))
                print_lines([f"top classes of output {position}{batch}:"])
                print_lines(
                    f"  {score:9.4f}  {number:>5}  {label}" for number, label, score in best
                )
                found += [
                    {"output": position, "batch": row, "class": number, "label": label}
                    | {"score": score if np.isfinite(score) else None}
                    for number, label, score in best
                ]
    if not found:
        print_lines([f"no output has a score for each of the {max(labels) + 1} labels"])
    return found


@_takes_model
@require_full_option
def explain(
    connect: Connect, model: TfliteModel, require_full: bool, json_path: Path | None
) -> Exit:
    """Show how a .tflite model is partitioned, and why each operation falls back."""
    with connect() as device:
        result = tflite.explain(model, device)
    print_lines(explanation_lines(result))
    if json_path:
        write_json(json_path, result.to_json())
    if require_full:
        require_all_on_device(result.plan)
    return Exit.SUCCESS


@_takes_model
@_takes_inputs
@seed_option
@_ramp_option
@require_full_option
@click.option("--html", "html_path", type=OUTPUT_FILE, help="Write a page that plots the errors.")
def parity(
    connect: Connect,
    model: TfliteModel,
    inputs: Sequence[Array] | None,
    html_path: Path | None,
    json_path: Path | None,
    **options: Any,
) -> Exit:
    """Compare a device with LiteRT on a .tflite model, and name the first wrong operation."""
    with connect() as device:
        report = tflite.parity(model, device, inputs, **options)
    print_lines(parity_lines(report))
    if json_path:
        write_json(json_path, report.to_json())
    if html_path:
        write_atomically(html_path, parity_html(report))
    return Exit.SUCCESS if report.passed else Exit.FAILED


@_takes_model
@_takes_inputs
@click.option("--out", type=_PATH, required=True, metavar="DIR", help="The folder for the cases.")
@click.option(
    "--synthetic-weights", is_flag=True, help="Replace weights and activations with random ones."
)
@seed_option
@_ramp_option
def export_cases(
    connect: Connect,
    model: TfliteModel,
    inputs: Sequence[Array] | None,
    out: Path,
    json_path: Path | None,
    **options: Any,
) -> Exit:
    """Write a case for each operation of a .tflite model, for hal-vts --cases."""
    if out.exists() and not out.is_dir():
        raise BadInput(f"{out}: is not a folder")
    files, skipped = [], []
    for item in tflite.export_cases(model, connect.version(), inputs, **options):
        if isinstance(item, Case):
            files.append(out / f"{item.name}.jsonl")
            save_cases(files[-1], [item])
        else:
            skipped.append(item)
    left_out = f"{len(model.folded)} folded, {len(skipped)} with no case"
    print_lines(
        [f"wrote {counted(len(files), 'case')} to {out}; {left_out}", *fallback_lines(skipped)]
    )
    if json_path:
        fallbacks = [each.to_json() for each in skipped]
        write_json(json_path, {"cases": list(map(str, files)), "fallbacks": fallbacks})
    return Exit.SUCCESS if files else Exit.FAILED
