"""What the servicers of every version share: callers, pools, callbacks and errors as replies."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import grpc

from nnhal.common.hosting.host import Caller, Host
from nnhal.common.hosting.turns import task_of
from nnhal.common.model.budget import stoppable
from nnhal.common.model.enums import (
    ErrorStatus,
    ExecutionPreference,
    OperandLifeTime,
    OperandType,
    Version,
)
from nnhal.common.model.errors import HalError, InvalidArgument, MissedDeadline
from nnhal.common.model.graph import Buffer
from nnhal.common.runtime.footprint import BOOKKEEPING_BYTES, REFERENCE_BYTES
from nnhal.common.runtime.quota import OverLimit
from nnhal.common.validation.valid_model import ValidModel
from nnhal.hal_v1_0.asked_models import AskedModels, key_of
from nnhal.hal_v1_0.convert import Codec, Wire, read_enum
from nnhal.hal_v1_0.stubs import device_pb2
from nnhal.hal_v1_0.transport.link import SESSION_KEY

_log = logging.getLogger("nnhal.server")
# A driver's SystemExit or asyncio.CancelledError would otherwise leave its call open for ever.
_FAILURES = BaseException
_IDENTITY = ("x509_subject", "x509_common_name", "x509_subject_alternative_name")
_SCALE_GROWTH = 12  # From a float on the wire to one in a tuple.
_VALIDATING = task_of("validating a model")
# Returns a reply, or its fields.
Work: TypeAlias = Callable[[], dict[str, Any] | Wire]


def failure(error: BaseException, version: Version = Version.V1_0) -> dict[str, Any]:
    """Returns the status and message for an error. Only here do errors become replies."""
    if isinstance(error, HalError):
        status, message = error.status.for_version(version), str(error)
        if isinstance(error, OverLimit):
            _log.warning("refused a call: %s", message)
    else:
        _log.error("a call failed unexpectedly", exc_info=error)
        status, message = ErrorStatus.GENERAL_FAILURE, f"{type(error).__name__}: {error}"
    return {"status": status, "message": message.encode(errors="backslashreplace").decode()}


def answer(reply_type: Callable[..., Wire], work: Work, version: Version = Version.V1_0) -> Wire:
    """Returns the reply that `work` gives, whole or as fields, or one for the error it raises."""
    try:
        made = work()
        return reply_type(**made) if isinstance(made, dict) else made
    except _FAILURES as error:
        return reply_type(**failure(error, version))


def callback(
    event_type: Callable[..., Wire], launch: Callable[[], Work], version: Version = Version.V1_0
) -> Iterator[Wire]:
    """Yields a callback's launch and notify. `launch` checks the call and returns its task."""
    try:
        task = launch()
    except _FAILURES as error:
        refusal = failure(error, version)
        # A launch cannot be late: the HAL reports a missed deadline only to the callback.
        yield event_type(launch={} if isinstance(error, MissedDeadline) else refusal)
        yield event_type(notify=refusal)
    else:
        yield event_type(launch={})
        try:
            event = event_type(notify=task())
        except _FAILURES as error:
            event = event_type(notify=failure(error, version))
        yield event


def read_pools(caller: Caller, memories: Sequence[Wire], noun: str = "pool") -> list[Buffer]:
    """Returns each Memory's bytes: inline data read-only, and a registered pool in place."""
    limits = caller.host.limits
    zeroed = sum(memory.size for memory in memories)
    limits.require("message_bytes", zeroed, "pools that are not registered have {} bytes")
    pools: list[Buffer] = []
    for index, memory in enumerate(stoppable(memories)):
        match memory.WhichOneof("kind"):
            case "data":
                pools.append(memory.data)
                limits.require("pool_bytes", len(pools[-1]), "a pool has {} bytes")
            case "size":
                pools.append(caller.new_pool(memory.size))
            case "pool_id":
                try:
                    pools.append(caller.pool(memory.pool_id))
                except InvalidArgument as error:
                    raise InvalidArgument(f"{noun} {index}: {error}") from None
            case _:
                raise InvalidArgument(f"{noun} {index} has no data, size or pool_id")
    return pools


