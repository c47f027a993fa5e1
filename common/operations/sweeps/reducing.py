"""The properties of operations that combine the elements along some axes, or along time."""

import itertools
import math
from dataclasses import replace

from nnhal.common.model.enums import RecurrentActivation, Version
from nnhal.common.operations.properties import Depth, Operands, Property, Sweep, Value
from nnhal.common.operations.sweeps.basic import (
    ALONG_AXIS,
    AXIS_SIGN,
    AXIS_UP_TO_RANK_4,
    LARGE_VALUES,
    LENGTH,
    LONG,
    OTHER_EXTENTS,
    OUTER_EXTENTS,
    ROWS_OF_ANY_VALUES,
    STEPS,
    is_half,
    magnitudes,
    numbers,
    scalar_values,
    sizes,
    spelled,
)


def _axes(given: Operands) -> list[int]:
    return sorted({axis % given["x"].rank for axis in given["axes"].data.tolist()})


def _spelling(given: Operands) -> Value:
    if given["axes"].size > len(_axes(given)):
        return "repeated"
    return "negative" if given["axes"].data.min() < 0 else "plain"


def _kept(given: Operands) -> Value:
    reduced = _axes(given)
    return int([n for axis, n in enumerate(given["x"].shape) if axis not in reduced][-1])


_SUBSETS = (itertools.combinations(range(4), count) for count in range(1, 5))
REDUCTION = Sweep(
    Property(
        "axes",
        lambda given: spelled(_axes(given), ","),
        tuple(spelled(axes, ",") for axes in itertools.chain(*_SUBSETS)),
    ).mainly("0", "1", "3", "1,2", "0,1,2,3"),
    Property("axes_spelling", _spelling, ("plain", "negative", "repeated")),
    Property(
        "terms",
        lambda given: math.prod(given["x"].shape[axis] for axis in _axes(given)),
        (6, 49),
        (4096, 66150),
        more=(16, 64, 256, 300),
    ),
    # The last extent that is not reduced.
    replace(
        sizes("channels", _kept, *STEPS).only(3, 32),
        when=lambda axes, rank: len(numbers(axes)) < rank,
    ),
    replace(
        OTHER_EXTENTS, when=lambda axes, rank, terms: len(numbers(axes)) + 1 < rank and terms < LONG
    ),
    Property(
        "keep_dims", lambda given: "true" if given["keep_dims"] > 0 else "false", ("false", "true")
    ),
    LARGE_VALUES,
    lambda axes, rank: numbers(axes)[-1] < rank,
    lambda terms, channels: terms * (channels or 1) < 200_000,
)
# A relaxed sum may overflow, as the HAL gives it only the range of float16.
MEAN = REDUCTION.plus(
    REDUCTION.properties["terms"].mainly(6, 49),
    REDUCTION.properties["channels"].mainly(3, 32),
    lambda type, terms: type != "relaxed" or terms < 1000,
    depth=Depth.TYPED_PAIRS,
)
# In float16, no bound on so many roundings would leave any of the signal.
SUM = REDUCTION.plus(lambda type, terms: not is_half(type) or terms < 5000)
PRODUCT = REDUCTION.plus(magnitudes(), lambda type, terms: not is_half(type) or terms < 1000)


def _sums_fairly(type: str, length: int) -> bool:
    return not is_half(type) or length < 5000


def _with_optional_axis(*ranks: int) -> Sweep:
    """Declares an operation that before HAL 1.2 takes only `ranks`, and only their last axis."""
    return ALONG_AXIS.plus(
        Property("rank", lambda given: given["x"].rank, (1, 2, 3, 4)).plain(ranks, Version.V1_2),
        AXIS_UP_TO_RANK_4.plain("last", Version.V1_2),
        AXIS_SIGN.plain("negative", Version.V1_2),
    )


