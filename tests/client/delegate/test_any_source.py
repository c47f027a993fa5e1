"""The delegate on a graph and an oracle that have nothing to do with TFLite."""

from contextlib import ExitStack

import numpy as np
import pytest

from nnhal.client import ModelBuilder, connect
from nnhal.client.delegate.compare import compare
from nnhal.client.delegate.explain import explain
from nnhal.client.delegate.fallback import Cause, require
from nnhal.client.delegate.graph import Graph, SourceOperator, SourceTensor
from nnhal.client.delegate.isolate import Oracle
from nnhal.client.delegate.partition import PartitionedModel, partition
from nnhal.client.delegate.source import Converted, Source
from nnhal.server import ReferenceDriver, Server

MEANINGS = {"twice": lambda x: x + x, "square": np.square, "sort": np.sort}
FORMS = {"twice": "ADD", "square": "MUL"}
CHAIN = ["twice", "square", "sort", "twice"]
X = np.float32([3, -1, 2])


def chain(shape):
    """Operation i reads tensor i and writes tensor i + 1."""
    tensors = [SourceTensor(i, f"t{i}", X.dtype, shape) for i in range(len(CHAIN) + 1)]
    operators = [SourceOperator(i, name, (i,), (i + 1,)) for i, name in enumerate(CHAIN)]
    graph = Graph("chain", tensors, operators, (0,), (len(CHAIN),))

    def convert(part, version):
        builder = ModelBuilder()
        inputs, outputs = graph.needed_by(part), graph.given_by(part)
        values = {index: builder.input(shape or (None,)) for index in inputs}
        for op in part:
            require(op.name in FORMS, Cause.NO_HAL_FORM, "the HAL cannot sort")
            values[op.index + 1] = builder.operation(FORMS[op.name], *[values[op.index]] * 2)
        model = builder.finish(*(values[index] for index in outputs))
        ends = ([tensors[index] for index in end] for end in (inputs, outputs))
        return Converted(model, *ends, [op.index for op in part], builder.version, "arithmetic")

    return Source(graph, convert)


def in_numpy(operators, given):
    values = dict(given)
    for op in operators:
        values[op.index + 1] = MEANINGS[op.name](values[op.index])
    return values


class NumpyHost:
    def run(self, step, values):
        return in_numpy(step.operators, values)

    def close(self):
        pass


class NumpyOracle(Oracle):
    name = "NumPy"

    def __init__(self, graph, x):
        self.values = in_numpy(graph.operators, {0: x})

    def run(self, op, inputs):
        return in_numpy([op], inputs)


class OnlyAdds(ReferenceDriver):
    def why_unsupported(self, node):
        return None if node.type.name == "ADD" else "it only adds"


@pytest.fixture
def device_with():
    with ExitStack() as stack:

        def start(*driver, **options):
            server = stack.enter_context(Server(*driver, **options))
            return stack.enter_context(connect(server.address))

        yield start


def prepared(source, devices):
    model = PartitionedModel(source, partition(source, devices), NumpyHost())
    model.prepare(devices)
    return model


@pytest.mark.parametrize("shape", [X.shape, None])
def test_a_graph_is_shared_between_two_devices_and_the_host(shape, device_with):
    source, devices = chain(shape), [device_with(OnlyAdds()), device_with()]
    model = prepared(source, devices)
    places = [step.device if step.on_device else "host" for step in model.plan.steps]
    assert places == [0, 1, "host", 0]
    assert model.run_steps({0: X})[4].tolist() == [8, 32, 72]
    report = compare(model, devices, NumpyOracle(source.graph, X))
    assert report.passed, report.failure
    assert [check.op for check in report.operations] == ["twice", "square", "twice"]
    assert len(report.partitions) == 3


def test_fallbacks_are_explained(device_with):
    source = chain(X.shape)
    blockers = explain(source, partition(source, [device_with(OnlyAdds())])).blockers
    assert [(each.op, each.cause, each.reason) for each in blockers] == [
        ("square", Cause.DECLINED, "MUL, in its HAL form: it only adds"),
        ("sort", Cause.NO_HAL_FORM, "the HAL cannot sort"),
    ]


def test_the_wrong_one_of_two_devices_is_found_in_the_oracle_s_own_name(device_with):
    source, devices = chain(X.shape), [device_with(OnlyAdds()), device_with(faults=["nan-output"])]
    report = compare(prepared(source, devices), devices, NumpyOracle(source.graph, X))
    assert [check.outcome for check in report.operations] == ["passed", "failed", "passed"]
    assert report.failure.startswith("the first wrong operation is 1 (square)")
    assert "NumPy has" in report.failure
    assert "litert" not in str(report.to_json()).lower()


def test_an_operation_that_meets_nan_is_judged_on_other_inputs(device_with):
    source, devices = chain(X.shape), [device_with()]
    oracle = NumpyOracle(source.graph, np.float32([np.nan, 1, 2]))
    report = compare(prepared(source, devices), devices, oracle)
    assert report.passed, report.failure
    assert [check.worst.compared for check in report.operations] == [3, 3, 3]
    assert [check.worst.compared for check in report.partitions] == [2, 2]


@pytest.mark.parametrize("shape", [(2,), (1, 3)])
def test_a_shape_that_the_graph_leaves_open_must_be_the_oracle_s(shape, device_with):
    source, devices = chain(None), [device_with()]
    oracle = NumpyOracle(source.graph, X)
    oracle.values[4] = np.resize(oracle.values[4], shape)
    report = compare(prepared(source, devices), devices, oracle)
    assert report.failure.endswith(f"tensor 4 has shape [3], NumPy has {list(shape)}")
    assert [check.outcome for check in report.partitions] == ["passed", "failed"]
