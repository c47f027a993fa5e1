"""The builder as people use it: names, shapes, versions, cases, types and the example."""

import os
import subprocess
import sys

import numpy as np
import pytest

import nnhal.client
from nnhal.client import InvalidParameter, ModelBuilder, Spec, load_cases
from nnhal.client.builder.arguments import all_params, choose_form, choose_types
from nnhal.common import OperandLifeTime, OperandType, Version
from nnhal.common.operations.definitions import DEFINITIONS
from tests.support import ROOT, fault_of
from tools import generate

FILTER, BIAS = np.ones((4, 3, 3, 2)), np.zeros(4)
ENUMS = {
    f"{op.name}.{param.name}": (op, param)
    for op in DEFINITIONS.values()
    for param in all_params(op).values()
    if param.choices
}


@pytest.fixture
def b():
    return ModelBuilder()


@pytest.mark.parametrize("label", ENUMS)
def test_an_enum_is_given_by_its_lower_case_name(label):
    op, param = ENUMS[label]
    form = next(form for form in op.inputs if param in form.params)
    others = {other.name: None for other in form.params}
    assert choose_form(op, others).params == form.params
    for member in param.choices:
        _, inputs = choose_types(op, form, others | {param.name: member.name.lower()})
        assert dict(inputs)[param] == member


def test_names_become_codes_in_the_model(b):
    y = b.conv_2d(b.input((1, 5, 5, 2)), FILTER, BIAS, padding="same", activation="relu6")
    model = b.finish(y)
    scalars = [np.frombuffer(o.value, np.int32)[0] for o in model.operands[3:-1]]
    assert (scalars, y.shape) == ([1, 1, 1, 3], (1, 5, 5, 4))
    assert b.operations[0].parameters["dilation_width"] == 1


@pytest.mark.parametrize(
    ("options", "relaxed", "version", "reason"),
    [
        ({"nchw": False, "dilation_width": 1}, False, Version.V1_0, "CONV_2D"),
        ({}, True, Version.V1_1, "relax"),
        ({"dilation_width": 2}, False, Version.V1_2, "dilation_width"),
    ],
)
def test_the_version_is_the_oldest_that_will_do(b, options, relaxed, version, reason):
    b.finish(b.conv_2d(b.input((1, 5, 5, 2)), FILTER, BIAS, **options), relaxed=relaxed)
    assert b.version is version
    assert reason in b.version_reason


def test_a_flag_that_the_hal_keeps_in_an_integer_takes_true(b):
    assert b.mean(b.input((2, 3)), [1], keep_dims=True).shape == (2, 1)


def test_a_quantized_bias_gets_its_scale_and_large_constants_a_pool(b):
    x = b.input((1, 100), np.uint8, scale=0.5, zero_point=128)
    weights = b.constant(np.ones((2, 100), np.uint8), scale=0.25)
    y = b.relu(b.fully_connected(x, weights, [3, 4], out=Spec(scale=2, zero_point=7)))
    _, stored, bias, *_ = b.finish(y).operands
    assert (stored.lifetime, bias.scale) == (OperandLifeTime.CONSTANT_REFERENCE, 0.125)
    assert (y.scale, y.zero_point) == (2, 7)


def test_a_type_may_be_a_dtype_or_a_name(b):
    x = b.input(np.array([2, 3]), "TENSOR_FLOAT16")
    assert b.cast(x, out=Spec(type=np.int32)).type is OperandType.TENSOR_INT32
    assert b.cast(x).type is OperandType.TENSOR_FLOAT32


@pytest.mark.parametrize(
    ("shape", "build", "wanted"),
    [
        ((None, 5, 5, 2), lambda b, x: b.conv_2d(x, FILTER, BIAS), (None, 3, 3, 4)),
        ((1, None, None, 2), lambda b, x: b.conv_2d(x, FILTER, BIAS), (1, None, None, 4)),
        ((None, 7), lambda b, x: b.reshape(b.reshape(x, [-1]), [-1, 7]), (None, 7)),
        ((None, 3), lambda b, x: b.concatenation([x, x], 1), (None, 6)),
        ((None, 3), lambda b, x: b.mean(x, [0]), (3,)),
        ((None, 3), lambda b, x: b.squeeze(x), None),
        (None, lambda b, x: b.relu(x), None),
        (None, lambda b, x: b.relu(x, out=Spec(shape=(None, 2))), (None, 2)),
        # These come out the same for most sizes, but not for all.
        ((None, 3), lambda b, x: b.strided_slice(x, [2, 0], [5, 3], [1, 1]), (None, 3)),
        (
            (1, None, 3, 2),
            lambda b, x: b.conv_2d(x, FILTER, BIAS, stride_height=300),
            (1, None, 1, 4),
        ),
    ],
)
def test_an_extent_is_known_only_if_no_input_can_change_it(b, shape, build, wanted):
    assert build(b, b.input(shape)).shape == wanted


def test_the_rank_survives_an_extent_that_depends_on_the_data(b):
    inputs = b.input((3, 2)), b.input((3, 8)), b.input((3,), np.int32)
    _, boxes, _, _ = b.box_with_nms_limit(*inputs, 0.1, nms_score_threshold=0.1)
    assert boxes.shape == b.relu(boxes).shape == (None, 4)


