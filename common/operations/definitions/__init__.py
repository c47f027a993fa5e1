"""The definitions of the HAL's operations, with one module for each family.

Modules whose names start with an underscore hold what several families share.
"""

import importlib
import pkgutil
from collections.abc import Mapping

from nnhal.common.model.operation_type import OperationType
from nnhal.common.operations.op import BASE_OPERATIONS, Op

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

DEFINITIONS: Mapping[OperationType, type[Op]] = dict(sorted(BASE_OPERATIONS.items()))
