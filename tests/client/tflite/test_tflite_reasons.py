"""A reason names what the user's file has: its options, its tensors and its operations."""

import pytest

from nnhal.client.tflite import explain, load_model, parity
from nnhal.client.tflite.convert import convert
from nnhal.common.model.enums import Version
from nnhal.common.model.errors import GeneralFailure
from nnhal.server import ReferenceDriver
from tests.client.tflite.small_models import F32, WINDOW, Net, device_with, one

IMAGE = F32(1, 8, 8, 1)
LAYER = [IMAGE, F32.random(1, 3, 3, 1), F32.random(1)]


@pytest.mark.parametrize(
    ("name", "inputs", "options", "version", "blamed"),
    [
        (
            "RESIZE_BILINEAR",
            [IMAGE, [4, 4]],
            {"halfPixelCenters": True},
            "1.2",
            "half_pixel_centers",
        ),
        ("RESIZE_BILINEAR", [IMAGE, [4, 4]], {"alignCorners": True}, "1.0", "align_corners"),
        ("CONV_2D", LAYER, WINDOW | {"dilationWFactor": 2}, "1.1", "dilation_width"),
        ("DEPTHWISE_CONV_2D", LAYER, WINDOW | {"dilationHFactor": 2}, "1.1", "dilation_height"),
    ],
)
def test_a_version_is_blamed_on_the_option_that_is_set(
    name, inputs, options, version, blamed, devices
):
    model = load_model(one(name, inputs, **options))
    (fallback,) = explain(model, devices[version]).plan.fallbacks
    assert fallback.reason.startswith(f"{name}: {blamed} needs HAL")


def cos_then_relu():
    """COS has no HAL form, so the file's tensor 1 and operation 1 are the HAL's 0 and 0."""
    net = Net()
    return load_model(net.finish(net.op("RELU", [net.op("COS", [F32(3)], F32(name="wave"))])))


class Declining(ReferenceDriver):
    def why_unsupported(self, node):
        return f"operand {node.inputs[0].index} is odd"


class FailingToPrepare(ReferenceDriver):
    def prepare(self, model):
        raise GeneralFailure("operation 0 (RELU): operand 0 is odd")


class FailingToRun(ReferenceDriver):
    def prepare(self, model):
        return self

    def run(self, inputs):
        raise GeneralFailure("operation 0 (RELU): operand 0 is odd")


@pytest.mark.parametrize("driver", [Declining, FailingToPrepare, FailingToRun])
def test_a_device_s_numbers_become_the_file_s(driver):
    with device_with(driver()) as device:
        report = parity(cos_then_relu(), device)
    said = report.failure if driver is FailingToRun else report.plan.fallbacks[1].reason
    place = "operation 1 (RELU): " * (driver is not Declining)
    assert said.endswith(f"{place}tensor 1 [wave] is odd")


def test_numbers_that_the_file_has_nothing_for_are_left_out():
    model = load_model(one("SOFTMAX", [F32(1, 3)], beta=1.0))
    reword = convert(model, model.live, Version.V1_2).reword
    assert reword("Operand #1, operand 99") == (
        "the beta of the HAL's SOFTMAX, an operand of its HAL form"
    )
    assert reword("subgraph 0, operation 0 (ADD): operand 0") == (
        "a subgraph, the HAL's ADD: an operand of its HAL form"
    )
