"""What a driver gives the GraphRunner: a way to compile one operation, or a group of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from nnhal.common.model.graph import MAX_OPERAND_BYTES, Array
from nnhal.common.model.tensor import Tensor
from nnhal.common.validation.valid_model import Node, Tensors

# The arrays in which outputs of the model are wanted, by operand index. Any may be missing.
OutputBuffers: TypeAlias = Mapping[int, Array | None]
# Computes results from an execution's tensors, in any number of threads at once. A result may be
# a Tensor, such as a subclass whose value is on a device, which is passed on as it is.
Kernel: TypeAlias = Callable[[Tensors, OutputBuffers], Sequence[Array | Tensor]]


class Group(NamedTuple):
    """Consecutive operations that are compiled together.

    `inputs` are the operands that they read from the request or from earlier groups, and `outputs`
    those that they write for the model's outputs or for later groups.
    """

    nodes: Sequence[Node]
    inputs: Sequence[int]
    outputs: Sequence[int]


class _Compiler:
    def wrap_control_flow(self, node: Node, kernel: Kernel) -> Kernel:
        """Returns the kernel for an IF or a WHILE. `kernel` is the runner's own."""
        return kernel


class OperationCompiler(_Compiler, ABC):
    """Compiles each operation by itself.

    The runner checks the operation's rules, counts its memory, refuses absurd work and a result of
    more than `max_tensor_bytes`, makes empty results itself, and rounds floats to their output's
    type.
    """

    max_tensor_bytes = MAX_OPERAND_BYTES
    # If true, `compile` is tried at preparation even where shapes are not known or checked yet.
    takes_any_shape = False
    # Whether the kernels are the definitions' own, whose shortcuts make some absurd work feasible.
    uses_definitions = False

    @abstractmethod
    def compile(self, node: Node, tensors: Tensors) -> Kernel:
        """Returns a kernel that gives a result for each output of `node`.

        It is called at preparation if the shapes are known. If they are not, or if it raises
        NotKnownYet, it is called in each execution with that execution's `tensors`.
        """


class GroupCompiler(_Compiler, ABC):
    """Compiles many operations into one kernel, as a runtime that takes whole graphs does.

    The runner cannot see inside a group, so the compiler checks its rules and counts its memory.
    Nor can it stop one, so it ends a group that would take more than about a second.
    """

    @abstractmethod
    def fixed_operands(self, node: Node) -> Collection[int]:
        """Returns the inputs of `node` whose values `compile` reads."""

    def starts_group(self, node: Node, written: set[int]) -> bool:
        """Returns whether `node` must wait for the group so far, which writes `written`."""
        return not written.isdisjoint(self.fixed_operands(node))

    @abstractmethod
    def compile(self, group: Group, tensors: Tensors) -> Kernel:
        """Returns a kernel that gives a result for each of `group.outputs`.

        It is called at preparation if all fixed operands are constants. If they are not, or if it
        raises NotKnownYet, it is called for each new set of input shapes and fixed values.
        """
