"""Runs a model on a machine. What only moves or compares values is left to the reference."""

import numpy as np

from nnhal.common.operations.activation import ACTIVATION, activation_bounds
from nnhal.common.operations.definitions.resize import source_coordinates
from nnhal.common.runtime import GraphRunner, OperationCompiler
from nnhal.common.runtime.executor import BoundKernel
from nnhal.common.validation.models import validate_model
from tests.client.cases.machines import layers


class Operands:
    """An operation's arguments as a machine has loaded them. Images are NHWC."""

    def __init__(self, machine, node, tensors):
        self.machine, self.node = machine, node
        names = [param.name for param, _ in node.bound()] + [*node.variant.inputs.absent]
        self.arguments = {name: node.argument(name, tensors) for name in names}
        self.is_quantized = self.tensor("x").is_quantized

    def tensor(self, name):
        return self.arguments[name]

    def scale(self, name):
        return self.tensor(name).scale

    def steps(self, name):
        """Returns floats as the machine holds them, and integers less their zeroPoint."""
        tensor = self.tensor(name)
        values = tensor.data.astype("f8") - tensor.zero_point
        if name == "x" and self.arguments.get("nchw"):
            values = values.transpose(0, 2, 3, 1)
        return self.machine.round(values) if tensor.dtype.kind == "f" else values

    def __getitem__(self, name):
        """Returns a tensor's real values, or a scalar."""
        given = self.arguments.get(name)
        if not hasattr(given, "data"):
            return self.machine.round(given) if isinstance(given, float) else given
        scale = np.float32(given.scale) if given.is_quantized else 1
        return self.machine.round(self.steps(name) * scale)

    def rescaled(self, steps):
        return steps * self.scale("output")

    def stored(self, values, output):
        if self.arguments.get("nchw"):
            values = values.transpose(0, 3, 1, 2)
        if ACTIVATION in self.node.input_params:
            values = values.clip(*activation_bounds(self["activation"]))
        if output.is_quantized:
            limits = np.iinfo(output.dtype)
            values = (np.rint(values / output.scale) + output.zero_point).clip(
                limits.min, limits.max
            )
        return values.astype(output.dtype).reshape(output.shape)


def _sum(sign):
    def add(m, op):
        if not op.is_quantized:
            return m.round(op["x"] + sign * op["y"])
        x, y = (m.scaled(op.steps(n), op.scale(n) / op.scale("output"), 8) for n in "xy")
        return op.rescaled(m.scaled(x + sign * y, 1.0))

    return add


def _product(m, op, name="y"):
    if not op.is_quantized:
        return m.round(op["x"] * op[name])
    factor = op.scale("x") * op.scale(name) / op.scale("output")
    return op.rescaled(m.scaled(op.steps("x") * op.steps(name), factor))


def _terms(op):
    x = op.steps("x")
    axes = sorted({axis % x.ndim for axis in op.tensor("axes").data.ravel().tolist()})
    return np.moveaxis(x, axes, range(len(axes))).reshape(-1, op.tensor("output").size)


def _reduce_product(m, op):
    factors = _terms(op)
    while len(factors) > 1:
        factors = np.concatenate([factors, np.ones((len(factors) % 2, factors.shape[1]))])
        factors = m.round(factors[::2] * factors[1::2])
    return factors


def _along_axis(function):
    def moved(m, op):
        return np.moveaxis(function(m, op, np.moveaxis(op["x"], op["axis"], 0)), 0, op["axis"])

    return moved


def _exponents(m, op, x):
    if m.fuses:
        return m.multiply_add(x, op["beta"], -m.round(x.max(0) * op["beta"]))
    return m.round(m.round(x - x.max(0)) * op["beta"])


def _softmax(m, op, x):
    powers = m.exp(_exponents(m, op, x))
    return m.divide(powers, m.total(powers))


def _log_softmax(m, op, x):
    exponents = _exponents(m, op, x)
    return m.round(exponents - m.log(m.total(m.exp(exponents))))


