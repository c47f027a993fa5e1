"""Faults in what HAL 1.3 adds: fences, deadlines, device buffers and signed quantization."""

from nnhal.common.model.enums import ErrorStatus, OperandType, Priority, Version
from nnhal.common.validation.valid_model import Node
from nnhal.hal_v1_0.convert import Wire
from nnhal.server.alterations import Parts, change_setting, decline, setting_of
from nnhal.server.faults.fault import on_parts
from nnhal.server.faults.wire import incoming, outgoing


@incoming(Version.V1_3)
def ignores_fences(call: Wire) -> None:
    """A fenced execution waits only for the first of its fences."""
    if hasattr(call, "wait_for"):
        del call.wait_for[1:]


@incoming(Version.V1_3)
def ignores_fence_errors(call: Wire) -> None:
    """A fence that fails counts as signalled."""
    if hasattr(call, "fence_id") and hasattr(call, "error"):
        call.error = False


@incoming(Version.V1_3)
def duration_from_launch(call: Wire) -> None:
    """A fenced execution's duration counts from the call, not from the last fence."""
    if (duration := setting_of(call, "duration")) is not None:
        change_setting(call, "deadline", duration)


@incoming(Version.V1_3)
def ignores_loop_timeout(call: Wire) -> None:
    """Every loop gets the default timeout."""
    change_setting(call, "loop_timeout_duration", None)


@incoming(Version.V1_3)
def overflows_deadline(call: Wire) -> None:
    """The largest deadline wraps round, and has already passed."""
    if (setting_of(call, "deadline") or 0) >= 2**63 - 1:
        change_setting(call, "deadline", 0)


@incoming(Version.V1_3)
def ignores_priority(call: Wire) -> None:
    """An unknown priority is accepted."""
    change_setting(call, "priority", Priority.MEDIUM)


@incoming(Version.V1_3)
def ignores_role_frequency(call: Wire) -> None:
    """allocate does not check the frequency, or probability, of a role."""
    for role in (*call.input_roles, *call.output_roles) if hasattr(call, "input_roles") else ():
        setattr(role, "frequency" if hasattr(role, "frequency") else "probability", 1)


@outgoing(Version.V1_3)
def reads_uninitialized_buffer(reply: Wire) -> None:
    """copyTo from a buffer that nothing has written says NONE."""
    if reply.DESCRIPTOR.name == "CopyToReply" and reply.status == ErrorStatus.GENERAL_FAILURE:
        reply.Clear()


@on_parts(Version.V1_3)
def declines_signed(parts: Parts) -> None:
    """Signed quantization is declined, although unsigned is supported."""

    def why_unsupported(node: Node) -> str | None:
        signed = any(t.type is OperandType.TENSOR_QUANT8_ASYMM_SIGNED for t in node.tensors)
        return "signed quantization" if signed else None

    decline(parts, why_unsupported)
