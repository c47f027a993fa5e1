"""Writes hal_*/stubs from protos/, or with --check fails if they differ."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def generate() -> dict[Path, str]:
    protos = ROOT / "protos"
    sources = sorted(str(path.relative_to(protos)) for path in protos.rglob("*.proto"))
    stubs = {}
    with tempfile.TemporaryDirectory() as out:
        outputs = [f"--{kind}_out={out}" for kind in ("python", "pyi", "grpc_python")]
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{protos}", *outputs, *sources]
        subprocess.run(protoc, check=True)
        for path in Path(out).rglob("*.py*"):
            text = path.read_text()
            if path.name.endswith("_grpc.py") and "Stub" not in text:
                continue
            # The proto package nnhal.v1_0 lives in the Python package nnhal.hal_v1_0.stubs.
            text = re.sub(r"nnhal\.(\w+)( import |\.\w+_pb2')", r"nnhal.hal_\1.stubs\2", text)
            folder = ROOT / f"hal_{path.parent.name}" / "stubs"
            stubs[folder / path.name] = text
            stubs[folder / "__init__.py"] = '"""Generated from protos/ by `make stubs`."""\n'
    return stubs


def main() -> None:
    wanted = generate()
    present = {path: path.read_text() for path in ROOT.glob("hal_*/stubs/*.py*")}
    stale = sorted(path for path in wanted | present if wanted.get(path) != present.get(path))
    if "--check" in sys.argv:
        names = ", ".join(str(path.relative_to(ROOT)) for path in stale)
        sys.exit(f"stubs do not match protos/; run `make stubs`: {names}" if stale else None)
    for path in stale:
        if path in wanted:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(wanted[path])
        else:
            path.unlink()


if __name__ == "__main__":
    main()
