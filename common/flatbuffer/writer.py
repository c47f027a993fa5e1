"""Writing a .tflite file."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from nnhal.common.flatbuffer.names import IDENTIFIER, options_table, schema
from nnhal.common.support.extras import need

# The field that older readers know holds one byte.
_LAST_SHORT_CODE = 127
_FIRST_VERSIONS = {"BROADCAST_TO": 2}


class TfliteWriter:
    """Writes a small .tflite model, in the schema's own terms. It checks nothing.

    Tensors are named by the numbers that `tensor` and `constant` return.
    """

    def __init__(self) -> None:
        self._schema = schema()
        self._tensors: list[Any] = []
        self._operators: list[Any] = []
        self._codes: list[Any] = []
        self._buffers = [self._schema.BufferT()]  # Buffer 0 means "no data".
        self._called: list[Any] = []

    def tensor(
        self,
        shape: Sequence[int],
        dtype: npt.DTypeLike = np.float32,
        scale: float | Sequence[float] = (),
        zero_point: int = 0,
        axis: int = 0,
        **fields: Any,
    ) -> int:
        """Adds a tensor, with one scale or one for each slice along `axis`.

        `fields` are those of the schema's Tensor, such as `name` or `isVariable`.
        """
        table = self._schema.TensorT()
        table.name, table.shape = f"tensor{len(self._tensors)}", list(shape)
        table.type = getattr(self._schema.TensorType, np.dtype(dtype).name.upper())
        if scales := np.atleast_1d(scale).tolist():
            table.quantization = self._schema.QuantizationParametersT(
                scale=scales, zeroPoint=[zero_point] * len(scales), quantizedDimension=axis
            )
        _fill(table, fields)
        self._tensors.append(table)
        return len(self._tensors) - 1

    def constant(self, values: npt.NDArray[Any], *quantization: Any, **fields: Any) -> int:
        """Adds a tensor that holds `values`. The other arguments are those of `tensor`."""
        buffer = self._buffer(values)
        return self.tensor(values.shape, values.dtype, *quantization, buffer=buffer, **fields)

    def operator(
        self, name: str, inputs: Sequence[int], outputs: Sequence[int], **options: Any
    ) -> None:
        """Adds a builtin operator such as "CONV_2D", with its options, such as `strideW`.

        An omitted input is -1. A name that is not a builtin's makes a custom operator.
        """
        code = self._schema.OperatorCodeT()
        code.builtinCode = getattr(self._schema.BuiltinOperator, name, None)
        if code.builtinCode is None:
            code.builtinCode, code.customCode = self._schema.BuiltinOperator.CUSTOM, name
        code.version = _FIRST_VERSIONS.get(name, 1)
        code.deprecatedBuiltinCode = min(code.builtinCode, _LAST_SHORT_CODE)
        table = self._schema.OperatorT(self._code(code), list(inputs), list(outputs))
        if kind := options_table(name):
            table.builtinOptionsType = getattr(self._schema.BuiltinOptions, kind)
            table.builtinOptions = getattr(self._schema, f"{kind}T")()
        _fill(table.builtinOptions, options)
        self._operators.append(table)

    def finish(self, inputs: Sequence[int], outputs: Sequence[int]) -> bytes:
        """Returns the contents of the file."""
        main = self._schema.SubGraphT(self._tensors, list(inputs), list(outputs), self._operators)
        file = self._schema.ModelT(3, self._codes, [main, *self._called], buffers=self._buffers)
        return pack(file)

    def _buffer(self, values: npt.NDArray[Any] | None) -> int:
        if values is None or not values.size:
            return 0
        self._buffers.append(self._schema.BufferT(values.ravel().view(np.uint8)))
        return len(self._buffers) - 1

    def _code(self, code: Any) -> int:
        self._codes.append(code)
        return len(self._codes) - 1


def pack(file: Any) -> bytes:
    """Returns the bytes of one of the schema's Model objects."""
    builder = need("flatbuffers").Builder()
    builder.Finish(file.Pack(builder), file_identifier=IDENTIFIER)
    return bytes(builder.Output())


def _fill(table: Any, fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        if not hasattr(table, name):
            raise TypeError(f"{type(table).__name__.removesuffix('T')} has no field {name}")
        setattr(table, name, value)
