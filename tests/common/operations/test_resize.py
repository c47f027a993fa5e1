import numpy as np
import pytest

from nnhal.common.model.enums import Version
from nnhal.common.model.errors import HalError
from tests.support import run
from tools.cases.graph import FLOAT16, FLOAT32, Graph, quant8

BILINEAR, NEAREST = "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"


def model(name, row, *scalars, kind=FLOAT32):
    graph = Graph(name)
    x = graph.input(kind, np.reshape(row, (1, 1, -1, 1)))
    graph.operation(name, [x, *scalars], [graph.output(kind, np.zeros((0,) * 4))])
    return graph.case()


def resized(*arguments, **options):
    return run(model(*arguments, **options))[0].ravel().tolist()


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        (BILINEAR, (), [0, 6, 12, 12]),
        (BILINEAR, (True,), [0, 4, 8, 12]),
        (BILINEAR, (False, True), [0, 3, 9, 12]),
        (NEAREST, (), [0, 0, 12, 12]),
    ],
)
def test_where_cells_are_sampled(name, flags, expected):
    assert resized(name, [0, 12], 4, 1, False, *flags) == expected


def test_aligned_corners_round_a_half_up():
    assert resized(NEAREST, [0, 12], 3, 1, False, True) == [0, 12, 12]


def test_a_quantized_blend_rounds_to_the_nearest_step():
    assert resized(BILINEAR, [0, 3], 8, 1, kind=quant8(1, 0)) == [0, 1, 2, 2, 3, 3, 3, 3]


@pytest.mark.parametrize(("scale", "width"), [(0.7, 7), (0.79, 7), (1.99, 19)])
def test_a_scaled_size_is_the_floor_of_a_float32_product(scale, width):
    assert len(resized(NEAREST, range(10), scale, 1.0, False)) == width


@pytest.mark.parametrize(
    ("scalars", "kind", "version"),
    [
        ((2, 1), FLOAT32, Version.V1_0),
        ((2, 1), quant8(1, 0), Version.V1_2),
        ((2.0, 1.0), FLOAT32, Version.V1_2),
        ((2, 1, False), FLOAT32, Version.V1_2),
        ((2, 1, False, False), FLOAT32, Version.V1_3),
    ],
)
def test_versions(scalars, kind, version):
    assert model(BILINEAR, [1], *scalars, kind=kind).version == version


def test_scales_have_the_precision_of_the_image():
    with pytest.raises(HalError, match="is FLOAT32, must be"):
        model(BILINEAR, [1], 2.0, 1.0, kind=FLOAT16)


@pytest.mark.parametrize("name", [BILINEAR, NEAREST])
@pytest.mark.parametrize(
    ("scalars", "param"),
    [
        ((0, 1, False), "output_width"),
        ((1, -1, False), "output_height"),
        ((2**31 - 1, 2**31 - 1, False), "output"),
        ((0.4, 1.0, False), "width_scale"),
        ((1.0, np.nan, False), "height_scale"),
        ((3e38, 1.0, False), "width_scale"),
        ((1, 1, False, True, True), "half_pixel_centers"),
    ],
)
def test_an_illegal_value_is_named(name, scalars, param):
    with pytest.raises(HalError, match=rf"\({name}\): \w+ \d+ \({param}\)"):
        resized(name, [1, 2], *scalars)
