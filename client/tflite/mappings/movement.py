"""Operations that move elements without changing them, or make them from shapes."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from nnhal.client.builder import Value
from nnhal.client.delegate.fallback import Cause, require
from nnhal.client.tflite.mappings.elementwise import direct, is_int32, require_same_quantization
from nnhal.client.tflite.mappings.high_rank import by_axis, transposed
from nnhal.client.tflite.mappings.source_op import Mapper, SourceOp
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType

_LSH_TYPES = {1: "sparse", 2: "dense"}


def _axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, Cause.OPTION, f"its axis is {axis}, but the rank is {rank}")
    return axis % rank


def _take(s: SourceOp, x: Value, shape: Shape, spans: Sequence[slice | int]) -> Value:
    """Builds the STRIDED_SLICE for numpy's `x[spans]`, where x has `shape`."""
    if not s.flat:
        return _strided(s, x, shape, spans)

    def take(view: Value, axis: int) -> Value:
        span = spans[axis]
        kept = slice(span, span + 1 or None) if isinstance(span, int) else span
        return _strided(s, view, cast(Shape, view.shape), [slice(None), kept])

    whole = [range(extent) for extent in shape]
    cut = [axis for axis, span in enumerate(spans) if whole[axis][span] != whole[axis]]
    return by_axis(s, shape, take, cut)


def _strided(s: SourceOp, x: Value, shape: Shape, spans: Sequence[slice | int]) -> Value:
    begin, end, strides, open_ends, dropped = [], [], [], 0, 0
    for axis, extent in enumerate(shape):
        span = spans[axis] if axis < len(spans) else slice(None)
        if isinstance(span, int):
            dropped |= 1 << axis
            span = slice(span, span + 1 or None)
        start, stop, step = span.indices(extent)
        open_ends |= (stop < 0) << axis  # -1 would mean the last element, not before the first.
        begin.append(start)
        end.append(stop)
        strides.append(step)
    return s.hal.strided_slice(x, begin, end, strides, end_mask=open_ends, shrink_axis_mask=dropped)


def _prefers(s: SourceOp, operation: OperationType, rank: int) -> bool:
    """Returns whether the version has `operation`, or older ones lack this type or rank anyway."""
    return s.version >= operation.since or is_int32(s) or rank > 4


def reshape(s: SourceOp) -> Value:
    if s.has(1):
        s.constant(1, "shape")
    return s.hal.reshape(s.value(0), s.carried(s.outputs[0]), out=s.out())


def squeeze(s: SourceOp) -> Value:
    if is_int32(s) or s.flat:  # The HAL's SQUEEZE takes neither.
        return reshape(s)
    listed = s.option("squeezeDims")
    axes = [int(axis) for axis in listed] if np.ndim(listed) else []
    axes = axes or [axis for axis, extent in enumerate(s.shape(0)) if extent == 1]
    return s.hal.squeeze(s.value(0), axes=axes or None, out=s.out())


def expand_dims(s: SourceOp) -> Value:
    if s.flat:
        return reshape(s)
    (axis,) = s.integers(1, "axis")
    return s.shaped(s.hal.expand_dims(s.value(0), axis, out=s.out()))


def transpose(s: SourceOp) -> Value:
    order = [_axis(axis, len(s.shape(0))) for axis in s.integers(1, "permutation")]
    return transposed(s, order) if s.flat else s.hal.transpose(s.value(0), perm=order, out=s.out())


def concatenation(s: SourceOp) -> Value:
    s.activation(last=0)
    axis = _axis(s.option("axis"), len(s.shape(0)) or 1)
    parts = [s.value(position) for position in range(s.count) if s.tensor(position).size]
    return s.hal.concatenation(parts, axis, out=s.out())


def pack(s: SourceOp) -> Value:
    require_same_quantization(s, *range(s.count))
    shape = s.shape(0)
    axis = _axis(s.option("axis"), len(shape) + 1)
    if _prefers(s, OperationType.PACK, len(shape) + 1):
        return s.shaped(s.hal.pack(axis, s.values(), out=s.out()))
    parts = [s.value(at, (*shape[:axis], 1, *shape[axis:])) for at in range(s.count)]
    return s.hal.concatenation(parts, axis, out=s.out())


def unpack(s: SourceOp) -> list[Value]:
    before = [slice(None)] * _axis(s.option("axis"), len(s.shape(0)))
    return [_take(s, s.value(0), s.shape(0), [*before, at]) for at in range(len(s.outputs))]


