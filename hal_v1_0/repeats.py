"""Executions that are like the last but for their bytes, run without being checked again."""

from collections.abc import Callable, Sequence
from typing import TypeAlias
from weakref import WeakKeyDictionary

from nnhal.common.hosting.device import PreparedModel
from nnhal.common.hosting.host import Caller
from nnhal.common.model.enums import Version
from nnhal.common.model.replies import NO_TIMING, Execution
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.serving import Binding, read_pools
from nnhal.hal_v1_0.transport.message_template import STENCIL_BYTES, Stencil

Write: TypeAlias = Callable[[Execution], Wire]


class Repeat:
    """A valid `message`, whose bytes belong in `targets`. It is for one execution at a time.

    `zeroed` are the pools that start as zeros each time.
    """

    def __init__(
        self,
        message: Wire,
        binding: Binding,
        targets: Sequence[memoryview],
        zeroed: Sequence[memoryview],
        write: Write,
    ) -> None:
        self._message = Stencil(message)
        self._binding = binding
        self._targets = targets
        self._zeroed = [(pool, bytes(len(pool))) for pool in zeroed]
        self._write = write
        self._reply: tuple[object, Stencil] | None = None

    def load(self, serialized: bytes) -> bool:
        """Takes the bytes of a message, if that is all in which it differs."""
        if (contents := self._message.match(serialized)) is None:
            return False
        for target, data in zip(self._targets, contents, strict=True):
            target[:] = data
        for pool, zeros in self._zeroed:
            pool[:] = zeros
        return True

    def run(self, prepared: PreparedModel) -> Wire:
        result = self._binding.run_again(prepared)
        if result.status or result.message or result.timing != NO_TIMING:
            return self._write(result)
        if self._reply and self._reply[0] == result.shapes:
            return self._reply[1].fill([pool for pool in result.pools.values() if pool])
        reply = self._write(result)
        self._reply = (result.shapes, Stencil(reply))
        return reply


class Repeats:
    """The latest small call of each prepared model, once a second has been of its length.

    `memories_of` gives a call's pools, or None if it has more to it than pools and arguments.
    """

    def __init__(
        self, version: Version, write: Write, memories_of: Callable[[Wire], Sequence[Wire] | None]
    ) -> None:
        self._version, self._write, self._memories_of = version, write, memories_of
        self._kept: WeakKeyDictionary[PreparedModel, Repeat | int] = WeakKeyDictionary()

    def launch(self, caller: Caller, call: Wire) -> Callable[[], Wire] | None:
        """The task of a call that is a repeat, or else None. Raises InvalidArgument."""
        prepared, serialized = (
            caller.prepared_model(call.prepared_model_id),
            call.SerializeToString(),
        )
        kept = self._kept.pop(prepared, None)  # So that no other call can use its pools.
        if isinstance(kept, Repeat) and kept.load(serialized):
            repeat = kept
        elif kept == len(serialized) <= STENCIL_BYTES and (
            new := self._new(caller, prepared, call)
        ):
            repeat = new
        else:
            self._kept[prepared] = len(serialized)
            return None

        def task() -> Wire:
            reply = repeat.run(prepared)
            self._kept[prepared] = repeat
            return reply

        return task

    def _new(self, caller: Caller, prepared: PreparedModel, call: Wire) -> Repeat | None:
        memories = self._memories_of(call)
        # A registered pool has to be looked up for each call, since it may have been released.
        if memories is None or any(memory.HasField("pool_id") for memory in memories):
            return None
        if sum(memory.size for memory in memories) > STENCIL_BYTES:
            return None
        pools = [
            pool if isinstance(pool, memoryview) else caller.pool_of(pool)
            for pool in read_pools(caller, memories)
        ]
        binding = Binding(prepared, call.request, pools, [True] * len(pools), self._version)
        pairs = list(zip(pools, memories, strict=True))
        targets = [pool for pool, memory in pairs if memory.data]
        zeroed = [pool for pool, memory in pairs if memory.size]
        return Repeat(call, binding, targets, zeroed, self._write)
