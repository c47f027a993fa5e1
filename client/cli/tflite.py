"""The hal-client commands that take a .tflite model."""

import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from nnhal.client import tflite
from nnhal.client.cases import Case, save_cases
from nnhal.client.cli import shared
from nnhal.client.cli.options import OUTPUT_FILE
from nnhal.client.cli.shared import Invocation, load, print_lines
from nnhal.client.delegate.compare import class_scores
from nnhal.client.delegate.plan import require_all_on_device
from nnhal.client.tflite import text_report as text
from nnhal.client.tflite.delegation import delegate
from nnhal.client.tflite.graph import TfliteModel
from nnhal.client.tflite.html_report import parity_html
from nnhal.client.tflite.inputs import read_labels, top_classes
from nnhal.common.model.graph import Array
from nnhal.common.support.console import INPUT_PATH, Exit
from nnhal.common.support.errors import BadInput, NnhalError
from nnhal.common.support.files import require_writable, write_atomically

_ramp_option = click.option("--ramp", is_flag=True, help="Use rising values, not random ones.")


@shared.device_command
@shared.model_options
@shared.input_options
@click.option(
    "--output",
    "--out",
    type=INPUT_PATH,
    help="Where to save the outputs: FILE.npy (FILE_0.npy, ... for several), FILE.npz or a folder.",
)
@click.option("--labels", type=INPUT_PATH, help="A class name a line; prints the top classes.")
@click.option("--top", type=click.IntRange(min=1), default=5, help="How many classes to print.")
@shared.require_full_option
def run(call: Invocation, output: Path | None, labels: Path | None, top: int, **given: Any) -> Exit:
    """Run a .tflite model on a device, with LiteRT for what the device does not take."""
    model, inputs = load(given)
    names = read_labels(labels) if labels else None
    if inputs is None and model.inputs:
        wanted = text.counted(len(model.inputs), "input")
        raise BadInput(f"{model.name} takes {wanted}; give --input FILE")
    if output:
        require_writable(output)
    with call.connect() as device, delegate(model, device) as delegated:
        try:
            if given["require_full"]:
                require_all_on_device(delegated.plan)
            results = delegated.run(inputs or [])
            files = _save(output, results) if output else [None] * len(results)
        except NnhalError:
            print_lines(*text.brief_plan(delegated.plan))
            raise
    lines, described = list(text.brief_plan(delegated.plan)), []
    for at, (tensor, values, file) in enumerate(zip(model.outputs, results, files, strict=True)):
        facts = f"{tensor.type_name.lower()} {list(values.shape)}"
        lines.append(f"output {at} ({tensor.name}): {facts}" + f", saved to {file}" * bool(file))
        described.append({"name": tensor.name, "shape": values.shape, "file": file and str(file)})
    best, ranking = _classes(model, results, names, top) if names else ([], [])
    call.report({**delegated.plan.to_json(), "outputs": described, "classes": best})
    print_lines(*lines, *ranking)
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


def _classes(
    model: TfliteModel, results: Sequence[Array], labels: Mapping[int, str], count: int
) -> tuple[list[dict[str, object]], list[str]]:
    """Returns the top classes of each output, for the report and as lines to print."""
    found: list[dict[str, object]] = []
    lines = []
    for position, (tensor, values) in enumerate(zip(model.outputs, results, strict=True)):
        scores = class_scores(tensor, values)
        for row, each in enumerate(() if scores is None else scores):
            if best := top_classes(each, labels, count):
                batch = f", batch {row}" * (values.size > len(each))
                lines.append(f"top classes of output {position}{batch}:")
                for number, label, score in best:
                    lines.append(f"  {score:9.4f}  {number:>5}  {label}")
                    entry = {"output": position, "batch": row, "class": number, "label": label}
                    found.append(entry | {"score": score if np.isfinite(score) else None})
    if not found:
        lines.append(f"no output has a score for each of the {max(labels) + 1} labels")
    return found, lines


@shared.device_command
@shared.model_options
@shared.require_full_option
def explain(call: Invocation, require_full: bool, **given: Any) -> Exit:
    """Show how a .tflite model is partitioned, and why each operation falls back."""
    model, _ = load(given)
    with call.connect() as device:
        result = tflite.explain(model, device)
    call.report(result.to_json())
    print_lines(*text.explanation_lines(result))
    if require_full:
        require_all_on_device(result.plan)
    return Exit.SUCCESS


@shared.device_command
@shared.model_options
@shared.input_options
@shared.seed_option
@_ramp_option
@shared.require_full_option
@click.option("--strict", is_flag=True, help="Fail on a warning, such as for truncation.")
@click.option("--html", "html_path", type=OUTPUT_FILE, help="Write a page that plots the errors.")
def parity(call: Invocation, html_path: Path | None, **given: Any) -> Exit:
    """Compare a device with LiteRT on a .tflite model, and name the first wrong operation."""
    model, inputs = load(given)
    options = {name: given[name] for name in ("seed", "ramp", "require_full", "strict")}
    if html_path:
        require_writable(html_path)
    with call.connect() as device:
        report = tflite.parity(model, device, inputs, **options)
    call.report(report.to_json())
    if html_path:
        write_atomically(html_path, parity_html(report))
    print_lines(*text.parity_lines(report))
    return Exit.SUCCESS if report.passed else Exit.FAILED


@shared.device_command
@shared.model_options
@shared.input_options
@click.option(
    "--out", type=INPUT_PATH, required=True, metavar="DIR", help="The folder for the cases."
)
@click.option(
    "--synthetic-weights", is_flag=True, help="Replace weights and activations with random ones."
)
@shared.seed_option
@_ramp_option
def export_cases(call: Invocation, out: Path, **given: Any) -> Exit:
    """Write a case for each operation of a .tflite model, for hal-vts --cases.

    Given a device, also write the smallest groups of operations that it gets wrong only together.
    """
    model, inputs = load(given)
    options = {name: given[name] for name in ("seed", "ramp", "synthetic_weights")}
    require_writable(out)
    if out.exists() and not out.is_dir():
        raise BadInput(f"{out}: is not a folder")
    skipped: list[tflite.Fallback] = []

    def saved(items: Iterable[Case | tflite.Fallback]) -> list[str]:
        paths = []
        for item in items:
            if isinstance(item, Case):
                paths.append(out / f"{item.name}.jsonl")
                save_cases(paths[-1], [item])
            else:
                skipped.append(item)
        return list(map(str, paths))

    if call.target or call.server_flags:
        with call.connect() as device:
            files = saved(tflite.export_cases(model, device.version, inputs, **options))
            groups = saved(tflite.export_wrong_groups(model, device, inputs, **options))
    else:
        files, groups = saved(tflite.export_cases(model, call.version, inputs, **options)), []
    files += groups
    call.report({"cases": files, "groups": groups, "fallbacks": [f.to_json() for f in skipped]})
    left_out = f"{len(model.folded)} folded, {len(skipped)} with no case"
    print_lines(f"wrote {text.counted(len(files), 'case')} to {out}; {left_out}")
    print_lines(*text.fallback_lines(skipped))
    print_lines(*(f"the device is wrong on these operations together: {each}" for each in groups))
    return Exit.SUCCESS if files else Exit.FAILED
