"""Executions whose arguments are device buffers."""

from collections.abc import Iterable, Mapping, Sequence

from nnhal.client.cases import Case, Tolerance
from nnhal.client.cases.compare import mismatch, values_mismatch
from nnhal.client.vts.harness.checks import Checks
from nnhal.client.vts.harness.device import DeviceUnderTest, Prepared
from nnhal.client.vts.harness.judge import Observation, expect_no_stray_write, expect_success
from nnhal.client.vts.harness.outcomes import Basis, Failed, Unsupported, expect, expect_status
from nnhal.client.vts.harness.probes import probe
from nnhal.client.vts.harness.trial import Layout
from nnhal.client.vts.v1_3.proxy import each_call, proxy_of, with_options
from nnhal.common.model.enums import ErrorStatus
from nnhal.common.model.graph import Array, Shape, decode
from nnhal.common.model.replies import Allocation, Mode
from nnhal.common.model.tensor import declared_shape, full_shape
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.transport.pools import discard

checks = Checks("memory-domain")
# A side ("inputs" or "outputs") and a position on it.
Slot = tuple[str, int]


def try_allocate(
    device: DeviceUnderTest, prepared: Prepared, slots: Sequence[Slot], dimensions: Shape = ()
) -> Allocation:
    """Allocates a buffer for these roles in one model. Its token is 0 if the device declines."""
    inputs, outputs = ([(0, at, 1.0) for s, at in slots if s == k] for k in ("inputs", "outputs"))
    buffer = proxy_of(device).allocate([prepared.id], inputs, outputs, dimensions)
    expect_status("allocate", buffer, ErrorStatus.NONE, ErrorStatus.GENERAL_FAILURE)
    if buffer.token:
        device.cleanup.callback(discard, device.proxy.link, buffer.buffer_id)
    return buffer


def require_any(buffers: Iterable[Allocation]) -> Allocation:
    """Returns the first buffer that was allocated. Raises Unsupported if there is none."""
    for buffer in buffers:
        if buffer.token:
            return buffer
    raise Unsupported(f"allocate gave {buffer}")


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
    register: bool = False,
) -> Observation:
    """Executes `case` with these arguments in device buffers, and the rest in memory.

    The request states `dimensions`, and those that a fenced execution must be told.
    """
    model = prepared.model
    declared = (declared_shape(model.operands[index]) for index in model.output_indexes)
    layout = Layout(stated=mode is Mode.FENCED and None in map(full_shape, declared))

    def edit(request: Wire) -> None:
        for number, (side, position) in enumerate(tokens):
            argument = getattr(request, side)[position]
            argument.ClearField("location")
            argument.location.pool_index = len(request.pools) + number
            if not layout.stated:
                argument.ClearField("dimensions")
        for (side, position), shape in (dimensions or {}).items():
            getattr(request, side)[position].dimensions[:] = shape

    buffered = with_options(prepared, tokens=list(tokens.values()))
    return buffered.run(case, mode, layout=layout, register=register, tamper=edit)


def has_nonempty_outputs(case: Case) -> bool:
    """Returns whether a request or a buffer can state each output's shape. 0 means unknown."""
    return all(each.values.size and each.values.shape == each.shape for each in case.outputs)


@checks.per_case(
    "",
    Basis.VTS,
    lambda scope: filter(has_nonempty_outputs, scope.spots),
    each_call,
    is_sample=True,
)
def case_runs_on_device_buffers(device: DeviceUnderTest, case: Case, mode: Mode) -> None:
    """Puts each argument in a buffer if the device allocates one, and otherwise in memory."""
    prepared = device.prepared(case)
    given = {("inputs", at): values for at, values in enumerate(case.inputs) if values is not None}
    wanted = {("outputs", at): expected.values for at, expected in enumerate(case.outputs)}
    asked = {
        slot: try_allocate(device, prepared, [slot], values.shape)
        for slot, values in (given | wanted).items()
    }
    require_any(asked.values())
    buffers = {slot: buffer for slot, buffer in asked.items() if buffer.token}
    tokens = {slot: buffer.token for slot, buffer in buffers.items()}
    expect(len(set(tokens.values())) == len(tokens), "two live buffers have the same token")
    filled = {slot: fill(device, buffers[slot], given[slot]) for slot in given if slot in buffers}
    seen = run_with(prepared, case, mode, tokens, register=len(buffers) < len(asked))
    expect_success(seen)
    outputs = [
        read(device, buffers[slot], like)
        if slot in buffers
        else seen.trial.output(slot[1], seen.pools, like.shape)
        for slot, like in wanted.items()
    ]
    if fault := mismatch(case, outputs):
        raise Failed(fault)
    expect_no_stray_write(seen)
    for slot, buffer in filled.items():
        values = given[slot]
        if (after := read(device, buffer, values).tobytes()) != values.tobytes():
            # A buffer's form is the device's own, so a copy alone may round a relaxed value.
            before = read(device, fill(device, buffer, values), values)
            changed = f"the device changed the buffer of input {slot[1]}"
            expect(case.model.relaxed and after == before.tobytes(), changed)


@checks.once("output-to-input", Basis.HAL, each_call)
def result_stays_on_the_device(device: DeviceUnderTest, mode: Mode) -> None:
    """Doubles a value twice, with two buffers that take turns as both inputs and the output."""
    made = probe(device)
    slots = [("inputs", 0), ("inputs", 1), ("outputs", 0)]
    source, result = (require_any([try_allocate(device, made.prepared, slots)]) for _ in range(2))
    x = made.case().inputs[0]
    assert x is not None
    fill(device, source, x)
    for _ in range(2):
        tokens = dict(zip(slots, (source.token, source.token, result.token), strict=True))
        expect_success(run_with(made.prepared, made.case(), mode, tokens))
        source, result = result, source
    # The second sum doubles the first one's error, and adds its own.
    once = made.case().tolerance(0)
    twice = Tolerance(3 * once.atol, 3 * once.rtol)
    if fault := values_mismatch(read(device, source, x), 4 * x, twice):
        raise Failed(f"after doubling twice, the buffer{fault}")
