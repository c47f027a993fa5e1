"""Operations that combine, rank or normalize the elements along an axis."""

import numpy as np

from nnhal.client.builder import Value
from nnhal.client.tflite.mappings.elementwise import direct, on_real_values
from nnhal.client.tflite.mappings.source_op import Mapper, SourceOp


def mean(s: SourceOp) -> Value:
    axes, keep = s.integers(1, "axes"), int(s.option("keepDims"))
    if s.rescales(0):  # The HAL's MEAN keeps the input's quantization.
        return s.stored(s.hal.mean(s.real(0), axes, keep_dims=keep))
    return s.hal.mean(s.value(0), axes, keep_dims=keep, out=s.out())


def sum_(s: SourceOp) -> Value:
    keep = bool(s.option("keepDims"))
    return s.stored(s.hal.reduce_sum(s.real(0), s.integers(1, "axes"), keep_dims=keep))


def reduce(s: SourceOp) -> Value:
    axes, keep = s.integers(1, "axes"), bool(s.option("keepDims"))
    return s.build(s.name, s.value(0), axes, keep_dims=keep, out=s.out())


def arg_max_or_min(s: SourceOp) -> Value:
    (axis,) = s.integers(1, "axis")
    return s.build(s.name.replace("_", ""), s.value(0), axis=axis)


def topk_v2(s: SourceOp) -> tuple[Value, Value]:
    """Of equal values, LiteRT lists the first one first and the HAL the last, so x is flipped."""
    (k,), shape = s.integers(1, "k"), s.shape(0)
    backwards = np.arange(shape[-1], dtype=np.int32)[::-1]
    flipped = s.hal.gather(s.value(0), axis=len(shape) - 1, indices=backwards)
    values, places = s.hal.topk_v2(flipped, k)
    return values, s.hal.gather(backwards, indices=places)


def l2_normalization(s: SourceOp) -> Value:
    s.activation(last=0)
    return direct(s)


def local_response_normalization(s: SourceOp) -> Value:
    return direct(s, **{name: s.option(name) for name in ("radius", "bias", "alpha", "beta")})


_REDUCTIONS = ("REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")
MAPPINGS: dict[str, Mapper] = {
    **dict.fromkeys(("ARG_MAX", "ARG_MIN"), arg_max_or_min),
    **dict.fromkeys(_REDUCTIONS, reduce),
    "L2_NORMALIZATION": l2_normalization,
    "LOCAL_RESPONSE_NORMALIZATION": local_response_normalization,
    "LOG_SOFTMAX": on_real_values,
    "MEAN": mean,
    "SOFTMAX": lambda s: direct(s, beta=float(s.option("beta"))),
    "SUM": sum_,
    "TOPK_V2": topk_v2,
}
