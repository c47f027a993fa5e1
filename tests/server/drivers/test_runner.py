"""The GraphRunner: under the driver of docs/drivers.md, in groups, and under our own drivers."""

import errno
import gc
import weakref
from dataclasses import dataclass, replace

import numpy as np
import pytest

from nnhal.client import ModelBuilder
from nnhal.common import (
    DeviceUnavailable,
    ErrorStatus,
    Executor,
    GeneralFailure,
    HalError,
    OperandType,
    OperationType,
    validate_model,
)
from nnhal.common.runtime import GraphRunner, GroupCompiler, OperationCompiler
from nnhal.common.runtime.quota import Claim, OverLimit, Quota, current_claim
from nnhal.server import ReferenceDriver
from nnhal.server.drivers import load_driver
from nnhal.server.profiles import load_profile
from tests.pages import blocks
from tests.server.drivers.conformance import tally
from tests.support import built_in_cases

ONES = np.ones(2, np.float32)


def model_of(build, shape=(2,)):
    b = ModelBuilder()
    return b.finish(build(b, b.input(shape)))


def in_if(inner):
    return model_of(lambda b, x: b.if_([True], inner, inner, [x])[0])


def in_while(body):
    """Runs `body` until the sum is 10 or more."""
    condition = model_of(lambda b, x: b.less(b.reduce_sum(x, [0], keep_dims=True), [10.0]))
    return model_of(lambda b, x: b.while_(condition, body, [x])[0])


DOUBLE = model_of(lambda b, x: b.add(x, x))


def documented_driver():
    (source,), names = blocks("drivers.md", "python", "The toolkit"), {}
    exec(source, names)
    return names["ArithmeticDriver"]()


def in_float16(driver):
    return replace(load_profile("gpu"), except_operations=frozenset()).apply(driver)


def test_the_documented_driver_passes_what_it_accepts():
    driver = documented_driver()
    result = tally(driver, [c for c in built_in_cases() if c.name.startswith(("add", "mul"))])
    assert result.failures() == []
    assert result.passed
    assert result.declined
    assert driver.prepare(validate_model(in_if(DOUBLE))).run([ONES])[0].tolist() == [2, 2]


def test_the_documented_driver_gets_late_shapes_parameters_and_rules():
    b = ModelBuilder()
    activation = b.input((), OperandType.INT32)
    model = b.finish(b.add(b.input((None,)), [-3.0, 1.0], activation=activation))
    run = documented_driver().prepare(validate_model(model)).run
    assert [run([np.array(code, np.int32), ONES])[0].tolist() for code in (0, 1)] == [
        [-2, 2],
        [0, 2],
    ]
    with pytest.raises(GeneralFailure, match=r"^operation 0 \(ADD\).* does not broadcast"):
        run([np.array(0, np.int32), np.ones(3, np.float32)])


class Negations(GroupCompiler):
    def __init__(self):
        self.groups = []

    def fixed_operands(self, node):
        return ()

    def compile(self, group, tensors):
        (x,), sign = group.inputs, (-1) ** len(group.nodes)
        self.groups.append(([node.index for node in group.nodes], tensors[x].shape))
        return lambda tensors, buffers: [sign * tensors[x].data]


def test_groups_end_at_control_flow_and_a_shared_subgraph_is_compiled_once():
    branch, compiler = model_of(lambda b, x: b.neg(x)), Negations()
    model = model_of(lambda b, x: b.neg(b.if_([True], branch, branch, [b.neg(b.neg(x))])[0]))
    assert GraphRunner(validate_model(model), compiler).run([ONES])[0].tolist() == [1, 1]
    assert [indexes for indexes, _ in compiler.groups] == [[0, 1], [0], [3]]


def test_a_group_ends_before_it_is_too_long_to_wait_for():
    def negations(b, x):
        for _ in range(5):
            x = b.neg(x)
        return x

    GraphRunner(validate_model(model_of(negations, (2**28,))), compiler := Negations())
    assert [indexes for indexes, _ in compiler.groups] == [[0, 1], [2, 3], [4]]


def test_subgraphs_that_double_the_work_at_each_depth_are_refused():
    def twice(inner):
        return model_of(
            lambda b, x: b.if_([True], inner, inner, b.if_([True], inner, inner, [x]))[0]
        )

    model = twice(twice(DOUBLE))
    assert Executor(validate_model(model)).run([ONES])[0].tolist() == [16, 16]
    for _ in range(20):
        model = twice(model)
    with pytest.raises(OverLimit, match=r"could run \d+ operations, over the limit of 4194304"):
        Executor(validate_model(model))


def test_a_group_is_compiled_once_for_each_late_shape():
    compiler = Negations()
    runner = GraphRunner(validate_model(model_of(lambda b, x: b.neg(x), (None,))), compiler)
    for size in (1, 2, 1, 2):
        assert runner.run([np.ones(size, np.float32)])[0].tolist() == [-1] * size
    assert compiler.groups == [([0], (1,)), ([0], (2,))]


class TooHot(DeviceUnavailable):
    def __init__(self, *, degrees):
        super().__init__(f"{degrees} degrees")


@dataclass(slots=True)
class Chosen(HalError):
    status: ErrorStatus
    unit: int


class Unplugged(DeviceUnavailable, OSError):
    pass


