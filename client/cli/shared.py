"""What the commands of hal-client share: the device and the report, and a model's options."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

from nnhal.client.cli import options
from nnhal.client.library.device import Device, connect
from nnhal.client.library.local_server import local_server, require_no_tls
from nnhal.client.tflite import TfliteModel, load_model, read_inputs
from nnhal.client.tflite.graph import DEFAULT_LITERT_TIMEOUT
from nnhal.common.model.graph import Array
from nnhal.common.support.console import INPUT_PATH, Exit, printable
from nnhal.common.support.credentials import Credentials
from nnhal.common.support.errors import BadInput
from nnhal.common.support.files import require_writable
from nnhal.common.support.output import write_json

Command = Callable[..., Exit]
_SHAPE = re.compile(r"(?:(.+)[=:])?[\[(]?(\d{1,10}(?:\s*[,x]\s*\d{1,10})*),?[\])]?")


@dataclass(frozen=True)
class Invocation:
    """The options that every command has. A command refuses bad input before it connects."""

    target: str | None
    version: str | None
    timeout: float
    credentials: Credentials
    server_flags: Sequence[str]
    json_path: Path | None

    def connect(self) -> Device:
        """Connects to the target, or to a server that then lives until the command ends."""
        target = self.target
        if self.server_flags:
            require_no_tls(self.credentials)
            server = local_server(self.version, self.server_flags)
            target = click.get_current_context().with_resource(server)
        return connect(target, self.version, self.timeout, self.credentials)

    def report(self, content: dict[str, Any]) -> None:
        """Writes the JSON report, if one is asked for."""
        if self.json_path:
            write_json(self.json_path, content)


def device_command(function: Command) -> click.Command:
    """Makes a command of `function`, which is given the Invocation and then its own options."""

    @click.command()
    @options.target_option
    @options.server_options
    @options.credential_options
    @click.option(
        "--version", type=options.VERSIONS, help="The HAL version to use; by default the newest."
    )
    @options.timeout_option
    @options.json_option
    @functools.wraps(function)
    def command(**given: Any) -> Exit:
        call = Invocation(*(given.pop(field.name) for field in fields(Invocation)))
        if call.json_path:
            require_writable(call.json_path)
        return function(call=call, **given)

    return command


def load(given: Mapping[str, Any]) -> tuple[TfliteModel, list[Array] | None]:
    """Reads the model that the `model_options` name, and its inputs if there are `files`."""
    shapes = _shapes(given["input_shape"])
    model = load_model(given["path"], shapes, given["litert_timeout"], relaxed=given["relaxed"])
    if not (files := given.get("files")):
        return model, None
    if given.get("ramp"):
        raise BadInput("--ramp makes up the inputs, so it cannot be used with --input")
    return model, read_inputs(model, files, given["mean"], given["std"])


def _shapes(texts: Sequence[str]) -> dict[int | str, list[int]]:
    shapes: dict[int | str, list[int]] = {}
    for position, text in enumerate(texts):
        if not (match := _SHAPE.fullmatch(text.strip())):
            raise BadInput(f"--input-shape is {text!r}, must be like 4,32,32,3 or NAME=4,32,32,3")
        shapes[match[1] or position] = [int(extent) for extent in re.findall(r"\d+", match[2])]
    return shapes


def model_options(command: Command) -> Command:
    """Adds `path`, `input_shape`, `litert_timeout` and `relaxed`."""
    command = click.option(
        "--relaxed", is_flag=True, help="Let the device compute float32 in float16."
    )(command)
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
    return click.argument("path", metavar="MODEL", type=INPUT_PATH)(command)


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
        type=INPUT_PATH,
        help="An .npy, .npz or image file. Repeat it for each input of the model.",
    )(command)


seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, help="For the random inputs used by default."
)
require_full_option = click.option(
    "--require-full", is_flag=True, help="Fail if any operation falls back to LiteRT."
)


def print_lines(*lines: str) -> None:
    for line in lines:
        click.echo(printable(line))
