"""Running the installed programs as a user would."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

BIN = Path(sys.executable).parent


@dataclass
class Ran:
    status: int
    out: str
    err: str
    report: dict | None = None

    def outcomes(self):
        return {result["id"]: result["outcome"] for result in self.report["results"]}

    def having(self, outcome):
        return [result for result in self.report["results"] if result["outcome"] == outcome]

    def assert_one_error(self, status, *words):
        assert self.status == status, self.out + self.err
        assert len(self.err.splitlines()) == 1, self.err
        assert all(word in self.err for word in words), self.err


def program(name, *arguments, cwd=None, bin=BIN, timeout=3000, **options):
    command = [str(bin / name), *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, timeout=timeout, **options)
    return Ran(done.returncode, done.stdout.decode(), done.stderr.decode())


def hal_vts(folder, *arguments, **options):
    """Runs hal-vts in `folder`, and reads its JSON report if it wrote one."""
    report = folder / "report.json"
    report.unlink(missing_ok=True)
    ran = program("hal-vts", *arguments, "--json", report, cwd=folder, **options)
    if report.exists():
        ran.report = json.loads(report.read_text())
    return ran
