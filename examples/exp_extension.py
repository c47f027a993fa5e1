"""A vendor extension with one operation, and a driver that offers it.

hal-server --driver examples.exp_extension:ExpDriver
python -m examples.exp_extension 127.0.0.1:50051
"""

import math
import sys

import numpy as np

from nnhal.client import ModelBuilder, connect
from nnhal.common import Extension, ExtensionOperationType, Op, Tensor, Version, require
from nnhal.common import OperandType as Type
from nnhal.common.signature import Types, forms, scalar, tensor
from nnhal.server import ReferenceDriver

NAME = "com.example.exp"


class Exp(Op, code=ExtensionOperationType(NAME, 0)):
    """base ^ (shift + scale * x), where a base of -1 means e."""

    name = "EXAMPLE_EXP"
    inputs = forms(
        tensor("x"),
        scalar("base", Type.FLOAT32, default=-1.0),
        scalar("scale", Type.FLOAT32, default=1.0),
        scalar("shift", Type.FLOAT32, default=0.0),
    )
    types = (Types(Version.V1_2, T=(Type.TENSOR_FLOAT32, Type.TENSOR_FLOAT16, Type.TENSOR_INT32)),)

    @staticmethod
    def shape(x: Tensor, base: float) -> tuple[int, ...]:
        require(base == -1 or base > 0, "base", f"is {base}, must be positive, or -1 for e")
        return x.shape

    @staticmethod
    def kernel(x: Tensor, base: float, scale: float, shift: float) -> np.ndarray:
        result = (math.e if base == -1 else base) ** (shift + scale * x.data.astype(np.float64))
        if x.type is Type.TENSOR_INT32:  # Truncated, and saturated rather than wrapped.
            return np.fmin(result, np.iinfo(np.int32).max).astype(np.int32)
        return result


class ExpDriver(ReferenceDriver):
    """The reference device, with the extension."""

    name = "example-exp"
    extensions = (Extension(NAME, operations=[Exp]),)


def main(target: str) -> None:
    builder = ModelBuilder()
    model = builder.finish(builder.operation(Exp, builder.input((4,)), base=2.0, shift=1.0))
    with connect(target) as device, device.prepare(model) as prepared:
        print(prepared.execute([[0, 1, 2, 3]])[0])


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "127.0.0.1:50051")
