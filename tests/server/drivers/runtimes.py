"""The drivers of other people's runtimes, by the names of their folders in examples/bugs."""

import functools

import pytest

from nnhal.common import BadInput
from nnhal.server.drivers import load_driver
from tests.sampling import sample
from tests.support import built_in_cases

RUNTIMES = {
    "litert": ("litert", {}),
    "litert-gpu": ("litert", {"accelerator": "gpu"}),
    "litert-reference": ("litert", {"kernels": "reference"}),
    "onnxruntime": ("onnxruntime", {}),
    "openvino": ("openvino", {}),
}


@functools.cache
def driver_of(runtime):
    """Skips the test without the runtime's extra or, for the GPU, a Vulkan driver."""
    try:
        return load_driver(*RUNTIMES[runtime])
    except BadInput as error:
        if "install the extra" in str(error) or "the GPU does not start" in str(error):
            pytest.skip(str(error))
        raise


def operations_of(case):
    return [operation.type for operation in case.model.operations]


@functools.cache
def sound_cases():
    """The built-in cases that must run: all in the full run, and else one for each operation."""
    return sample((case for case in built_in_cases() if not case.expect_failure), operations_of)
