"""Each operation under every pair of its properties' values, judged by derived bounds."""

import zlib
from collections.abc import Iterator

from nnhal.client.vts.harness.checks import Checks, Instance, Scope
from nnhal.client.vts.harness.outcomes import Basis
from nnhal.client.vts.sweep import RowCheck, rows_of, swept_operations

checks = Checks("sweep")


@checks.family("", Basis.ARITHMETIC)
def _tests(scope: Scope) -> Iterator[Instance]:
    version, modes = scope.target.cases, scope.proxy.modes
    for op in swept_operations() if scope.is_newest else ():
        for name, row in rows_of(op, scope.exhaustive).items() if op.code.since <= version else ():
            if row.version == version:
                mode = modes[zlib.crc32(name.encode()) % len(modes)]
                check = RowCheck(name, row, scope.seed, mode)
                yield Instance(name, mode, check, generate=check.case, operation=op.name)