def _l2_norm(m, op, x):
    m = m.narrowed(m.dtype == "f2" and np.square(x).sum(0).max() < 6e4)
    return m.round(x * m.rsqrt(np.maximum(m.total(m.round(x * x)), 1e-12)))


def _local_norm(m, op, x):
    radius = min(op["radius"], len(x))
    wide = np.pad(x, [(radius, radius)] + [(0, 0)] * (x.ndim - 1))
    sums = m.dot([(wide[at : at + len(x)],) * 2 for at in range(2 * radius + 1)])
    return m.round(x * m.power(m.multiply_add(sums, op["alpha"], op["bias"]), -op["beta"]))


def _instance_norm(m, op):
    x = op["x"]
    terms = np.moveaxis(x.reshape(len(x), -1, 1, 1, x.shape[3]), 1, 0)
    mean = m.mean(terms, len(terms))
    if m.fuses:
        squares = m.mean(m.round(terms * terms), len(terms))
        variance = np.maximum(m.multiply_add(-mean, mean, squares), 0)
    else:
        variance = m.mean(m.round(m.round(terms - mean) ** 2), len(terms))
    factor = m.round(op["gamma"] * m.rsqrt(m.round(variance + op["epsilon"])))
    return m.multiply_add(x, factor, m.multiply_add(-mean, factor, op["beta"]))


def _bilinear(m, op):
    image, shape = op.steps("x"), op.tensor("output").shape
    for axis, extent in zip((1, 2), shape[2:] if op["nchw"] else shape[1:3], strict=True):
        size, centres = image.shape[axis], op["half_pixel_centers"]
        at = source_coordinates(size, extent, op["align_corners"], centres) - centres / 2
        at = at.astype("f8").clip(0, size - 1)
        share = (at % 1).reshape(-1, *(1,) * (3 - axis))
        low, high = (image.take(cell(at).astype(int), axis) for cell in (np.floor, np.ceil))
        share = np.rint(share * 2048) / 2048 if op.is_quantized else m.round(share)
        image = m.multiply_add(m.round(high - low), share, low)
    return op.rescaled(np.floor(image + 0.5 * (not m.truncates))) if op.is_quantized else image


def _activated(m, code, x):
    return (
        m.tanh(x) if code == 4 else m.logistic(x) if code == 6 else x.clip(*activation_bounds(code))
    )


def _dense(m, start, *pairs):
    rows, weights = (np.concatenate(each, 1) for each in zip(*pairs, strict=True))
    return layers.products(m, rows, weights.T, 0.0 if start is None else start)


def _rnn_step(m, op, x, state):
    sums = _dense(m, op["bias"], (x, op["weights"]), (state[0], op["recurrent_weights"]))
    return [_activated(m, op["activation"], sums)]


def _lstm_step(m, op, x, state):
    output, cell = state

    def gate(name, peeped):
        bias, norm = op[f"{name}_gate_bias"], op[f"{name}_layer_norm_weights"]
        sources = (x, op[f"input_to_{name}_weights"]), (output, op[f"recurrent_to_{name}_weights"])
        sums = _dense(m, bias if norm is None else None, *sources)
        if (peephole := op[f"cell_to_{name}_weights"]) is not None:
            sums = m.multiply_add(peephole, peeped, sums)
        if norm is None:
            return sums
        centred = m.round(sums.T - m.mean(sums.T, sums.shape[1]))
        factor = m.rsqrt(m.mean(m.round(centred**2), len(centred)) + 1e-8)
        return m.multiply_add(m.round(centred * factor).T, norm, bias)

    def clipped(values, name):
        return values.clip(-op[name], op[name]) if op[name] else values

    kept = m.logistic(gate("forget", cell))
    is_coupled = op["input_to_input_weights"] is None
    added = m.round(1 - kept) if is_coupled else m.logistic(gate("input", cell))
    news = m.round(added * _activated(m, op["activation"], gate("cell", None)))
    cell = clipped(m.multiply_add(kept, cell, news), "cell_clip")
    output = m.round(m.logistic(gate("output", cell)) * _activated(m, op["activation"], cell))
    if (projection := op["projection_weights"]) is not None:
        output = clipped(_dense(m, op["projection_bias"], (output, projection)), "proj_clip")
    return [output, cell]


