"""Runs a file in LiteRT's interpreter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nnhal.common.runtime import Array, import_extra
from nnhal.server.drivers.lowering.driver import ModelFile, Run


def litert() -> Any:
    """Returns LiteRT's interpreter module."""
    return import_extra("ai_edge_litert.interpreter", "litert")


@dataclass(frozen=True)
class Kernels:
    """LiteRT's own kernels. `resolver` is the name of one of its OpResolverTypes."""

    resolver: str
    threads: int

    def compile(self, file: ModelFile) -> Run:
        return runner(self.interpreter(file))

    def interpreter(self, file: ModelFile, *delegates: Any) -> Any:
        return litert().Interpreter(
            model_content=file.content,
            num_threads=self.threads,
            experimental_op_resolver_type=litert().OpResolverType[self.resolver],
            experimental_delegates=list(delegates),
        )


def runner(interpreter: Any) -> Run:
    """Returns a function that runs the interpreter, and returns views of its outputs."""
    interpreter.allocate_tensors()
    sources = [each["index"] for each in interpreter.get_input_details()]
    views = [interpreter.tensor(each["index"]) for each in interpreter.get_output_details()]

    def run(inputs: Sequence[Array]) -> list[Array]:
        for index, array in zip(sources, inputs, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [view() for view in views]

    return run
