"""Device buffers that are allocated, copied or used wrongly."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nnhal.client.builder import ModelBuilder, Spec
from nnhal.client.cases import Case, Expected, Tolerance
from nnhal.client.cases.compare import values_mismatch
from nnhal.client.vts.harness.checks import Checks, Scope, each_of
from nnhal.client.vts.harness.device import DeviceUnderTest, Prepared
from nnhal.client.vts.harness.judge import expect_success
from nnhal.client.vts.harness.outcomes import (
    REFUSALS,
    Basis,
    Failed,
    Unsupported,
    expect_status,
    held_to,
)
from nnhal.client.vts.v1_3.buffers import Slot, fill, read, require_any, run_with, try_allocate
from nnhal.client.vts.v1_3.proxy import each_call, proxy_of
from nnhal.common.model.enums import ErrorStatus, OperandType, Version
from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.replies import Allocation, Mode, Reply
from nnhal.hal_v1_0.transport.pools import discard, release

checks = Checks("memory-domain")
_SHAPE = (1, 4, 4, 8)
_TYPES = {"float32": np.float32, "float16": np.float16, "quant8": np.uint8, "signed": np.int8}
_OTHER_TYPE: dict[type, type] = {
    np.float32: np.float16,
    np.float16: np.float32,
    np.uint8: np.int8,
    np.int8: np.uint8,
}
_X, _Y, _SUM, _TWICE = ("inputs", 0), ("inputs", 1), ("outputs", 0), ("outputs", 1)


class _Subject:
    """A prepared model whose outputs are x + y and 2 x. `variant` prepares similar ones."""

    def __init__(self, device: DeviceUnderTest, dtype: type, dynamic: bool = False) -> None:
        self.device, self.dtype = device, dtype
        self.is_quantized = np.dtype(dtype).kind != "f"
        self.prepared = self.variant(shape=(None, *_SHAPE[1:]) if dynamic else _SHAPE)
        self.x: Array = (np.arange(np.prod(_SHAPE)) % 50).astype(dtype).reshape(_SHAPE)
        outputs = (Expected.of(self.x * 2),) * 2
        self.case = Case("buffers", Version.V1_3, self.prepared.model, (self.x, self.x), outputs)

    def buffer(self, *slots: Slot, dimensions: Shape = ()) -> Allocation:
        """Allocates a buffer for these roles. Its token is 0 if the device declines."""
        return try_allocate(self.device, self.prepared, slots, dimensions)

    def any_buffer(self) -> Allocation:
        """Returns a buffer for whichever role the device takes. Raises Unsupported."""
        return require_any(self.buffer(*slots) for slots in ([_X], [_SUM], [_X, _SUM]))

    def filled(self, buffer: Allocation) -> int:
        """Initializes a buffer, if it was allocated. Returns its token."""
        return buffer.token and fill(self.device, buffer, self.x).token

    def variant(
        self,
        shape: tuple[int | None, ...] = _SHAPE,
        dtype: type | None = None,
        scale: int = 1,
        zero: int = 0,
    ) -> Prepared:
        builder, dtype = ModelBuilder(), dtype or self.dtype
        step = float(scale * (np.dtype(dtype).kind != "f"))
        x, y = (builder.input(shape, dtype, scale=step, zero_point=zero) for _ in range(2))
        out = Spec(step, zero)
        return self.device.prepare(
            builder.finish(builder.add(x, y, out=out), builder.add(x, x, out=out))
        )


def _each_type_and_shape(scope: Scope, case: None) -> Iterator[tuple[str, tuple[type, bool]]]:
    for name, dtype in _TYPES.items():
        yield f"{name}/static", (dtype, False)
        yield f"{name}/dynamic", (dtype, True)


def _each_type_and_call(scope: Scope, case: None) -> Iterator[tuple[str, tuple[type, Mode]]]:
    for name, dtype in _TYPES.items():
        yield from ((f"{name}/{way}", (dtype, mode)) for way, (mode,) in each_call(scope, case))


@checks.once("allocate", Basis.VTS, each_of(_TYPES))
def bad_allocation_is_refused(device: DeviceUnderTest, dtype: type) -> None:
    subject = _Subject(device, dtype)
    own, role, second = subject.prepared.id, (0, 0, 1.0), (1, 0, 1.0)

    def refused(text: str, *arguments: Any) -> None:
        buffer = proxy_of(device).allocate(*arguments)
        discard(device.proxy.link, buffer.buffer_id)
        expect_status(f"with {text}, allocate", buffer, *REFUSALS)

    refused("no roles", [own], [], [])
    refused("no models", [], [role], [])
    bad_roles = {"a model index of 1": [second], "an I/O index of 2": [(0, 2, 1.0)]}
    bad_roles |= {f"frequency {f}": [(0, 0, f)] for f in (10, 0, -0.5, np.nan)}
    bad_roles["one role twice"] = [role, role]
    for inputs, outputs in (([role], []), ([], [role])):
        twins = ([role, second] if side else [] for side in (inputs, outputs))
        refused("one role twice, through two model indexes", [own, own], *twins)
        refused("a null model", [""], inputs, outputs)
        refused("an unknown model", ["?"], inputs, outputs)
        refused("a descriptor of another rank", [own], inputs, outputs, _SHAPE[1:])
        refused("a descriptor with another extent", [own], inputs, outputs, (2, *_SHAPE[1:]))
    for text, roles in bad_roles.items():
        refused(f"{text} among the inputs", [own], roles, [])
        refused(f"{text} among the outputs", [own], [], roles)
    others: dict[str, dict[str, Any]] = {"rank": {"shape": _SHAPE[1:]}}
    others["extent"] = {"shape": (2, *_SHAPE[1:])}
    if subject.is_quantized:
        others |= {"scale": {"scale": 2}, "zeroPoint": {"zero": 1}}
    others["type"] = {"dtype": _OTHER_TYPE[dtype]}
    for difference, changes in others.items():
        try:
            models = [own, subject.variant(**changes).id]
        except Unsupported:
            continue
        for inputs, outputs in (([role, second], []), ([role], [second]), ([], [role, second])):
            refused(f"roles that differ in {difference}", models, inputs, outputs)
    subject.any_buffer()  # Without one, the refusals say nothing about the flaws.


@checks.once("allocate/scalar", Basis.VTS)
def scalar_has_no_dimensions(device: DeviceUnderTest) -> None:
    builder = ModelBuilder()
    x, activation = builder.input(_SHAPE), builder.input((), OperandType.INT32)
    prepared = device.prepare(builder.finish(builder.add(x, x, activation=activation)))
    buffer = proxy_of(device).allocate([prepared.id], [(0, 1, 1.0)], [], (1,))
    expect_status("with dimensions for a scalar, allocate", buffer, *REFUSALS)
    require_any([try_allocate(device, prepared, [_Y])])


def _invalid(what: str, reply: Reply) -> None:
    expect_status(what, reply, ErrorStatus.INVALID_ARGUMENT)


def _expect_uninitialized(subject: _Subject, buffer_id: str, when: str) -> None:
    reply = proxy_of(subject.device).copy_to(buffer_id, subject.x.nbytes)
    expect_status(f"{when}, copyTo", reply, ErrorStatus.GENERAL_FAILURE)


@checks.once("copy", Basis.VTS, _each_type_and_shape)
def bad_copy_is_refused(device: DeviceUnderTest, dtype: type, dynamic: bool) -> None:
    subject, proxy = _Subject(device, dtype, dynamic), proxy_of(device)
    buffer, data = subject.any_buffer(), subject.x.tobytes()
    _expect_uninitialized(subject, buffer.buffer_id, "before the buffer is written")
    copies = {
        "half the bytes": (data[: len(data) // 2], _SHAPE),
        "twice the bytes": (data * 2, _SHAPE),
        "another rank": (data, _SHAPE[1:]),
        "other extents": (data, (1, 4, 8, 4)),
        "an unknown extent": (data, (0, *_SHAPE[1:])),
    }
    if dynamic:
        copies["no dimensions"] = (data, ())
    for text, (contents, dimensions) in copies.items():
        fill(device, buffer, subject.x)
        for size in (len(data) // 2, len(data) * 2):
            _invalid(
                f"copyTo of {len(data)} bytes into {size}", proxy.copy_to(buffer.buffer_id, size)
            )
        if fault := values_mismatch(read(device, buffer, subject.x), subject.x, Tolerance()):
            raise Failed(f"after copyFrom and copyTo, the buffer{fault}", Basis.HAL)
        _invalid(f"copyFrom with {text}", proxy.copy_from(buffer.buffer_id, contents, dimensions))
        with held_to(Basis.HAL):
            _expect_uninitialized(subject, buffer.buffer_id, "after a failed copyFrom")


@checks.once("execute", Basis.VTS, _each_type_and_call)
def bad_use_is_refused(device: DeviceUnderTest, dtype: type, mode: Mode) -> None:
    """Tries each misuse for which the device allocates the buffer."""
    subject = _Subject(device, dtype)

    def run(tokens: dict[Slot, int]) -> Reply:
        return run_with(subject.prepared, subject.case, mode, tokens).result

    def token(*slots: Slot) -> int:
        return subject.filled(subject.buffer(*slots))

    reading, writing, other = token(_X), token(_SUM), subject.variant()
    uses = {
        "a buffer as input and output": dict.fromkeys((_X, _SUM), token(_X, _SUM)),
        "one buffer as two outputs": dict.fromkeys((_SUM, _TWICE), token(_SUM, _TWICE)),
        "a buffer at another index": {_Y: reading},
        "an output's buffer at another index": {_TWICE: writing},
        "an input's buffer as an output": {_SUM: reading},
        "an output's buffer as an input": {_X: writing},
    }
    for slot in (_X, _SUM):
        _invalid(f"with token 0 among the {slot[0]}, the execution", run({slot: 0}))
        foreign = subject.filled(try_allocate(device, other, [slot]))
        uses[f"another model's buffer among the {slot[0]}"] = {slot: foreign}
        # Tried at once, since a device may give the token to the next buffer.
        if subject.filled(released := subject.buffer(slot)):
            release(device.proxy.link, released.buffer_id)
            reply = run({slot: released.token})
            _invalid(f"with a released buffer among the {slot[0]}, the execution", reply)
    for text, tokens in uses.items():
        if all(tokens.values()):
            _invalid(f"with {text}, the execution", run(tokens))
    if empty := subject.buffer(_X).token:
        what = "with an uninitialized input, the execution"
        expect_status(what, run({_X: empty}), ErrorStatus.GENERAL_FAILURE)
    if both := token(_X, _Y):
        what = "with one buffer as two inputs, the execution"
        expect_status(what, run({_X: both, _Y: both}), ErrorStatus.NONE)
    if writing:
        expect_status("with a buffer as its output, it", run({_SUM: writing}), ErrorStatus.NONE)
    subject.any_buffer()


@checks.once("shapes", Basis.VTS, _each_type_and_call)
def shapes_must_fit_the_buffer(device: DeviceUnderTest, dtype: type, mode: Mode) -> None:
    subject = _Subject(device, dtype, dynamic=True)
    prepared, case, doubled = subject.prepared, subject.case, (2, *_SHAPE[1:])
    # The input's shape is fixed only by copyFrom, if the device allocates without one.
    source = subject.buffer(_X)
    buffers = {slot: subject.buffer(slot, dimensions=_SHAPE) for slot in (_X, _SUM)}
    buffers |= {_X: source} if source.token else {}
    require_any(buffers.values())
    tokens = {slot: subject.filled(buffer) for slot, buffer in buffers.items() if buffer.token}
    for slot in tokens:
        reply = run_with(prepared, case, mode, tokens, {slot: doubled}).result
        # Android's VTS makes no fenced execution of a model with unspecified dimensions.
        allowed = REFUSALS if mode is Mode.FENCED else (ErrorStatus.INVALID_ARGUMENT,)
        what = f"with dimensions that are not the buffer's among the {slot[0]}, it"
        expect_status(what, reply, *allowed)
    expect_success(run_with(prepared, case, mode, tokens))
    if not (misfit := subject.buffer(_SUM, dimensions=doubled)).token:
        return
    fill(device, misfit, np.resize(subject.x, doubled))
    stated = {_SUM: doubled} if mode is Mode.FENCED else None
    reply = run_with(prepared, case, mode, tokens | {_SUM: misfit.token}, stated).result
    if mode is Mode.FENCED and reply.launch is ErrorStatus.INVALID_ARGUMENT:
        return
    what = "with a result that does not fit its buffer, it"
    expect_status(what, reply, ErrorStatus.GENERAL_FAILURE)
    with held_to(Basis.HAL):
        after = proxy_of(device).copy_to(misfit.buffer_id, 2 * subject.x.nbytes)
        what = "after a failed execution, copyTo of its output"
        expect_status(what, after, ErrorStatus.GENERAL_FAILURE)