# Tiny values give all classes like shares, whatever else a device gets wrong.
_LOGITS = (*ROWS_OF_ANY_VALUES, replace(magnitudes("large", "equal"), more=("tiny",), once=True))
_BETA = scalar_values("beta", 1, 0.25, 3)
SOFTMAX = _with_optional_axis(2, 4).plus(
    replace(LENGTH, common=STEPS).mainly(3, 16, 129),
    _BETA,
    *_LOGITS,
    _sums_fairly,
    depth=Depth.TYPED_PAIRS,
)
LOG_SOFTMAX = ALONG_AXIS.plus(_BETA, *_LOGITS, _sums_fairly)
L2_NORM = _with_optional_axis(4).plus(*ROWS_OF_ANY_VALUES, _sums_fairly)
LOCAL_NORM = _with_optional_axis(4).plus(
    scalar_values("radius", 0, 1, 2, 5, 200).mainly(0, 2, 5),
    scalar_values("bias", 1, 2.5),
    scalar_values("alpha", 1, 0.125),
    scalar_values("beta", 0.5, 0.75, 1),
    magnitudes(),
    lambda radius, length: radius * length < 400_000,
)
POSITION = ALONG_AXIS.plus(*ROWS_OF_ANY_VALUES)
TOP_K = Sweep(
    replace(LENGTH.only(3, 32), read=lambda given: given["x"].shape[-1]),
    replace(scalar_values("k", 1, 3, 16, extreme=(70,)), more=(2, 5)),
    OUTER_EXTENTS,
    magnitudes("large", "equal"),
    lambda k, length: k <= length,
    lambda values, rank: values != "equal" or rank > 1,
)


def _presence(name: str, operand: str) -> Property:
    return Property(
        name,
        lambda given: "absent" if given[operand] is None else "present",
        ("absent", "present"),
    )


def _activations(*names: str) -> Property:
    return Property(
        "activation", lambda given: RecurrentActivation(given["activation"]).name, names
    )


def _layer(bias: str) -> Sweep:
    return Sweep(
        sizes("input_size", lambda given: given["x"].shape[-1], *STEPS, extreme=(515,)).only(
            3, 16, 67
        ),
        sizes("units", lambda given: given[bias].size, *STEPS[1:], extreme=(260,)).only(3, 8, 33),
        Property("batch", lambda given: given["x"].shape[0], (1, 2, 5), more=(3, 8, 17)),
        # On the other codes, the HAL's text and Android's executor disagree.
        _activations("NONE", "RELU", "RELU6"),
    )


def _sequence(layer: Sweep, state_out: str) -> Sweep:
    def extent(is_batch: bool) -> Property:
        def read(given: Operands) -> Value:
            return int(given["x"].shape[bool(given["time_major"]) == is_batch])

        if is_batch:
            return Property("batch", read, (1, 2, 5), more=(3, 8, 17))
        return Property("steps", read, (1, 2, 5), more=(33,), once=True)

    return layer.plus(
        extent(True),
        extent(False),
        Property(
            "time_major",
            lambda given: "true" if given["time_major"] else "false",
            ("false", "true"),
        ),
        _presence("state_outputs", state_out).plain("absent", Version.V1_3),
    )


def _lstm(way: str = "") -> Sweep:
    return _layer(f"{way}output_gate_bias").plus(
        _activations("TANH", "SIGMOID", "RELU6"),
        _presence("input_gate", f"{way}input_gate_bias"),
        _presence("peepholes", f"{way}cell_to_output_weights"),
        _presence("projection", f"{way}projection_weights"),
        replace(
            _presence("projection_bias", f"{way}projection_bias"),
            when=lambda projection: projection == "present",
        ),
        _presence("layer_norm", f"{way}cell_layer_norm_weights").plain("absent", Version.V1_2),
        scalar_values("cell_clip", 0, 0.75),
        scalar_values("proj_clip", 0, 0.5),
        # Over few units, the deviation that it divides by can be near zero.
        lambda layer_norm, units: layer_norm == "absent" or units >= 8,
    )


RNN = _layer("bias")
RNN_SEQUENCE = _sequence(RNN, "hidden_state_out")
RNN_BOTH_WAYS = _sequence(_layer("fw_bias"), "fw_hidden_state_out")
LSTM = _lstm()
LSTM_SEQUENCE = _sequence(LSTM, "cell_state_out")
LSTM_BOTH_WAYS = _sequence(_lstm("fw_"), "fw_cell_state_out")
SVDF = RNN.plus(
    replace(RNN.properties["units"], read=lambda given: given["output"].shape[1]),
    Property("filters_per_unit", lambda given: given["rank"], (1, 2, 3), more=(4, 5)),
    Property("memory", lambda given: given["weights_time"].shape[1], (2, 4, 9), more=(1, 16, 33)),
)
