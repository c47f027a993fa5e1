"""What many tests share."""

import functools
from pathlib import Path

import pytest

from nnhal.client.cases import load_cases
from nnhal.client.cases.compare import mismatch
from nnhal.common.model.errors import HalError
from nnhal.common.runtime.executor import Executor
from nnhal.common.validation.models import validate_model
from nnhal.server.versions import installed_versions

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"

needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="needs Android's test data in ../shared, which is not there"
)


@functools.cache
def built_in_cases():
    return load_cases(ROOT / "client/vts/cases")


@functools.cache
def android_cases():
    return load_cases(SHARED / "cases")


def run(case):
    """The outputs of a case's model on the reference kernels, in this process."""
    return Executor(validate_model(case.model)).run(case.inputs)


def up_to_installed(cases):
    return [case for case in cases if case.version in installed_versions()]


def named(name):
    return next(case for case in built_in_cases() if case.name == name)


def fault_of(case):
    """Why the reference kernels do not pass a case, or None."""
    try:
        outputs = run(case)
    except HalError as error:
        return None if case.expect_failure else str(error)
    return "ran, but must fail" if case.expect_failure else mismatch(case, outputs)