def _model_bytes(wire: Wire, graphs: Sequence[Wire], pools: Sequence[Buffer]) -> int:
    """Returns the memory that a model will take, with its own copy of each constant."""
    sizes = {OperandLifeTime.CONSTANT_COPY: [len(wire.operand_values)]}
    sizes[OperandLifeTime.CONSTANT_REFERENCE] = [len(pool) for pool in pools]
    total = BOOKKEEPING_BYTES * sum(len(g.operands) + len(g.operations) for g in graphs)
    for operand in (operand for graph in graphs for operand in stoppable(graph.operands)):
        if held := sizes.get(operand.lifetime):
            place = operand.location
            # One that is out of range makes the model invalid, which is the better answer.
            if 0 <= place.pool_index < len(held) and 0 <= place.length <= held[place.pool_index]:
                # Booleans are kept a second time, with exactly 1 for true.
                total += place.length * (2 if operand.type == OperandType.TENSOR_BOOL8 else 1)
        if operand.type == OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL:
            total += _SCALE_GROWTH * operand.ByteSize()
    return total


class Servicer:
    """The base of every servicer."""

    def __init__(self, host: Host) -> None:
        self.host = host

    def caller(self, context: grpc.ServicerContext) -> Caller:
        session = identity = None
        for key, value in context.invocation_metadata():
            if key == SESSION_KEY:
                session = value
                break
        if self.host.mutual_tls:  # By the names in a certificate, so that it can be renewed.
            facts = context.auth_context()
            identity = repr([sorted(facts.get(key, ())) for key in _IDENTITY])
        return Caller(self.host, str(session) if session else None, identity)


class DeviceServicerBase(Servicer):
    """The capabilities, supported operations and preparation that each version's IDevice has."""

    codec: Codec
    # Where GetSupportedOperationsReply comes from.
    replies: Any = device_pb2

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._asked = AskedModels()

    def capabilities(self) -> dict[str, Any]:
        return {"capabilities": self.codec.write_capabilities(self.host.device.driver.capabilities)}

    def validated(self, caller: Caller, wire: Wire, preference: int | None = None) -> ValidModel:
        valid = self.validated_with(wire, read_pools(caller, wire.pools))
        if preference is None:
            return valid
        return replace(valid, preference=read_enum(ExecutionPreference, preference, "preference"))

    def validated_with(self, wire: Wire, pools: Sequence[Buffer], keep: bool = False) -> ValidModel:
        """Reads and validates a model in a turn of its own, after claiming its constants' memory.

        With `keep`, the next call with the same small model need not validate it again.
        """
        return self.host.resources.run(_VALIDATING, self._validate, wire, pools, keep)

    def _validate(self, wire: Wire, pools: Sequence[Buffer], keep: bool) -> ValidModel:
        limits, graphs = self.host.limits, self.codec.graphs(wire)
        for part in ("operands", "operations"):
            count = sum(len(getattr(graph, part)) for graph in graphs)
            limits.require("operands", count, f"the model has {{}} {part}")
        limits.require("operands", len(graphs), "the model has {} graphs")
        lengths = [len(o.inputs) + len(o.outputs) for g in graphs for o in stoppable(g.operations)]
        limits.require("operands", max(lengths, default=0), "an operation lists {} operands")
        size = _model_bytes(wire, graphs, pools) + REFERENCE_BYTES * sum(lengths)

        def validate() -> ValidModel:
            return self.host.device.validate(self.codec.read_model(wire, pools), self.codec.version)

        with self.host.memory.claim(size, "the model") as claim:
            key = key_of(wire, pools, size)
            if key and keep:
                return self._asked.keep(key, validate)
            valid = (key and self._asked.take(key)) or validate()
            claim.pass_to(valid.model)
        return valid

    def supported_operations(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        def work() -> dict[str, Any]:
            pools = read_pools(self.caller(context), call.model.pools)
            valid = self.validated_with(call.model, pools, keep=True)
            reasons = self.host.device.declined(valid)
            supported = [index not in reasons for index in range(len(valid.model.operations))]
            return {"supported_operations": supported, "reasons": reasons}

        return answer(self.replies.GetSupportedOperationsReply, work, self.codec.version)

    def prepare(self, caller: Caller, model: ValidModel) -> dict[str, Any]:
        return {"prepared_model_id": caller.prepare(model)}

    def prepare_events(
        self, call: Wire, context: grpc.ServicerContext, preference: int | None = None
    ) -> Iterator[Wire]:
        caller = self.caller(context)

        def launch() -> Work:
            model = self.validated(caller, call.model, preference)
            return lambda: self.prepare(caller, model)

        return callback(device_pb2.PrepareModelEvent, launch)
