"""The command that writes out the wire contract."""

from importlib import resources
from pathlib import Path

import click

from nnhal.common.support.console import printable
from nnhal.common.support.files import write_atomically


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def protos(folder: Path) -> None:
    """Write the .proto files under DIR, which is then protoc's include path."""
    root = Path(str(resources.files("nnhal.protos")))
    sources = sorted(root.rglob("*.proto"))
    for source in sources:
        write_atomically(folder / source.relative_to(root), source.read_bytes())
    click.echo(f"wrote {len(sources)} files under {printable(str(folder))}")
