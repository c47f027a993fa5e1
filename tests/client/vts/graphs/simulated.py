"""Devices that compute differently from the reference, rightly or wrongly."""

import functools
from dataclasses import replace

import numpy as np

from nnhal.client.cases.compare import mismatch
from nnhal.client.vts.graphs import random_case, random_names
from nnhal.common.model.enums import Version
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import F32
from nnhal.common.validation.inference import infer_outputs
from nnhal.common.validation.models import validate_model

NAMES = [name for version in Version for name in random_names(version, exhaustive=False)]
# These are defined on stored values, so there is no other way to compute them.
_ON_STORED_VALUES = ("CAST", "HASHTABLE_LOOKUP", "LSH_PROJECTION", "PAD_V2", "QUANTIZED_LSTM")

case_of = functools.cache(random_case)


@np.errstate(all="ignore")
def kernel(node, tensors):
    """Returns the kernel's result, before the executor has checked or rounded it."""
    arguments = {name: node.argument(name, tensors) for name in node.wanted_by(node.op.kernel)}
    if node.op.pack:
        arguments["packed"] = node.call(node.op.pack, tensors)
    results = node.op.kernel(**arguments)
    return results if isinstance(results, list) else [results]


def simulate(case, device):
    """Returns a case's outputs, with `device(node, tensors)` computing each operation."""
    valid = validate_model(case.model)
    tensors = list(valid.tensors)
    for index, values in zip(case.model.input_indexes, case.inputs, strict=True):
        tensors[index] = tensors[index].holding(values)
    for node in valid.nodes:
        outputs = infer_outputs(node, tensors)
        for output, values in zip(outputs, device(node, list(tensors)), strict=True):
            tensors[output.index] = output.holding(values.astype(output.dtype))
    return [tensors[index].data for index in case.model.output_indexes]


def verdict(case, device):
    return mismatch(case, simulate(case, device))


class _Double(Tensor):
    @property
    def real(self):
        return self.data

    @property
    def dtype(self):
        return np.dtype(np.float64)


def in_float64(node, tensors, rounding=np.rint):
    """Dequantizes, computes in double precision, and rounds once, with halves going to even."""
    if node.op.name in _ON_STORED_VALUES:
        return kernel(node, tensors)
    for param, index in node.bound():
        tensor = tensors[index]
        values = tensor.real.astype(np.float64) if tensor.has_data else None
        if param.name == "bias" and param.is_tensor and tensor.dtype.kind == "i":
            x, weights = node.inputs[:2]
            values *= x.scale * np.array(
                weights.channel_quant.scales if weights.channel_quant else weights.scale
            )
        elif not (param.is_tensor and (tensor.is_quantized or tensor.dtype.kind == "f")):
            continue
        operand = replace(tensor.operand, type=F32, scale=0.0, zero_point=0, channel_quant=None)
        tensors[index] = _Double(index, operand, tensor.known_shape, values)
    results = kernel(node, tensors)
    for position, output in enumerate(node.outputs):
        if output.is_quantized:
            limits = np.iinfo(output.dtype)
            steps = rounding(results[position] / output.scale) + output.zero_point
            results[position] = steps.clip(limits.min, limits.max)
    return results


def with_truncated_means(node, tensors):
    """Computes as Android's executor does, whose quantized MEAN rounds down."""
    return in_float64(node, tensors, np.floor if node.op.name == "MEAN" else np.rint)


def in_float16(node, tensors):
    """Holds every float in half precision, and also adds up REDUCE_SUM in it, as Android does."""

    def half(values):
        return values.astype(np.float16).astype(values.dtype)

    for index in node.operation.inputs:
        if tensors[index].has_data and tensors[index].dtype.kind == "f":
            tensors[index] = tensors[index].holding(half(tensors[index].data))
    if node.op.name == "REDUCE_SUM":
        x, shape = node.argument("x", tensors).data, node.outputs[0].shape
        axes = np.unique(node["axes"].data % x.ndim)
        terms = np.moveaxis(x, axes, range(len(axes))).reshape(-1, *shape)
        return [functools.reduce(np.add, terms.astype(np.float16))]
    results = in_float64(node, tensors)
    outputs = zip(node.outputs, results, strict=True)
    return [half(values) if output.dtype.kind == "f" else values for output, values in outputs]


def correct_devices(case):
    if case.model.relaxed or "float16" in case.name:
        return in_float64, in_float16
    return (in_float64, with_truncated_means) if "quant8" in case.name else (in_float64,)


def with_swapped_strides(node, tensors):
    """Fills the right shape with the wrong windows, as a device that writes into a buffer does."""
    indexes = {param.name: index for param, index in node.bound()}
    if "stride_width" not in indexes or node["stride_width"] == node["stride_height"]:
        return kernel(node, tensors)
    width, height = indexes["stride_width"], indexes["stride_height"]
    tensors[width], tensors[height] = tensors[height], tensors[width]
    (output,) = node.outputs
    return [np.resize(kernel(node, tensors)[0], output.shape)]


def with_first_channel_scale(node, tensors):
    for tensor in node.inputs:
        if quant := tensor.channel_quant:
            first = replace(quant, scales=quant.scales[:1] * len(quant.scales))
            operand = replace(tensor.operand, channel_quant=first)
            values = tensors[tensor.index].data
            tensors[tensor.index] = Tensor(tensor.index, operand, values.shape, values)
    return kernel(node, tensors)