def split(s: SourceOp) -> Sequence[Value]:
    (axis,) = s.integers(0, "axis")
    return s.hal.split(s.value(1), axis, len(s.outputs))


def split_v(s: SourceOp) -> list[Value]:
    s.constant(1, "sizes")
    (axis,) = s.integers(2, "axis")
    begin, parts = [0] * len(s.shape(0)), []
    for output in s.outputs:
        size = output.shape or ()
        parts.append(s.hal.slice(s.value(0), begin, size))
        begin[axis] += size[axis]
    return parts


def slice_(s: SourceOp) -> Value:
    size = s.integers(2, "size")
    if s.flat:
        parts = zip(s.integers(1, "begin"), s.outputs[0].shape or (), strict=True)
        return _take(s, s.value(0), s.shape(0), [slice(at, at + count) for at, count in parts])
    # Where the part starts may be left to the run, unless its size follows from that.
    begin = s.integers(1, "begin") if -1 in size or s.tensor(1).is_constant else s.value(1)
    return s.hal.slice(s.value(0), begin, size, out=s.sized_outs())


def strided_slice(s: SourceOp) -> Value:
    require(not s.option("offset"), Cause.OPTION, "the HAL has no offset option")
    shape = s.shape(0)
    entries = list(zip(*map(s.integers, (1, 2, 3), ("begin", "end", "strides")), strict=True))

    def marked(mask: str, entry: int) -> bool:
        return bool(s.option(f"{mask}Mask") >> entry & 1)

    special = sum(marked("ellipsis", at) or marked("newAxis", at) for at in range(len(entries)))
    spans: list[slice | int] = []
    for at, (begin, end, stride) in enumerate(entries):
        require(stride, Cause.OPTION, "a stride is 0")
        if marked("ellipsis", at):
            spans += [slice(None)] * (len(shape) - len(entries) + special)
        elif marked("newAxis", at):
            continue
        elif marked("shrinkAxis", at):
            require(stride > 0, Cause.OPTION, "it drops an axis whose stride is negative")
            spans.append(0 if marked("begin", at) else begin)
        else:
            first = None if marked("begin", at) else begin
            spans.append(slice(first, None if marked("end", at) else end, stride))
    return s.shaped(_take(s, s.value(0), shape, spans))


def reverse_v2(s: SourceOp) -> Value:
    shape = s.shape(0)
    axes = {_axis(axis, len(shape)) for axis in s.integers(1, "axes")}
    if axes and _prefers(s, OperationType.REVERSE, len(shape)):
        x = s.value(0)
        for axis in sorted(axes):
            x = s.hal.reverse(x, [axis])
        return x
    spans = [slice(None, None, -1 if axis in axes else 1) for axis in range(len(shape))]
    return _take(s, s.value(0), shape, spans)


def _require_defined_border(s: SourceOp, paddings: Array) -> None:
    is_defined = s.version >= Version.V1_2 or s.tensor(0).dtype.kind == "f" or not paddings.any()
    require(is_defined, Cause.VERSION, "a defined border around a quantized tensor needs HAL 1.2")


def pad(s: SourceOp) -> Value:
    paddings = s.constant(1, "paddings")
    if not s.has(2):
        _require_defined_border(s, paddings)
        return s.hal.pad(s.value(0), paddings, out=s.out())
    filling = s.in_type_of(0, s.constant(2, "the padding value")).item()
    return s.hal.pad_v2(s.value(0), paddings, filling, out=s.out())


def mirror_pad(s: SourceOp) -> Value:
    paddings = s.constant(1, "paddings")
    return s.hal.mirror_pad(s.value(0), paddings, int(s.option("mode")), out=s.out())


