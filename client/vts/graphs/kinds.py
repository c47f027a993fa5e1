"""The types in which wiring patterns, deployed layers and reruns come."""

import builtins
import functools
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from nnhal.client.vts.graphs.catalog import first_version, main_type
from nnhal.common.model.enums import OperandType, Version
from nnhal.common.model.graph import AnyOperandType
from nnhal.common.model.operation_type import OperationType
from nnhal.common.operations.aliases import F16, F32, Q8, Q8_PER_CHANNEL
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.operations.op import Op
from nnhal.common.operations.signature import Variant

_SIGNED = OperandType.TENSOR_QUANT8_ASYMM_SIGNED


class Kind(NamedTuple):
    """A model's type of tensor, and whether it is relaxed or has per-channel filters."""

    name: str
    type: AnyOperandType
    relaxed: bool = False
    per_channel: bool = False

    def variants(self, op: builtins.type[Op]) -> list[Variant]:
        """Returns the operation's variants of this kind, oldest first."""
        own = [variant for variant in op.variants() if main_type(variant) is self.type]
        return [v for v in own if _has_channel_scales(v) == self.per_channel] or own

    def version(self, names: Iterable[str]) -> Version | None:
        """Returns the first version that has all these operations in this kind, or None."""
        firsts = [_first_variant(self, name) for name in names]
        found = [first for first in firsts if first]
        if len(found) < len(firsts) or self.per_channel > any(scales for _, scales in found):
            return None
        return max(Version.V1_1 if self.relaxed else Version.V1_0, *(since for since, _ in found))


KINDS = (
    Kind("float32", F32),
    Kind("relaxed", F32, relaxed=True),
    Kind("float16", F16),
    Kind("quant8", Q8),
    Kind("quant8_per_channel", Q8, per_channel=True),
    Kind("quant8_signed", _SIGNED),
    Kind("quant8_signed_per_channel", _SIGNED, per_channel=True),
)


class Choice(NamedTuple):
    """A test's name, and the kinds that it may take, each with its version, the preferred first."""

    name: str
    kinds: Mapping[Kind, Version]


Groups: TypeAlias = Callable[[Kind], str]


def each_kind(kind: Kind) -> str:
    return kind.name


def each_type(kind: Kind) -> str:
    plain = next(each for each in KINDS if each.type is kind.type)
    return plain.name if kind.type is F16 else f"any_{plain.name}"


def float_and_each_quantized(kind: Kind) -> str:
    return each_type(kind) if kind.type.is_quantized else "any_float"


def float_and_quantized(kind: Kind) -> str:
    return "any_quantized" if kind.type.is_quantized else "any_float"


def any_kind(kind: Kind) -> str:
    return "any"


def choices(
    stem: str,
    since: Mapping[Kind, Version | None],
    groups: Groups,
    wanted: Version,
    exhaustive: bool,
) -> Iterator[Choice]:
    """Yields a test for each group of kinds whose oldest member is of the `wanted` version.

    An exhaustive run also has a test for each kind.
    """
    found: dict[str, dict[Kind, Version]] = {}
    for grouping in dict.fromkeys([groups, each_kind] if exhaustive else [groups]):
        for kind, version in since.items():
            if version is not None:
                found.setdefault(grouping(kind), {})[kind] = version
    # Where either will do, half of the tests prefer quantized values.
    is_quantized = zlib.crc32(stem.encode()) % 2 == 1
    for label, kinds in found.items():
        if min(kinds.values()) == wanted:
            order = sorted(
                kinds,
                key=lambda k: (kinds[k], k.type.is_quantized != is_quantized, not k.per_channel),
            )
            name = f"{wanted.name.lower()}_{stem}_{label}"
            yield Choice(name, {kind: kinds[kind] for kind in order})


def definition(name: str) -> type[Op]:
    return DEFINITIONS[OperationType[name]]


def _has_channel_scales(variant: Variant) -> bool:
    return Q8_PER_CHANNEL in variant.variables.values()


@functools.cache
def _first_variant(kind: Kind, name: str) -> tuple[Version, bool] | None:
    """Returns when an operation got this kind, and whether it then has per-channel filters."""
    op = definition(name)
    variants = kind.variants(op)
    return (first_version(op, variants[0]), _has_channel_scales(variants[0])) if variants else None
