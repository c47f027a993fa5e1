"""Executions whose arguments are device buffers."""

from collections.abc import Mapping, Sequence

from nnhal.client.cases import Case
from nnhal.client.cases.compare import mismatch
from nnhal.client.vts.harness.checks import Checks
from nnhal.client.vts.harness.device import DeviceUnderTest, Prepared
from nnhal.client.vts.harness.outcomes import Basis, Failed, Unsupported, expect, expect_status
from nnhal.client.vts.harness.probes import probe
from nnhal.client.vts.v1_3.proxy import each_call, proxy_of, with_options
from nnhal.common.model.enums import ErrorStatus
from nnhal.common.model.graph import Array, Shape, decode
from nnhal.common.model.replies import Allocation, ExecutionResult, Mode
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.transport.pools import discard

checks = Checks("memory-domain")
# A side ("inputs" or "outputs") and a position on it.
Slot = tuple[str, int]


def allocate(
    device: DeviceUnderTest, prepared: Prepared, slots: Sequence[Slot], dimensions: Shape = ()
) -> Allocation:
    """Allocates a buffer for these roles in one model. Raises Unsupported if it is declined."""
    inputs, outputs = ([(0, at, 1.0) for s, at in slots if s == k] for k in ("inputs", "outputs"))
    buffer = proxy_of(device).allocate([prepared.id], inputs, outputs, dimensions)
    if buffer.status is ErrorStatus.GENERAL_FAILURE:
        raise Unsupported(f"allocate gave {buffer}")
    expect_status("allocate", buffer, ErrorStatus.NONE)
    device.cleanup.callback(discard, device.proxy.link, buffer.buffer_id)
    return buffer


def fill(device: DeviceUnderTest, buffer: Allocation, values: Array) -> Allocation:
    reply = proxy_of(device).copy_from(buffer.buffer_id, values.tobytes(), values.shape)
    expect_status("copyFrom", reply, ErrorStatus.NONE)
    return buffer


def read(device: DeviceUnderTest, buffer: Allocation, like: Array) -> Array:
    reply = proxy_of(device).copy_to(buffer.buffer_id, like.nbytes)
    expect_status("copyTo", reply, ErrorStatus.NONE)
    return decode(reply.pools[0], like.dtype, like.shape)


def run_with(
    prepared: Prepared,
    case: Case,
    mode: Mode,
    tokens: Mapping[Slot, int],
    dimensions: Mapping[Slot, Shape] | None = None,
) -> ExecutionResult:
    """Executes `case` with these arguments in device buffers, and the rest in memory."""

    def edit(request: Wire) -> None:
        for number, (side, position) in enumerate(tokens):
            argument = getattr(request, side)[position]
            argument.Clear()
            argument.location.pool_index = len(request.pools) + number
            argument.dimensions.extend((dimensions or {}).get((side, position), ()))

    return with_options(prepared, tokens=list(tokens.values())).run(case, mode, tamper=edit).result


def has_nonempty_outputs(case: Case) -> bool:
    """Returns whether a request or a buffer can state each output's shape. 0 means unknown."""
    return all(each.values.size and each.values.shape == each.shape for each in case.outputs)


@checks.per_case("", Basis.VTS, lambda scope: filter(has_nonempty_outputs, scope.spots), each_call)
def case_runs_on_device_buffers(device: DeviceUnderTest, case: Case, mode: Mode) -> None:
    prepared = device.prepared(case)
    given = {("inputs", at): values for at, values in enumerate(case.inputs) if values is not None}
    wanted = {("outputs", at): expected.values for at, expected in enumerate(case.outputs)}
    buffers = {
        slot: allocate(device, prepared, [slot], values.shape)
        for slot, values in (given | wanted).items()
    }
    tokens = {slot: buffer.token for slot, buffer in buffers.items()}
    expect(len(set(tokens.values())) == len(tokens), "two live buffers have the same token")
    for slot, values in given.items():
        fill(device, buffers[slot], values)
    expect_status("the execution", run_with(prepared, case, mode, tokens), ErrorStatus.NONE)
    if fault := mismatch(
        case, [read(device, buffers[slot], like) for slot, like in wanted.items()]
    ):
        raise Failed(fault)
    for slot, values in given.items():
        unchanged = read(device, buffers[slot], values).tobytes() == values.tobytes()
        expect(unchanged, f"the device changed the buffer of input {slot[1]}")


@checks.once("output-to-input", Basis.HAL, each_call)
def result_stays_on_the_device(device: DeviceUnderTest, mode: Mode) -> None:
    """Doubles a value twice, with two buffers that take turns as both inputs and the output."""
    made = probe(device)
    slots = [("inputs", 0), ("inputs", 1), ("outputs", 0)]
    source, result = (allocate(device, made.prepared, slots) for _ in range(2))
    x = made.case().inputs[0]
    assert x is not None
    fill(device, source, x)
    for _ in range(2):
        tokens = dict(zip(slots, (source.token, source.token, result.token), strict=True))
        reply = run_with(made.prepared, made.case(), mode, tokens)
        expect_status("the execution", reply, ErrorStatus.NONE)
        source, result = result, source
    expect((read(device, source, x) == 4 * x).all(), "doubling a buffer twice did not give 4 x")
