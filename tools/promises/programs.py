"""Reads the programs' commands, flags and variables, and the names that their flags take."""

import importlib
import re
import subprocess
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import click

from nnhal.client.vts import pytest_plugin
from nnhal.server.profiles import built_in_profiles
from tools.promises.surface import REQUIRED, Surface


def read() -> Surface:
    surface: Surface = {}
    for script in metadata.distribution("nnhal").entry_points.select(group="console_scripts"):
        surface.update(describe(script.name, importlib.import_module(script.module).command))
    faults = [line.split()[0] for line in run("hal-server", "--list-faults").splitlines()]
    # The refusal of a name is the only place where the program lists its drivers.
    drivers = re.findall(r"([\w-]+),", run("hal-server", "--driver", "?", status=2))
    for flag, names in (("fault", faults), ("driver", drivers), ("profile", built_in_profiles())):
        surface.setdefault(f"hal-server --{flag}", set()).update(f"choice {n}" for n in names)
    return surface | _plugin_options()


def run(program: str, *arguments: object, status: int = 0, cwd: Path | None = None) -> str:
    """Runs an installed program. Returns its standard output or, if that is empty, its errors."""
    command = [str(Path(sys.executable).with_name(program)), *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    if done.returncode != status:
        raise RuntimeError(
            f"{' '.join(command)} exited with {done.returncode}, not {status}:\n"
            f"{done.stdout}{done.stderr}"
        )
    return done.stdout or done.stderr


def describe(name: str, command: click.Command) -> Iterator[tuple[str, set[str]]]:
    """Yields a command, its arguments, each spelling of its flags, and its subcommands."""
    yield name, set()
    parameters = command.get_params(click.Context(command, **command.context_settings))
    arguments = [each for each in parameters if isinstance(each, click.Argument)]
    for position, argument in enumerate(arguments):
        yield f"{name} ARGUMENT{position}", _traits(argument)
    for option in parameters:
        if isinstance(option, click.Option) and not option.hidden:
            for flag in (*option.opts, *option.secondary_opts):
                yield f"{name} {flag}", _traits(option)
    if isinstance(command, click.Group):
        for word, subcommand in command.commands.items():
            yield from describe(f"{name} {word}", subcommand)


def _traits(parameter: click.Parameter) -> set[str]:
    facts = parameter.to_info_dict()
    traits = {"switch" if facts.get("is_flag") else "takes a value"}
    traits |= {f"choice {choice}" for choice in facts["type"].get("choices", ())}
    if facts["required"]:
        traits.add(REQUIRED)
    if facts["multiple"]:
        traits.add("repeatable")
    if variables := facts["envvar"]:
        names = [variables] if isinstance(variables, str) else variables
        traits |= {f"variable {name}" for name in names}
    return traits


def _plugin_options() -> Surface:
    surface: Surface = {}

    def addoption(*flags: str, action: str = "store", **settings: tuple[str, ...]) -> None:
        traits = {"switch" if action == "store_true" else "takes a value"}
        traits |= {f"choice {choice}" for choice in settings.get("choices", ())}
        traits |= {"repeatable"} if action == "append" else set()
        surface.update({f"pytest {flag}": traits for flag in flags})

    group = SimpleNamespace(addoption=addoption)
    pytest_plugin.pytest_addoption(SimpleNamespace(getgroup=lambda *_: group))
    return surface
