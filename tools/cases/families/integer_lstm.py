"""QUANTIZED_LSTM, by the float formula of LSTM.

Its cell states are coarse enough that rounding inside the cell stays within a step. The built-in
cases keep clear of where Android's executor departs from the specification: peepholes, a bias
without layer normalization, a hidden zero point, and the projection's clip.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nnhal.client.cases import Case
from tools.cases.families._formulas import TANH
from tools.cases.families._one_operation import start
from tools.cases.families._recurrent import Omitted, present
from tools.cases.families.lstm import BATCH, GATES, INPUT_SIZE, Cell, step
from tools.cases.graph import INT32, Kind, quant8_signed

X, STEP = quant8_signed(0.009, 13), 1 / 128


def kinds_of(words: set[str], cell_bits: int) -> dict[str, Kind]:
    """Returns each operand's kind. Gates differ in scale, which exposes a mix-up."""
    kinds = {
        "x": X,
        "output_state": quant8_signed(0.03, -21) if "projection" in words else hidden_kind(words),
        "cell_state": Kind("quant16_symm", 2.0**-cell_bits),
        "projection": Kind("quant8_symm", 0.008),
        "projection_bias": Kind("int32", 0.008 * STEP),
    }
    for gate, factor in zip(GATES, (1.0, 1.4, 1.2, 1.7), strict=True):
        weights, norm = 0.008 * factor, 0.00004 * factor
        kinds[f"input_to_{gate}"] = Kind("quant8_symm", weights)
        kinds[f"recurrent_to_{gate}"] = Kind("quant8_symm", 0.014 / factor)
        kinds[f"cell_to_{gate}"] = Kind("quant16_symm", 0.00006 / factor)
        kinds[f"{gate}_norm"] = Kind("quant16_symm", norm)
        kinds[f"{gate}_bias"] = Kind("int32", norm / 1024 if "norm" in words else X.scale * weights)
    return kinds


def hidden_kind(words: set[str]) -> Kind:
    return quant8_signed(STEP, 9 if "offset" in words else 0)


def build(what: str, cell_bits: int = 10, units: int = 8, **changes: Any) -> Case:
    """Returns the case that the words of `what` describe. The formula ignores `changes`."""
    graph, words = start("QUANTIZED_LSTM", "quant8_signed", what), set(what.split("_"))
    kinds, hidden, fed = kinds_of(words, cell_bits), hidden_kind(words), "fed" in words
    cell = Cell(lambda *shape, bound=1: graph.random(*shape, low=-bound, high=bound), words, units)
    tensors = {"x": graph.random(BATCH, INPUT_SIZE, low=-1, high=1)}
    tensors |= cell.weights | cell.state | cell.norm
    if "unbiased" in words:
        tensors |= {f"{g}_bias": np.zeros(units) for g in GATES if present(tensors[f"{g}_bias"])}

    inputs, given = [], {}
    for name, values in tensors.items():
        kind = kinds[name]
        declared = INT32 if kind.name == "int32" else kind  # As in Android's cases, no scale.
        if isinstance(values, Omitted):
            inputs.append(graph.omitted(declared, values.rank, by_request=fed))
            given[name] = values
        else:
            add = graph.input if fed or name == "x" or name.endswith("state") else graph.constant
            inputs.append(add(declared, declared.load(kind.store(values))))
            given[name] = kind.load(inputs[-1].stored)
    scalars = {"cell_clip": 0.625 * ("clipped" in words), "proj_clip": 0.5 * ("bounded" in words)}
    result = step(given | scalars | {"activation": TANH, "projection": None})
    output = hidden.load(hidden.store(result["output"]))
    if "projection" in words:
        output = output @ given["projection"].T + (
            given["projection_bias"] if "bias" in words else 0
        )
        output = output.clip(-0.5, 0.5) if "bounded" in words else output

    for gate, scale in zip(GATES, (0.0003, 0.0005, 0.0004, 0.0007), strict=True):
        scalars[f"{gate}_intermediate_scale"] = scale if "norm" in words else 2.0**-12
    scalars |= {"hidden_zero_point": hidden.zero_point, "hidden_scale": hidden.scale}
    outputs = [
        graph.output(kinds["output_state"], output),
        graph.output(kinds["cell_state"], result["cell_state"]),
        graph.output(kinds["output_state"], output),
    ]
    graph.operation("QUANTIZED_LSTM", [*inputs, *(scalars | changes).values()], outputs)
    return graph.case()


def cases() -> Iterator[Case]:
    yield build("norm")
    yield build("norm_cifg_fed", cell_bits=9, units=7)
    yield build("norm_projection_bias_clipped")
    yield build("norm_cifg_projection_bias_fed", units=11)
    yield build("unbiased", cell_bits=11)