def _recurrent(step, *states):
    def run(m, op):
        state, outputs, x = [op[name] for name in states], [], op["x"]
        if x.ndim == 2:
            state = step(m, op, x, state)
            scratch = [np.zeros(op.tensor("scratch").shape)] * (len(state) - 1) if state[1:] else []
            return [*scratch, *state, state[0]]
        time = 0 if op["time_major"] else 1
        for each in np.moveaxis(x, time, 0):
            state = step(m, op, each, state)
            outputs.append(state[0])
        return [np.stack(outputs, time), *state]

    return run


def _hard_swish(m, op):
    return m.round(op["x"] * m.multiply_add(op["x"], m.round(1 / 6), 0.5).clip(0, 1))


def _elu(m, op):
    x = op["x"]
    return np.where(x > 0, x, m.multiply_add(m.exp(np.minimum(x, 0)), op["alpha"], -op["alpha"]))


def _unary(name):
    return lambda m, op: getattr(m, name)(op["x"])


OPERATIONS = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "GROUPED_CONV_2D"), layers.convolution),
    **{n.upper(): _unary(n) for n in ("exp", "log", "sqrt", "rsqrt", "sin", "tanh", "logistic")},
    **dict.fromkeys(("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN"), _recurrent(_rnn_step, "hidden_state")),
    **dict.fromkeys(
        ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"),
        _recurrent(_lstm_step, "output_state", "cell_state"),
    ),
    "TRANSPOSE_CONV_2D": layers.transposed_convolution,
    "FULLY_CONNECTED": layers.fully_connected,
    "AVERAGE_POOL_2D": layers.average_pool,
    "L2_POOL_2D": layers.l2_pool,
    "ADD": _sum(1),
    "SUB": _sum(-1),
    "MUL": _product,
    "DIV": lambda m, op: m.divide(op["x"], op["y"]),
    "POW": lambda m, op: m.power(op["x"], op["y"]),
    "PRELU": lambda m, op: np.where(op["x"] < 0, _product(m, op, "alpha"), op["x"]),
    "ELU": _elu,
    "HARD_SWISH": _hard_swish,
    "QUANTIZE": lambda m, op: op.rescaled(m.round(op["x"] * m.round(1 / op.scale("output")))),
    "MEAN": lambda m, op: layers.averaged(m, op, terms := _terms(op), len(terms)),
    "REDUCE_SUM": lambda m, op: m.total(m.terms(_terms(op), 0)),
    "REDUCE_PROD": _reduce_product,
    "SOFTMAX": _along_axis(_softmax),
    "LOG_SOFTMAX": _along_axis(_log_softmax),
    "L2_NORMALIZATION": _along_axis(_l2_norm),
    "LOCAL_RESPONSE_NORMALIZATION": _along_axis(_local_norm),
    "INSTANCE_NORMALIZATION": _instance_norm,
    "RESIZE_BILINEAR": _bilinear,
}


class _Compiler(OperationCompiler):
    def __init__(self, machine, relaxed):
        self._machine, self._relaxed = machine, relaxed

    def compile(self, node, tensors):
        kind = node.inputs[0].dtype
        if node.op.name not in OPERATIONS or kind == np.int32:
            return BoundKernel(node, node.op.kernel, node.op.pack).run
        machine = self._machine.narrowed(kind == "f2" or (kind == "f4" and self._relaxed))

        def kernel(tensors, buffers):
            op = Operands(machine, node, tensors)
            with np.errstate(all="ignore"):
                results = OPERATIONS[node.op.name](machine, op)
                results = results if isinstance(results, list) else [results]
                outputs = [tensors[index] for index in node.operation.outputs]
                return [op.stored(*pair) for pair in zip(results, outputs, strict=False)]

        return kernel


def run_on(machine, case):
    """Returns the outputs of a case's model."""
    model = validate_model(case.model)
    return GraphRunner(model, _Compiler(machine, model.relaxed)).run(case.inputs)