def broadcast_to(s: SourceOp) -> Value:
    wanted = s.integers(1, "shape")
    shape = (1,) * (len(wanted) - len(s.shape(0))) + s.shape(0)
    multiples = [new // old for new, old in zip(wanted, shape, strict=True)]
    if s.flat:
        axes = [axis for axis, count in enumerate(multiples) if count > 1]
        return by_axis(s, shape, lambda x, axis: s.hal.tile(x, [1, multiples[axis], 1]), axes)
    return s.hal.tile(s.value(0, shape), multiples, out=s.out())


def between_space_and_depth(s: SourceOp) -> Value:
    return direct(s, block_size=s.option("blockSize"))


def space_to_batch_nd(s: SourceOp) -> Value:
    block, paddings = s.integers(1, "block shape"), s.constant(2, "paddings")
    _require_defined_border(s, paddings)
    return s.hal.space_to_batch_nd(s.value(0), block, paddings, out=s.out())


def batch_to_space_nd(s: SourceOp) -> Value:
    """The HAL has no crops, so a slice follows."""
    whole = s.hal.batch_to_space_nd(s.value(0), s.integers(1, "block shape"), out=s.out())
    crops = s.constant(2, "crops")
    if not crops.any():
        return whole
    spans = [slice(None), *(slice(before, -after or None) for before, after in crops.tolist())]
    return _take(s, whole, tuple(extent or 0 for extent in whole.shape or ()), spans)


def gather(s: SourceOp) -> Value:
    require(not s.option("batchDims"), Cause.OPTION, "the HAL's GATHER has no batch_dims")
    axis = _axis(s.option("axis"), len(s.shape(0)))
    return s.shaped(s.hal.gather(s.value(0), axis=axis, indices=s.value(1), out=s.out()))


def embedding_lookup(s: SourceOp) -> Value:
    table, output = s.tensor(1).dtype, s.outputs[0].dtype
    fault = f"hybrid weights: input 1 is {table}, but the output is {output}"
    require(table == output, Cause.TYPE, fault)
    return direct(s)


def hashtable_lookup(s: SourceOp) -> Sequence[Value]:
    s.require_unshifted(s.tensor(2))
    return s.hal.hashtable_lookup(s.value(0), s.value(1), s.value(2), out=[s.out(0), s.out(1)])


def lsh_projection(s: SourceOp) -> Value:
    require(s.option("type") in _LSH_TYPES, Cause.OPTION, "its type is neither sparse nor dense")
    x, kind = s.tensor(1), _LSH_TYPES[s.option("type")]
    s.require_unshifted(x)
    require(x.dtype != np.int64, Cause.TYPE, "input 1 is INT64, for which the HAL has no type")
    require(kind == "dense" or not s.has(2), Cause.OPTION, "the HAL's sparse form has no weights")
    ones = np.ones(s.shape(1)[:1], np.float32) if kind == "dense" else None
    return s.build(
        s.name,
        s.value(0),
        s.value(1),
        weights=s.value(2) if s.has(2) else ones,
        projection_type=kind,
        out=s.sized_outs(),
    )


def fill(s: SourceOp) -> Value:
    """The HAL's FILL takes a scalar, which a request can give but no operation on tensors can."""
    shape = s.integers(0, "shape") or [1]
    if (scalar := s.scalar(1)) is not None:
        return s.hal.fill(shape, scalar, out=s.sized_outs())
    x = s.value(1)
    for _ in shape[1:]:  # Before aidl2, RESHAPE takes no int32.
        x = s.hal.expand_dims(x, 0)
    return s.hal.tile(x, shape, out=s.out())


def rank(s: SourceOp) -> Value:
    """It is folded unless the shape depends on values. FILL makes a tensor of the HAL's scalar."""
    require(s.shape(0), Cause.RANK, "input 0 has rank 0, and the HAL's tensors have an axis")
    return s.hal.fill([1], s.hal.rank(s.value(0)), out=s.sized_outs())


MAPPINGS: dict[str, Mapper] = {
    **dict.fromkeys(("DEPTH_TO_SPACE", "SPACE_TO_DEPTH"), between_space_and_depth),
    **dict.fromkeys(("PAD", "PADV2"), pad),
    "BATCH_TO_SPACE_ND": batch_to_space_nd,
    "BROADCAST_TO": broadcast_to,
    "CONCATENATION": concatenation,
    "EMBEDDING_LOOKUP": embedding_lookup,
    "EXPAND_DIMS": expand_dims,
    "FILL": fill,
    "GATHER": gather,
    "HASHTABLE_LOOKUP": hashtable_lookup,
    "LSH_PROJECTION": lsh_projection,
    "MIRROR_PAD": mirror_pad,
    "PACK": pack,
    "RANK": rank,
    "RESHAPE": reshape,
    "REVERSE_V2": reverse_v2,
    "SLICE": slice_,
    "SPACE_TO_BATCH_ND": space_to_batch_nd,
    "SPLIT": split,
    "SPLIT_V": split_v,
    "SQUEEZE": squeeze,
    "STRIDED_SLICE": strided_slice,
    "TILE": lambda s: s.hal.tile(s.value(0), s.integers(1, "multiples"), out=s.out()),
    "TRANSPOSE": transpose,
    "UNPACK": unpack,
}
