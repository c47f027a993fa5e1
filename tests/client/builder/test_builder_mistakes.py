"""A mistake is INVALID_PARAMETER, says what is wrong, and leaves the builder as it was."""

import random
from types import SimpleNamespace

import numpy as np
import pytest

from nnhal.client import InvalidParameter, ModelBuilder, Spec
from nnhal.client.builder.arguments import all_params
from nnhal.common import ExtensionOperandType, OperandType, OperationType, PaddingCode
from nnhal.common.operations.definitions import DEFINITIONS

FILTER, BIAS = np.ones((4, 3, 3, 2)), np.zeros(4)


def start():
    b = ModelBuilder()
    x, batch = b.input((1, 5, 5, 2)), b.input((None, 5, 5, 2))
    return b, SimpleNamespace(
        x=x,
        batch=batch,
        q=b.input((1, 5, 5, 2), np.uint8, scale=0.5),
        half=b.input((2,), np.float16),
        count=b.input((), OperandType.INT32),
        y=b.relu(x),
    )


def untouched_model():
    b, v = start()
    return b.finish(v.y)


MISTAKES = {
    "activaton is not a parameter.*did you mean activation": lambda b, v: b.add(
        v.x, 1, activaton=1
    ),
    "'gelu', must be none, relu, relu1 or relu6": lambda b, v: b.add(v.x, 1, activation="gelu"),
    r"\(activation\) is 9, must be 0 \(NONE\)": lambda b, v: b.add(v.x, 1, activation=9),
    "activation is PaddingCode": lambda b, v: b.add(v.x, 1, activation=PaddingCode.SAME),
    "y is missing": lambda b, v: b.add(v.x),
    "x is given twice": lambda b, v: b.add(v.x, 1, x=v.x),
    "y is TENSOR_FLOAT16, must be TENSOR_FLOAT32": lambda b, v: b.add(v.x, v.half),
    "y is a tuple of operands": lambda b, v: b.add(v.x, (v.x, v.x)),
    "y is not a rectangular array": lambda b, v: b.add(v.x, [[1], [1, 2]]),
    "y has the value 1000000.0": lambda b, v: b.add(v.half, 1e6),
    "broadcast": lambda b, v: b.add(v.x, np.ones(3)),
    "needs a scale: make it with constant": lambda b, v: b.add(v.q, [1]),
    r"give it out=Spec\(scale": lambda b, v: b.add(v.q, v.q),
    r"\(stride_width\) is 0": lambda b, v: b.conv_2d(v.x, FILTER, BIAS, stride_width=0),
    "stride_width is float": lambda b, v: b.conv_2d(v.x, FILTER, BIAS, stride_width=1.5),
    "stride_width is bool": lambda b, v: b.conv_2d(v.x, FILTER, BIAS, stride_width=True),
    "padding, padding_top cannot all be given": lambda b, v: b.conv_2d(
        v.x, FILTER, BIAS, padding="same", padding_top=1
    ),
    r"\(bias\) has shape \[3\], must be \[4\]": lambda b, v: b.conv_2d(v.batch, FILTER, BIAS[:3]),
    r"\(x\) has rank 1, must be 4": lambda b, v: b.conv_2d([1.0], FILTER, BIAS),
    "x must be a list": lambda b, v: b.concatenation(v.x, 0),
    "x has no value": lambda b, v: b.concatenation([v.x, None], 0),
    "num_splits is not a constant": lambda b, v: b.split(v.x, 3, v.count),
    r"but is declared as \[7\]": lambda b, v: b.relu(v.x, out=Spec(shape=[7])),
    "they give TENSOR_FLOAT32": lambda b, v: b.relu(v.x, out=Spec(type=np.int32)),
    "out must be a Spec": lambda b, v: b.relu(v.x, out=(1, 5, 5, 2)),
    "did you mean CONV_2D": lambda b, v: b.operation("conv2d", v.x),
    "not an operation that has a definition": lambda b, v: b.operation(OperationType.OEM_OPERATION),
    "each extent must be a size, or None": lambda b, v: b.input((-1, 3)),
    "has shape 3, must be a tuple": lambda b, v: b.input(3),
    r"use \(1,\)": lambda b, v: b.input(()),
    "has type complex64": lambda b, v: b.input((1,), np.complex64),
    "has scale 0, must be positive": lambda b, v: b.input((1,), np.uint8),
    "has zeroPoint 256": lambda b, v: b.input((1,), np.uint8, scale=1, zero_point=256),
    "must be bytes": lambda b, v: b.input((1,), extension_params="a"),
    "needs a byte_size": lambda b, v: b.input((1,), ExtensionOperandType("a.b", 1)),
    "quantize it first": lambda b, v: b.constant([0.5], np.uint8, scale=1),
    "has the value 4294967296": lambda b, v: b.constant([2**32]),
    "constant is not a rectangular": lambda b, v: b.constant([[1], [1, 2]]),
    "2 channel scales for 3": lambda b, v: b.constant([1, 2, 3], scale=[1, 2], channel_dim=0),
    "at least one output": lambda b, v: b.finish(),
    "unpack it": lambda b, v: b.finish([v.y]),
    "output 1 repeats output 0": lambda b, v: b.finish(v.y, v.y),
    "not the result of an operation": lambda b, v: b.finish(v.x),
    "relaxed is 'no'": lambda b, v: b.finish(v.y, relaxed="no"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_explained_and_changes_nothing(message):
    b, v = start()
    with pytest.raises(InvalidParameter, match=f"^INVALID_PARAMETER: .*{message}"):
        MISTAKES[message](b, v)
    assert b.finish(v.y) == untouched_model()


ODDITIES = [
    *(None, True, "same", b"x", object(), {}, [], [[]], [None], ..., float, 1j, range(3)),
    *(0, 1, -1, 2, 2**31 - 1, 2**70, 10**400, 0.5, -0.0, float("nan"), float("inf"), 1e300),
    *([0], [1, 1], [-1], [[1, 1], [1, 1]], [[1], [1, 2]], [2**70], ["a"], [0.5, 1], (None, 2)),
    *(np.float16(1), np.int64(2), np.array(1), np.ones((0, 2)), np.ones((1,) * 40), FILTER, BIAS),
    *(np.uint8, np.int8, OperandType.BOOL, OperandType.SUBGRAPH, OperandType.OEM, "(2,)i4,,"),
]


def refused_cleanly(call):
    """Returns whether `call` is refused. Fails on another exception, or a changed builder."""
    b, v = start()
    try:
        call(b, v)
    except InvalidParameter:
        assert b.finish(v.y) == UNTOUCHED
        return True
    return False


UNTOUCHED = untouched_model()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("op", DEFINITIONS.values(), ids=lambda op: op.name)
def test_odd_arguments_raise_nothing_else(op):
    choose = random.Random(op.name)

    def call(b, v):
        form = choose.choice(op.inputs)
        operands = [v.x, v.batch] if choose.random() < 0.7 else list(vars(v).values())
        given = {
            p.name: [v.x, v.x] if p.many else choose.choice(operands) if p.is_tensor else 1
            for p in form.params
            if p.is_tensor or p.default.__class__ is object
        }
        name = choose.choice([*all_params(op), "out"])
        given[name] = choose.choice(ODDITIES)
        if name == "out":
            given[name] = Spec(**{choose.choice(list(vars(Spec()))): given[name]})
        b.operation(op, **given)

    assert any([refused_cleanly(call) for _ in range(25)])  # noqa: C419


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["input", "constant"])
@pytest.mark.parametrize(
    "name", ["first", "type", "scale", "zero_point", "channel_dim", "extension_params"]
)
def test_odd_declarations_raise_nothing_else(method, name):
    def declare(oddity):
        given = {"first": [2], "type": np.uint8, "scale": 0.5}
        if name == "channel_dim":
            given["scale"] = [0.5]
        given[name] = oddity
        return lambda b, v: getattr(b, method)(given.pop("first"), **given)

    assert sum(refused_cleanly(declare(oddity)) for oddity in ODDITIES) > len(ODDITIES) / 2
