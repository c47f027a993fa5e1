"""A model through the NDK's C functions, in a process of its own."""

import os

import numpy as np

from benchmarks.ratios.contenders import Contender
from benchmarks.ratios.turns import Timer, in_own_process
from nnhal.client.ndk.build import library_path
from nnhal.common.nnapi import ModelWriter, Nnapi


def through_ndk(work, *flags):
    """A plain program against a hal-server with these flags: a new execution for each run."""

    def start(servers):
        arguments = (servers.hal(*flags).address, work.model, work.examples, work.atol)
        return servers.enter_context(in_own_process(_timer, *arguments))

    return Contender("libneuralnetworks.so", start)


def _timer(address, model, examples, atol):
    os.environ["NNHAL_TARGETS"] = address
    nnapi = Nnapi(library_path())
    device = np.array([nnapi.getDevice(0)], np.uintp)
    written = ModelWriter(nnapi, model).handle
    compilation = nnapi.Compilation_createForDevices(written, device.ctypes.data, 1)
    nnapi.Compilation_finish(compilation)
    scores = np.empty_like(examples[0][1])

    def run(image):
        execution = nnapi.Execution_create(compilation)
        nnapi.Execution_setInput(execution, 0, None, image.ctypes.data, image.nbytes)
        nnapi.Execution_setOutput(execution, 0, None, scores.ctypes.data, scores.nbytes)
        nnapi.Execution_compute(execution)
        nnapi.Execution_free(execution)
        return scores

    return Timer(run, [(np.ascontiguousarray(image), y) for image, y in examples], atol)
