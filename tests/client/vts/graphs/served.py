"""Running some tests of the random suite against a driver, without planning them every time."""

import functools
import re
from contextlib import closing

from nnhal.client.library.connection import Connection
from nnhal.client.vts.harness.checks import Target
from nnhal.client.vts.harness.corpus import Corpus
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.plan import Selection, all_tests
from nnhal.client.vts.harness.runner import Runner
from nnhal.common.model.enums import Version
from nnhal.common.runtime import GraphRunner
from nnhal.common.runtime.executor import ReferenceCompiler
from nnhal.server import ReferenceDriver, Server


@functools.cache
def _corpus():
    return Corpus((), exhaustive=False)


@functools.cache
def planned(interface=Version.V1_3, exhaustive=False):
    selection = Selection(suites=["random", "cache"], exhaustive=exhaustive)
    targets = [Target(interface, cases) for cases in Version if cases <= interface]
    return all_tests(selection, targets, _corpus())


def results(driver, only, interface=Version.V1_3):
    tests = [test for test in planned(interface) if re.search(only, test.id)]
    assert tests
    with Server(driver, interface) as server, closing(Connection(server.address)) as connection:
        runner = Runner(connection)
        return [runner.run(test, is_last=True) for test in tests]


def outcomes(driver, only, interface=Version.V1_3):
    return {result.outcome for result in results(driver, only, interface)}


def failures(driver, only):
    found = [result for result in results(driver, only) if result.outcome is Outcome.FAILED]
    assert not any("the check broke" in result.message for result in found)
    return found


class Small(ReferenceDriver):
    """Has a few operations, of those only what it `takes`, and may get their results wrong.

    `alter(model, node, tensors, result)` returns another result for an operation, or None.
    """

    def __init__(self, operations, alter=None, takes=lambda node: True):
        self._operations, self._alter, self._takes = operations.split(), alter, takes

    def why_unsupported(self, node):
        return None if node.op.name in self._operations and self._takes(node) else "it is small"

    def prepare(self, model):
        return altered(model, self._alter) if self._alter else super().prepare(model)


def altered(model, alter):
    return GraphRunner(model, _Altering(model, alter))


class _Altering(ReferenceCompiler):
    def __init__(self, model, alter):
        self._model, self._alter = model, alter

    def compile(self, node, tensors):
        usual = super().compile(node, tensors)

        def kernel(tensors, buffers):
            first, *others = usual(tensors, {})
            wrong = self._alter(self._model, node, tensors, first)
            return [first if wrong is None else wrong, *others]

        return kernel


def with_constant_weights(node):
    has_weights = node.op.name.endswith(("CONV_2D", "CONNECTED"))
    return not has_weights or all(tensor.has_data for tensor in node.inputs[1:])


def of_type(name):
    return lambda node: node.inputs[0].type.name == name