@pytest.mark.parametrize("shape", [(4, 1, 2), None])
def test_merge_outputs_decides_the_number_of_outputs(b, shape):
    cell = np.ones((3, 2)), np.ones((3, 3)), np.ones(3), np.ones((4, 3))
    x = b.input(shape)
    assert len(b.bidirectional_sequence_rnn(x, *cell, *cell)) == 2
    merged = b.bidirectional_sequence_rnn(x, *cell, *cell, merge_outputs=True)
    assert merged.shape == (shape and (4, 1, 6))


def test_a_saved_case_holds_copies_of_its_inputs_and_the_reference_outputs(b, tmp_path):
    constant, values = np.float32([1, -5]), np.float32([[1, 2], [3, 4]])
    b.finish(b.add(b.input((None, 2)), constant, activation="relu"))
    constant[:] = 0
    b.save_case(tmp_path / "add.jsonl", "add", [values])
    kept = b.case("add", [values])
    values[:] = 0
    for case in (kept, *load_cases(tmp_path / "add.jsonl")):
        assert (case.name, case.version, case.model) == ("add", Version.V1_0, b.model)
        assert case.outputs[0].values.tolist() == [[2, 0], [4, 0]]
        assert fault_of(case) is None
    assert "expected 9.0" in fault_of(b.case("wrong", [[[1, 2]]], [[[9, 0]]]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((" ", [[1, 2]]), "needs a name"),
        ((None, [[1, 2]]), "needs a name"),
        (("a", None), "inputs must be a list"),
        (("a", []), "0 inputs are given"),
        (("a", [None]), "input 0 has no value"),
        (("a", [[1, 2, 3]]), r"input 0 has shape \[3\], must be \[2\]"),
        (("a", [[1, 2]], [[1]]), r"output 0 has shape \[1\]"),
    ],
)
def test_a_case_that_does_not_fit_is_not_saved(b, tmp_path, arguments, message):
    b.finish(b.relu(b.input((2,))))
    with pytest.raises(InvalidParameter, match=message):
        b.save_case(tmp_path / "case.jsonl", *arguments)
    assert not list(tmp_path.iterdir())


def test_samples_are_saved_to_be_judged_by_their_shares(b):
    b.finish(b.random_multinomial(b.input((1, 2)), 10_000, [0, 0]))
    case = b.case("samples", [[[0, 1]]])
    assert (case.multinomial_tolerance, fault_of(case)) == (0.03, None)


def test_samples_of_computed_logits_cannot_be_saved(b):
    b.finish(b.random_multinomial(b.neg(b.input((1, 2))), 100, [1, 2]))
    with pytest.raises(InvalidParameter, match="computed logits"):
        b.case("samples", [[[0, 1]]])


def test_the_example_runs_and_saves_a_case_that_passes(tmp_path):
    command = [sys.executable, ROOT / "examples/small_network.py", tmp_path / "network.jsonl.gz"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    (case,) = load_cases(tmp_path)
    classes = case.outputs[0].values.argmax(1)
    assert printed == f"HAL 1.0, output shape (None, 10), classes {classes}\n"
    assert fault_of(case) is None


def test_mypy_accepts_the_examples_and_finds_mistakes(tmp_path):
    (tmp_path / "mistakes.py").write_text(
        "from nnhal.client import ModelBuilder\n"
        "builder = ModelBuilder()\n"
        "x = builder.input((1, 4))\n"
        "builder.softmax(x, betta=2.0)\n"
        "builder.add(x, x, activation='gelu')\n"
        "builder.relu(builder.topk_v2(x, 2)[2])\n"
    )
    # mypy does not follow an editable install's import hooks.
    installed = os.path.dirname(os.path.dirname(nnhal.client.__path__[0]))
    examples = [ROOT / "examples" / name for name in ("small_network.py", "exp_extension.py")]
    options = ["--strict", "--follow-imports=silent", "--no-error-summary", "--cache-dir=/dev/null"]
    errors = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "mistakes.py", *examples],
        cwd=tmp_path,
        env=os.environ | ({} if "site-packages" in installed else {"MYPYPATH": installed}),
        capture_output=True,
        text=True,
    ).stdout
    errors = [line for line in errors.splitlines() if ": error:" in line]
    assert [line.split(": ")[0] for line in errors] == [f"mistakes.py:{n}" for n in (4, 5, 6)]
    assert 'did you mean "beta"' in errors[0]


def test_the_stub_and_the_operation_reference_match_the_definitions():
    assert not list(generate.stale())


@pytest.mark.parametrize(
    ("value", "wanted", "kind"),
    [
        (3, None, "TENSOR_INT32"),
        (3.0, None, "TENSOR_FLOAT32"),
        (np.float16(3), None, "TENSOR_FLOAT16"),
        (3, np.float32, "TENSOR_FLOAT32"),
        (3.0, np.float16, "TENSOR_FLOAT16"),
    ],
)
def test_fill_takes_its_type_from_out_or_else_from_the_value(b, value, wanted, kind):
    assert b.fill([2, 3], value, out=Spec(type=wanted)).type.name == kind
