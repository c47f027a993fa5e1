"""The deployed layers have the published shapes, and catch a kernel that is wrong on one."""

import numpy as np
import pytest

from nnhal.client.vts.graphs.layers import deployed_layers, layer_tests
from nnhal.common.model.enums import Version
from tests.client.vts.graphs.served import Small, failures
from tests.sampling import sized
from tests.support import fault_of

LAYERS = {layer.name: layer for layer in deployed_layers()}
WRITTEN = [each for version in Version for each in layer_tests(version, exhaustive=False)]


@pytest.mark.parametrize(
    "name",
    [
        "conv1x1_1x1x1024_1001",  # MobileNet v1's classifier
        "dw3x3s2x2_14x14x576_576",  # MobileNet v2
        "dw5x5_7x7x1152_1152",  # EfficientNet-Lite0
        "max3x3s2x2v_71x71x192_192",  # Inception v3
        "conv3x3_7x7x512_512",  # ResNet
        "conv1x1_19x19x384_273",  # SSD's first class predictor
        "dw3x3d4_33x33x480_480",  # DeepLab v3
        "avg25x5v_25x5x64_64",  # DS-CNN
    ],
)
def test_the_chains_arrive_at_the_published_shapes(name):
    assert name in LAYERS


def test_a_reduced_layer_meets_the_edge_of_its_image_as_the_whole_one_does():
    for layer in LAYERS.values():
        small = layer.reduced()
        assert (small.channels, small.depth) == (layer.channels, layer.depth)
        for whole, part, stride in zip(layer.extents, small.extents, layer.stride, strict=True):
            assert part <= whole
            assert (whole - part) % stride == 0


@pytest.mark.parametrize("written", WRITTEN[:: sized(17, full=1)], ids=lambda w: w.choice.name)
def test_a_layer_has_the_shapes_in_its_name_and_the_reference_passes(written):
    case, layer = written.case(0), written.write.__self__
    assert case.inputs[0].size == np.prod(layer.extents) * layer.channels
    assert case.outputs[0].values.size == np.prod(layer.result_extents) * layer.depth
    assert fault_of(case) is None


def last_channels_of_one_by_seven(model, node, tensors, result):
    if node["filter"].shape[1:3] == (1, 7):
        return np.concatenate([result[..., :-8], result[..., -16:-8]], -1)
    return None


def rows_beyond_a_tile(model, node, tensors, result):
    if result.shape[1] >= 64:
        return np.concatenate([result[:, :-1], result[:, -2:-1]], 1)
    return None


@pytest.mark.parametrize(
    ("mistake", "only"),
    [(last_channels_of_one_by_seven, "conv1x7"), (rows_beyond_a_tile, "conv3x3s2x2_128")],
)
def test_a_kernel_that_is_wrong_on_one_shape_fails_in_each_type(mistake, only):
    assert len(failures(Small("CONV_2D", mistake), f"layer_{only}")) == 4
