"""Device buffers that are allocated, copied or used wrongly."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nnhal.client.builder import ModelBuilder, Spec
from nnhal.client.cases import Case, Expected
from nnhal.client.vts.harness.checks import Checks, Scope, each_of
from nnhal.client.vts.harness.device import DeviceUnderTest, Prepared
from nnhal.client.vts.harness.outcomes import REFUSALS, Basis, expect_status
from nnhal.client.vts.v1_3.buffers import allocate, fill, read, run_with
from nnhal.client.vts.v1_3.proxy import each_call, proxy_of
from nnhal.common.model.enums import ErrorStatus, OperandType, Version
from nnhal.common.model.graph import Array
from nnhal.common.model.replies import Mode, Reply
from nnhal.hal_v1_0.transport.pools import discard, release

checks = Checks("memory-domain")
_SHAPE = (1, 4, 4, 8)
_TYPES = {"float32": np.float32, "float16": np.float16, "quant8": np.uint8, "signed": np.int8}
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
    allocate(
        device, subject.prepared, [_X, _SUM]
    )  # A valid call, so only the flaws can cause refusals.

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
        # A device that has one of these has the other.
        others["type"] = {"dtype": np.int8 if dtype is np.uint8 else np.uint8}
    for difference, changes in others.items():
        models = [own, subject.variant(**changes).id]
        for inputs, outputs in (([role, second], []), ([role], [second]), ([], [role, second])):
            refused(f"roles that differ in {difference}", models, inputs, outputs)


@checks.once("allocate/scalar", Basis.VTS)
def scalar_has_no_dimensions(device: DeviceUnderTest) -> None:
    builder = ModelBuilder()
    x, activation = builder.input(_SHAPE), builder.input((), OperandType.INT32)
    prepared = device.prepare(builder.finish(builder.add(x, x, activation=activation)))
    allocate(device, prepared, [_Y])
    buffer = proxy_of(device).allocate([prepared.id], [(0, 1, 1.0)], [], (1,))
    expect_status("with dimensions for a scalar, allocate", buffer, *REFUSALS)


def _invalid(what: str, reply: Reply) -> None:
    expect_status(what, reply, ErrorStatus.INVALID_ARGUMENT)


def _expect_uninitialized(subject: _Subject, buffer_id: str, when: str) -> None:
    reply = proxy_of(subject.device).copy_to(buffer_id, subject.x.nbytes)
    expect_status(f"{when}, copyTo", reply, ErrorStatus.GENERAL_FAILURE)


@checks.once("copy", Basis.VTS, _each_type_and_shape)
def bad_copy_is_refused(device: DeviceUnderTest, dtype: type, dynamic: bool) -> None:
    subject, proxy = _Subject(device, dtype, dynamic), proxy_of(device)
    buffer, data = allocate(device, subject.prepared, [_X]), subject.x.tobytes()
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
        read(device, buffer, subject.x)
        _invalid(f"copyFrom with {text}", proxy.copy_from(buffer.buffer_id, contents, dimensions))
        _expect_uninitialized(subject, buffer.buffer_id, "after a failed copyFrom")


@checks.once("execute", Basis.VTS, _each_type_and_call)
def bad_use_is_refused(device: DeviceUnderTest, dtype: type, mode: Mode) -> None:
    subject = _Subject(device, dtype)
    prepared, case = subject.prepared, subject.case

    def token(*slots: tuple[str, int], of: Prepared = prepared) -> int:
        return fill(device, allocate(device, of, slots), subject.x).token

    anywhere, released = token(_X, _Y, _SUM, _TWICE), allocate(device, prepared, [_X, _SUM])
    release(device.proxy.link, fill(device, released, subject.x).buffer_id)
    foreign = token(_X, _SUM, of=subject.variant())
    uses = {
        "a buffer as input and output": {_X: anywhere, _SUM: anywhere},
        "one buffer as two outputs": {_SUM: anywhere, _TWICE: anywhere},
        "a buffer at another index": {_Y: token(_X)},
        "an output's buffer at another index": {_TWICE: token(_SUM)},
        "an input's buffer as an output": {_SUM: token(_X)},
        "an output's buffer as an input": {_X: token(_SUM)},
    }
    for slot in (_X, _SUM):
        for text, bad in (
            ("token 0", 0),
            ("a released", released.token),
            ("another model's", foreign),
        ):
            uses[f"{text} buffer among the {slot[0]}"] = {slot: bad}
    for text, tokens in uses.items():
        _invalid(f"with {text}, the execution", run_with(prepared, case, mode, tokens))
    empty = {_X: allocate(device, prepared, [_X]).token}
    reply = run_with(prepared, case, mode, empty)
    expect_status("with an uninitialized input, the execution", reply, ErrorStatus.GENERAL_FAILURE)
    reply = run_with(prepared, case, mode, {_X: anywhere, _Y: anywhere})
    expect_status("with one buffer as two inputs, the execution", reply, ErrorStatus.NONE)


@checks.once("shapes", Basis.VTS, _each_type_and_call)
def shapes_must_fit_the_buffer(device: DeviceUnderTest, dtype: type, mode: Mode) -> None:
    subject = _Subject(device, dtype, dynamic=True)
    prepared, case, doubled = subject.prepared, subject.case, (2, *_SHAPE[1:])
    source = fill(device, allocate(device, prepared, [_X]), subject.x).token
    other = allocate(device, prepared, [_TWICE], _SHAPE).token
    result = allocate(device, prepared, [_SUM], _SHAPE)
    tokens = {_X: source, _SUM: result.token, _TWICE: other}
    expect_status("the execution", run_with(prepared, case, mode, tokens), ErrorStatus.NONE)
    for slot in (_X, _SUM):
        reply = run_with(prepared, case, mode, tokens, {slot: doubled})
        _invalid(f"with dimensions that are not the buffer's among the {slot[0]}, it", reply)
    misfit = fill(
        device, allocate(device, prepared, [_SUM], doubled), np.resize(subject.x, doubled)
    )
    reply = run_with(prepared, case, mode, tokens | {_SUM: misfit.token})
    expect_status(
        "with a result that does not fit its buffer, it", reply, ErrorStatus.GENERAL_FAILURE
    )
    after = proxy_of(device).copy_to(misfit.buffer_id, 2 * subject.x.nbytes)
    expect_status(
        "after a failed execution, copyTo of its output", after, ErrorStatus.GENERAL_FAILURE
    )
