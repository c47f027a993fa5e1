"""What the command-line programs share: exit statuses, and text that is safe to print."""

import errno
import html
import os
import re
import sys
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from typing import NoReturn

import click

from nnhal.common.support.about import software_version
from nnhal.common.support.errors import BadInput, NnhalError, Unreachable

# Control characters, marks that reorder text, and lone surrogates.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Exit(IntEnum):
    SUCCESS = 0
    FAILED = 1
    BAD_INPUT = 2
    UNREACHABLE = 3
    INTERRUPTED = 130


CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
# click does not check it: whoever reads the file reports what is wrong with it.
INPUT_PATH = click.Path(path_type=Path, readable=False)
software_version_option = click.version_option(
    software_version(), "-V", message="nnhal %(version)s", help="Print the software's version."
)


def printable(text: str) -> str:
    """Escapes line breaks and control characters, so that `text` prints safely on one line."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def html_text(value: object) -> str:
    """Escapes a device's or a user's text for an HTML report."""
    return html.escape(printable(str(value)))


def run_command(command: Callable[..., object], name: str) -> NoReturn:
    """Runs a click command, and turns each expected error into one line and its exit status."""
    # gRPC's core would add lines of its own to an error that is already reported.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    for name_of_stream in ("stdout", "stderr"):
        if getattr(sys, name_of_stream) is None:  # Closed, so a socket would take its place.
            setattr(sys, name_of_stream, Path(os.devnull).open("w"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = command(prog_name=name, standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        status = Exit.BAD_INPUT
    except (click.Abort, KeyboardInterrupt):
        status = Exit.INTERRUPTED
    except NnhalError as error:
        click.echo(f"{name}: {printable(str(error))}", err=True)
        status = Exit.FAILED
        if isinstance(error, BadInput | Unreachable):
            status = Exit.BAD_INPUT if isinstance(error, BadInput) else Exit.UNREACHABLE
    except BrokenPipeError:  # As when piped to `head`.
        _discard_output()
        status = Exit.FAILED
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        _discard_output()
        place = printable(str(error.filename or "the output"))
        click.echo(f"{name}: {place} cannot be written: {error.strerror}", err=True)
        status = Exit.BAD_INPUT
    sys.exit(int(status) if isinstance(status, int) else 0)


def _discard_output() -> None:
    """Drops what standard output could not take, or Python would complain again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
