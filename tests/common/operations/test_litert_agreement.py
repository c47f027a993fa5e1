"""Image operations against LiteRT's reference kernels, and each layout against the other."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nnhal.common.model.graph import ChannelQuant
from tests.support import built_in_cases, fault_of, run
from tools import litert
from tools.cases.families._images import SAME, VALID, Slide, stored
from tools.cases.families._weights import bias_of
from tools.cases.graph import FLOAT32, INT32, Graph, Kind, quant8

quick = settings(derandomize=True, deadline=None, max_examples=25, database=None)
CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "GROUPED_CONV_2D", "TRANSPOSE_CONV_2D")
POOLS = ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
RESIZES = ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")


def pairs(high):
    return st.tuples(st.integers(1, high), st.integers(1, high))


slides = st.builds(Slide, pairs(7), st.sampled_from([SAME, VALID]), pairs(3), dilation=pairs(3))
seeds = st.integers(0, 2**16)


def activations(rng, label):
    """Returns the kind of an input or output."""
    if label == "float32":
        return FLOAT32
    # Powers of two put many results exactly between two steps.
    scale = rng.choice([2**-4, 2**-6, rng.uniform(0.01, 0.1)])
    return quant8(float(np.float32(scale)), int(rng.integers(256)))


def weighted(graph, label, x, shape, channel_dim=0):
    kind = activations(graph.rng, label)
    if label == "per_channel":
        scales = np.float32(2 ** graph.rng.uniform(-12, -3, shape[channel_dim]))
        kind = Kind(label, channel_quant=ChannelQuant(tuple(scales.tolist()), channel_dim))
    weights = graph.constant(kind, graph.random(*shape, low=-0.5, high=0.5))
    return [x, weights, bias_of(graph, x.kind, kind, graph.random(shape[channel_dim]))]


def windowed(name, label, slide, seed, nchw=False):
    """Returns a convolution or pool of random operands, which do not depend on the layout."""
    graph = Graph(str(seed))
    dilation = slide.dilation if name in CONVOLUTIONS[:2] else None
    slide = replace(slide, nchw=nchw, dilation=dilation)
    size = graph.rng.integers(1, 9, 2)
    if slide.padding == VALID:
        size += np.multiply(np.subtract(slide.taps, 1), dilation or 1)
    size = size.tolist()
    positions = [len(slide.cells(axis, size[axis])) for axis in (0, 1)]
    if name == "TRANSPOSE_CONV_2D":
        if slide.padding == VALID:  # Only an exact fit means the same to both.
            size = (np.subtract(positions, 1) * slide.strides + slide.taps).tolist()
        size, positions = positions, size
    batch, groups, group_depth, multiplier = graph.rng.integers(1, 4, 4).tolist()
    depth = groups * group_depth
    x = graph.input(activations(graph.rng, label), stored(graph.random(batch, *size, depth), nchw))
    kind, depth_out, middle = activations(graph.rng, label), groups * multiplier, []
    if name in POOLS:
        tensors, kind, depth_out, middle = [x], x.kind, depth, slide.taps[::-1]
    elif name == "DEPTHWISE_CONV_2D":
        depth_out, middle = depth * multiplier, [multiplier]
        tensors = weighted(graph, label, x, (1, *slide.taps, depth_out), 3)
    elif name == "GROUPED_CONV_2D":
        tensors, middle = weighted(graph, label, x, (depth_out, *slide.taps, group_depth)), [groups]
    else:
        tensors = weighted(graph, label, x, (depth_out, *slide.taps, depth))
    output = graph.output(kind, stored(np.zeros((batch, *positions, depth_out)), nchw))
    if name == "TRANSPOSE_CONV_2D":
        tensors.append(graph.constant(INT32, output.stored.shape))
    graph.operation(name, [*tensors, *slide.operands(*middle, seed % 4)], [output])
    return graph.case()


def resized(name, label, old, new, flags, nchw=False):
    graph = Graph(str((old, new)))
    x = graph.input(activations(graph.rng, label), stored(graph.random(2, *old, 3), nchw))
    output = graph.output(x.kind, stored(np.zeros((2, *new, 3)), nchw))
    graph.operation(name, [x, *new[::-1], nchw, *flags], [output])
    return graph.case()


def assert_close(actual, expected, steps=0):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    tolerance = 1e-5 if actual.dtype.kind == "f" else 0
    atol = tolerance or steps
    np.testing.assert_allclose(actual.astype(float), expected, rtol=tolerance, atol=atol)


def assert_agrees(case, steps=0):
    assert_close(*run(case), *litert.run(case.model, case.inputs), steps)


@pytest.mark.parametrize("label", ["float32", "quant8", "per_channel"])
@pytest.mark.parametrize("name", CONVOLUTIONS)
@quick
@given(slide=slides, seed=seeds)
def test_convolutions_equal_litert(name, label, slide, seed):
    assert_agrees(windowed(name, label, slide, seed))


@pytest.mark.parametrize(
    ("name", "label"), [*((n, "float32") for n in POOLS), *((n, "quant8") for n in POOLS[:2])]
)
@quick
@given(slide=slides, seed=seeds)
def test_pools_equal_litert(name, label, slide, seed):
    assert_agrees(windowed(name, label, slide, seed))


@pytest.mark.parametrize("label", ["float32", "quant8"])
@quick
@given(size=pairs(40), seed=seeds)
def test_fully_connected_agrees_with_litert(label, size, seed):
    graph = Graph(str(seed))
    x = graph.input(activations(graph.rng, label), graph.random(3, size[1]))
    output = graph.output(activations(graph.rng, label), np.zeros((3, size[0])))
    graph.operation("FULLY_CONNECTED", [*weighted(graph, label, x, size), seed % 4], [output])
    # LiteRT now rounds this operation once. Android, like the convolutions, still rounds twice.
    assert_agrees(graph.case(), steps=1)


@pytest.mark.parametrize("flags", [(), (True, False), (False, True)])
@pytest.mark.parametrize("label", ["float32", "quant8"])
@pytest.mark.parametrize("name", RESIZES)
@settings(quick, max_examples=15)
@given(old=pairs(12), new=pairs(30))
def test_resizes_agree_with_litert(name, label, flags, old, new):
    assert_agrees(resized(name, label, old, new, flags), steps=int(name == "RESIZE_BILINEAR"))


@pytest.mark.parametrize("name", CONVOLUTIONS + POOLS)
@quick
@given(label=st.sampled_from(["float32", "quant8", "per_channel"]), slide=slides, seed=seeds)
def test_windows_give_the_same_in_both_layouts(name, label, slide, seed):
    label = "float32" if name == "L2_POOL_2D" else label
    (nhwc,), (nchw,) = (run(windowed(name, label, slide, seed, flag)) for flag in (False, True))
    assert_close(nchw, stored(nhwc, True))


@pytest.mark.parametrize("name", RESIZES)
@quick
@given(label=st.sampled_from(["float32", "quant8"]), old=pairs(12), new=pairs(30))
def test_resizes_give_the_same_in_both_layouts(name, label, old, new):
    (nhwc,), (nchw,) = (run(resized(name, label, old, new, (), flag)) for flag in (False, True))
    assert_close(nchw, stored(nhwc, True))


@pytest.mark.parametrize("label", ["float32", "quant8", "relaxed", "per_channel"])
def test_mobilenet_matches_litert_and_depends_on_its_input(label):
    (case,) = (case for case in built_in_cases() if case.name == f"mobilenet_v1_{label}")
    probabilities, *logits = run(case)
    assert_close(probabilities, case.outputs[0].values, steps=1)
    for actual, expected in zip(logits, case.outputs[1:], strict=True):
        assert_close(actual, expected.values)
    assert fault_of(replace(case, inputs=(case.inputs[0][:, ::-1],)))
