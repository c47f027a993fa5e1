"""Every operation on tensors of many blocks: its memory, its results, and that it can be stopped.

Blocks are made small here, so that the tensors need not be large.
"""

import functools
import itertools
import math
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest

from nnhal.client import ModelBuilder, Spec
from nnhal.common import GeneralFailure, validate_model
from nnhal.common.model.budget import Budget, within
from nnhal.common.operations import blockwise
from nnhal.common.operations.cost import ELEMENTWISE
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.runtime import GraphRunner, require_feasible
from nnhal.common.runtime.executor import Executor
from nnhal.common.runtime.feasibility import FREE_WORK, known_work
from nnhal.common.runtime.footprint import peak_bytes
from nnhal.common.runtime.quota import Claim, OverLimit, Quota, current_claim
from nnhal.server.drivers.reference import ReferenceDriver
from nnhal.server.profiles.float16 import Float16Compiler
from tests.sampling import sample, sized
from tests.support import built_in_cases, fault_of, up_to_installed
from tools.growing import one_for_each_type, seeds

BLOCK, SIZE = 1 << 10, 1 << 16
# What docs/server.md leaves uncounted for each value of a block, and Python's own objects.
SLACK = 128 * BLOCK + (16 << 10)
MOST_CHECKS = sized(300, 1000)
NAMES = [op.name for op in DEFINITIONS.values() if op.name not in ("IF", "WHILE")]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blockwise, "BLOCK", BLOCK)
    with np.errstate():
        np.setbufsize(BLOCK // 4)
        yield


class Meter(Quota):
    """Counts what is claimed and allocated, and the checks for a stop. It stops long work."""

    def __init__(self):
        super().__init__(1 << 40, "no limit")
        self.claimed = self.allocated = self.checks = 0

    def take(self, amount, what):
        super().take(amount, what)
        self.claimed = max(self.claimed, self.used)

    def is_wanted(self):
        self.checks += 1
        return self.checks <= MOST_CHECKS

    @contextmanager
    def running(self, ahead=0):
        claim = Claim(self)
        claim.grow_to(ahead, "the estimate")
        token = current_claim.set(claim)
        tracemalloc.start()
        try:
            with within(Budget(is_wanted=self.is_wanted)):
                yield
        except GeneralFailure as error:
            if not str(error).endswith("the client has gone"):
                raise
        finally:
            self.allocated = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            current_claim.reset(token)


def measured(model, inputs, prepare=Executor):
    """The meters of a preparation and an execution, and the results unless it was stopped."""
    preparing, running, results = Meter(), Meter(), None
    preparing.is_wanted = lambda: True
    with preparing.running():
        executable = prepare(model)
    with running.running(peak_bytes(model)):
        results = executable.run(inputs)
    return preparing, running, results


@functools.cache
def all_seeds():
    found = seeds(built_in_cases())
    for seed in found:  # Tables that are made once for the process.
        fault_of(seed.case)
    return found


def growths_of(name):
    """In the quick run, each type once and each growth of one type once, in turns."""
    own = [seed for seed in all_seeds() if seed.node.op.name == name]
    if sized(False, True):
        return [growth for seed in own for growth in seed.growths()]
    return one_for_each_type(own)


def faults_of(growth, constant, monkeypatch):
    factor = growth.factor_for(SIZE)
    model = growth.model(factor, constant)
    inputs, (node,) = growth.inputs(model, factor), model.nodes
    preparing, running, results = measured(model, inputs)
    # An element-wise operation packs a table of a fixed size.
    for meter in [running] if node.op.cut == ELEMENTWISE else [running, preparing]:
        if meter.allocated > meter.claimed + SLACK:
            yield f"allocated {meter.allocated} bytes, but claimed {meter.claimed}"
    if results is None:
        return
    given = [*inputs, *(each.data for each in node.inputs if each.has_data)]
    is_view = any(np.may_share_memory(result, each) for result in results for each in given)
    tensors = list(model.tensors)
    for tensor, values in zip(model.inputs, inputs, strict=True):
        tensors[tensor.index] = tensor.holding(values)
    piece = node.call(node.op.cost, tensors).piece if node.op.cost else 0
    if (
        running.checks == 1
        and not is_view
        and max(r.size for r in results) > 33 * max(BLOCK, piece)
    ):
        yield "cannot be stopped"
    for result in results:
        if isinstance(result.base, np.ndarray) and result.base.nbytes > result.nbytes + SLACK:
            yield "gives a view that keeps a larger array alive"
    with monkeypatch.context() as patch:
        patch.setattr(blockwise, "BLOCK", 1 << 30)
        for result, whole in zip(results, Executor(model).run(inputs), strict=True):
            if not agree(result, whole):
                yield "gives other results in one block"


def agree(result, whole):
    if result.dtype.kind != "f" or np.array_equal(result, whole, equal_nan=True):
        return np.array_equal(result, whole, equal_nan=result.dtype.kind == "f")
    # Sums of up to SIZE terms are added in another order.
    size = np.abs(whole[np.isfinite(whole)]).max()
    return np.allclose(result, whole, 0, 2e-3 * float(size), equal_nan=True)


@pytest.mark.parametrize("name", NAMES)
def test_an_operation_keeps_to_its_estimate_can_be_stopped_and_gives_the_same(name, monkeypatch):
    growths = growths_of(name)
    assert growths
    faults = [
        f"{growth}{' (constant)' * constant}: {fault}"
        for growth, constant in zip(growths, itertools.cycle([False, False, True]))
        for fault in faults_of(growth, constant, monkeypatch)
    ]
    assert faults == []


@pytest.mark.parametrize("block", sized([5], [1, 5, 24, 200]))
def test_the_built_in_cases_pass_in_tiny_blocks(block, monkeypatch):
    monkeypatch.setattr(blockwise, "BLOCK", block)
    small = [
        case
        for case in up_to_installed(built_in_cases())
        if len(case.model.operations) == 1 and all(o.values.size < 2000 for o in case.outputs)
    ]
    assert {case.name: fault for case in sample(small) if (fault := fault_of(case))} == {}


def slices_of_large_tensors(b, x):
    pieces = [b.slice(b.neg(x), [at], [1]) for at in range(8)]
    return b.concatenation(pieces, 0)


def loop_that_carries_much(b, x):
    condition, body = ModelBuilder(), ModelBuilder()
    count, *_ = [condition.input(shape) for shape in [(1,), *[(SIZE,)] * 4]]
    condition.finish(condition.less(count, 3.0))
    count, *carried = [body.input(shape) for shape in [(1,), *[(SIZE,)] * 4]]
    body.finish(body.add(count, 1.0), *map(body.neg, carried))
    return b.while_(condition, body, [np.zeros(1, np.float32), *[x] * 4], out=[Spec()])[0]


def sum_of_four_inputs(b, x):
    return b.reduce_sum(b.concatenation([x, *(b.input((SIZE,)) for _ in range(3))], 0), [0])


def in_float16(model):
    return GraphRunner(model, Float16Compiler(ReferenceDriver(), model))


@pytest.mark.parametrize("prepare", [Executor, in_float16])
@pytest.mark.parametrize(
    ("graph", "shape"),
    [
        (slices_of_large_tensors, (SIZE,)),
        (loop_that_carries_much, (SIZE,)),
        (sum_of_four_inputs, (SIZE,)),
        (lambda b, x: b.mean(b.tile(b.mean(x, [0]), [4 * SIZE]), [0]), (None,)),
        (lambda b, x: b.add(x, np.ones(SIZE, np.float32)), (SIZE,)),
    ],
)
def test_a_graph_keeps_to_its_estimate(graph, shape, prepare, monkeypatch):
    monkeypatch.setitem(globals(), "MOST_CHECKS", math.inf)
    builder = ModelBuilder()
    model = validate_model(builder.finish(graph(builder, builder.input(shape)), relaxed=True))
    *meters, results = measured(model, [np.ones(SIZE, np.float32) for _ in model.inputs], prepare)
    assert results
    assert [max(0, meter.allocated - meter.claimed - SLACK) for meter in meters] == [0, 0]


@pytest.mark.parametrize("dtype", [np.float16, np.uint8])
def test_packing_can_be_stopped(dtype):
    builder, scale = ModelBuilder(), {"scale": 0.5} if dtype is np.uint8 else {}
    weights = builder.constant(np.ones((256, 256), dtype), **scale)
    x = builder.input((1, 256), dtype, **scale)
    model = builder.finish(builder.fully_connected(x, weights, [0] * 256, out=Spec(**scale)))
    model, answers = validate_model(model), itertools.chain([True] * 10, itertools.repeat(False))
    with within(Budget(is_wanted=answers.__next__)), pytest.raises(GeneralFailure, match="gone"):
        Executor(model)


@pytest.mark.parametrize("name", ["average_pool_2d", "max_pool_2d", "l2_pool_2d"])
@pytest.mark.parametrize(("taps", "stride"), [(40, 1), (90, 7), (150, 200), (700, 3)])
@pytest.mark.parametrize("block", [16, 1 << 17])
def test_a_pool_with_long_windows_equals_each_window_by_itself(
    name, taps, stride, block, monkeypatch
):
    monkeypatch.setattr(blockwise, "BLOCK", block)
    x = np.random.default_rng(0).normal(size=(1, 2, 301, 2)).astype(np.float32)
    x[0, 0, 150, 0] = 1e30  # It must not swallow the other windows' values.
    builder, before = ModelBuilder(), taps // 3
    window = {"filter_width": taps, "filter_height": 2, "stride_width": stride}
    padding = {"padding_left": before, "padding_right": taps - 1}
    model = builder.finish(getattr(builder, name)(builder.input(x.shape), **window, **padding))
    (result,) = Executor(validate_model(model)).run([x])
    formula = {"a": np.mean, "m": np.max, "l": lambda cells, axes: np.mean(cells**2, axes) ** 0.5}
    expected = [
        formula[name[0]](x[0, :, max(0, start) : start + taps].astype(np.float64), (0, 1))
        for start in range(-before, 301, stride)
    ]
    np.testing.assert_allclose(result[0, 0], expected, 1e-6)


def self_convolution(side):
    builder = ModelBuilder()
    x, filter = builder.input((1, side, side, 1)), builder.input((1, side, side, 1))
    return validate_model(builder.finish(builder.conv_2d(x, filter, [0], padding="same")))


def test_absurd_work_is_refused_as_soon_as_the_shapes_are_known():
    message = r"operation 0 \(CONV_2D\) would take 1000000000000 multiply-adds.* limit of 65536"
    with pytest.raises(OverLimit, match=message):
        Executor(self_convolution(1000))
    late = Executor(self_convolution(None))
    with pytest.raises(OverLimit, match=message):
        late.run([np.ones((1, 1000, 1000, 1), np.float32)] * 2)
    assert late.run([np.ones((1, 3, 3, 1), np.float32)] * 2)[0].max() == 9


@pytest.mark.parametrize(("side", "depth", "taps"), [(64, 2048, 3), (512, 64, 21), (8, 4096, 7)])
def test_any_kernel_may_take_the_heaviest_real_convolutions(side, depth, taps):
    builder = ModelBuilder()
    shapes = [(1, side, side, depth), (depth, taps, taps, depth), (depth,)]
    model = builder.finish(builder.conv_2d(*map(builder.input, shapes), padding="same"))
    (node,) = (model := validate_model(model)).nodes
    assert known_work(node) > FREE_WORK
    require_feasible(node, model.tensors, node.outputs)


@pytest.mark.parametrize("width", [10_000, 400_000])
def test_only_the_definitions_kernel_may_take_a_pool_with_an_absurd_window(width):
    builder = ModelBuilder()
    window = {"filter_width": width, "filter_height": 1, "padding": "same"}
    model = builder.finish(builder.max_pool_2d(builder.input((1, 1, 400_000, 1)), **window))
    (node,) = (model := validate_model(model)).nodes
    assert Executor(model).is_static
    with pytest.raises(OverLimit, match=r"\(MAX_POOL_2D\) would take"):
        require_feasible(node, model.tensors, node.outputs)


def test_a_piece_that_could_not_be_stopped_is_refused():
    builder = ModelBuilder()
    model = builder.finish(*builder.topk_v2(builder.input((1 << 25,)), 1 << 25))
    with pytest.raises(OverLimit, match=r"\(TOPK_V2\) would handle 33554432 values.* 16777216"):
        Executor(validate_model(model))