class Raising(ReferenceDriver, OperationCompiler):
    """Raises `error` in place of ADD."""

    def __init__(self, error):
        self.error = error

    def prepare(self, model):
        return GraphRunner(model, self)

    def compile(self, node, tensors):
        def kernel(tensors, buffers):
            if node.type is OperationType.ADD:
                raise self.error
            return [np.ones(node.outputs[0].shape, node.outputs[0].dtype)]

        return kernel


@pytest.mark.parametrize("wrap", [lambda driver: driver, in_float16], ids=["plain", "float16"])
@pytest.mark.parametrize(
    "error",
    [
        OverLimit("no room", is_transient=True),
        TooHot(degrees=90),
        Chosen(ErrorStatus.MISSED_DEADLINE_PERSISTENT, 7),
        Unplugged(errno.ENODEV, "gone"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_error_in_a_subgraph_gains_a_place_and_keeps_its_class_and_status(error, wrap):
    model, message = replace(in_if(in_while(DOUBLE)), relaxed=True), str(error)
    executable = wrap(Raising(error)).prepare(validate_model(model))
    for _ in range(2):  # The driver raises the same object again.
        with pytest.raises(HalError) as caught:
            executable.run([ONES])
        assert (type(caught.value), caught.value.status) == (type(error), error.status)
        first, second, rest = str(caught.value).split("), ", 2)
        assert first.startswith("operation 0 (IF): in then_model (subgraph")
        assert second.startswith("operation 0 (WHILE): in body_model (subgraph")
        assert rest == message


def test_running_out_of_memory_in_a_subgraph_names_the_inner_operation():
    executable = Raising(MemoryError()).prepare(validate_model(in_if(DOUBLE)))
    with pytest.raises(GeneralFailure, match=r"\(IF\): in .*, operation 0 \(ADD\): out of memory$"):
        executable.run([ONES])


def test_a_limit_that_others_have_filled_is_transient_inside_a_subgraph():
    quota = Quota(100, "the limit")
    b = ModelBuilder()
    branch = b.finish(b.reduce_max(b.tile(b.input((2,)), [5]), [0], keep_dims=True))
    executable = Executor(validate_model(in_if(branch)))
    token = current_claim.set(Claim(quota))
    try:
        with quota.claim(50, "another's"), pytest.raises(HalError, match="in then_model") as caught:
            executable.run([ONES])
        assert caught.value.status is ErrorStatus.RESOURCE_EXHAUSTED_TRANSIENT
        assert executable.run([ONES])[0].tolist() == [1]
    finally:
        current_claim.reset(token)


def built_in(name):
    if name == "float16":
        return in_float16(ReferenceDriver())
    pytest.importorskip({"xnnpack": "ai_edge_litert", "torch": "torch"}.get(name, "numpy"))
    return load_driver(name, {"device": "cpu"} if name == "torch" else {})


def layers(b, x):
    dense = b.fully_connected(b.reshape(x, [-1, 2]), b.neg(np.eye(2, dtype=np.float32)), ONES)
    return b.gather(dense, axis=1, indices=b.argmax(dense, axis=1))


MODELS = {
    "static": model_of(layers),
    "late": model_of(layers, (None,)),
    "subgraphs": in_if(in_while(DOUBLE)),
}


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((name, kind) for name in ("reference", "float16") for kind in MODELS),
        *((name, kind) for name in ("xnnpack", "torch") for kind in ("static", "late")),
    ],
)
def test_an_executable_is_freed_without_the_collector(name, kind):
    driver = built_in(name)

    def use():
        model = validate_model(replace(MODELS[kind], relaxed=True))
        executable = driver.prepare(model)
        executable.run([ONES])
        return [weakref.ref(each) for each in (executable, model, *model.nodes, *model.referenced)]

    use()  # Libraries make cycles of their own as they load.
    gc.collect()
    gc.disable()
    try:
        assert [each() for each in use() if each()] == []
        assert gc.collect() == 0
    finally:
        gc.enable()


@pytest.mark.parametrize("name", ["reference", "xnnpack"])
def test_only_large_outputs_are_computed_into_their_buffers(name):
    b, x = ModelBuilder(), np.arange(1 << 15, dtype=np.float32).reshape(2, 2, -1)
    model = b.finish(b.add(b.input(x.shape), [1.0]), b.add(b.input((2,)), [1.0]))
    run, buffers = built_in(name).prepare(validate_model(model)).run, [x * 0, ONES * 0]
    large, small = run([x, ONES], buffers)
    assert (large is buffers[0], small is buffers[1]) == (True, False)
    for results in ([large, small], run([x, ONES], [None, None])):
        np.testing.assert_array_equal(results[0], x + 1)
        assert results[1].tolist() == [2, 2]


def test_xnnpack_reads_no_index_back_from_a_buffer():
    b, indexes = ModelBuilder(), np.ones(1 << 15, np.int32)
    fed = b.input(indexes.shape, np.int32)
    chosen = b.maximum(fed, fed)
    model = b.finish(chosen, b.gather(np.float32([5, 7]), axis=0, indices=chosen))
    buffers = [indexes * 0, np.zeros(indexes.shape, np.float32)]
    _, values = built_in("xnnpack").prepare(validate_model(model)).run([indexes], buffers)
    assert not buffers[0].any()
    assert values is buffers[1]
    assert (values == 7).all()
