"""Extensions from the builder to a driver's kernel, over a real server."""

import contextlib
import math
import subprocess
import sys

import numpy as np
import pytest

from examples.exp_extension import NAME, Exp, ExpDriver
from nnhal.client import InvalidParameter, ModelBuilder, Spec, connect, load_cases
from nnhal.client.cases.compare import mismatch
from nnhal.client.library.connection import Connection
from nnhal.client.library.local_server import local_server
from nnhal.common import (
    ErrorStatus,
    Extension,
    ExtensionOperandType,
    ExtensionOperationType,
    GeneralFailure,
    InvalidArgument,
    InvalidModel,
    Op,
    OperandType,
    Version,
    require,
)
from nnhal.common.operations.signature import Types, forms, tensor
from nnhal.server import ReferenceDriver, Server
from tests.support import ROOT

FIXED_POINT = "com.example.fixed_point"
# 64-bit integers; an operand's parameters are one byte, the number of fraction bits.
FIXED = ExtensionOperandType(FIXED_POINT, 7, is_tensor=True, byte_size=8)


class Rescale(Op, code=ExtensionOperationType(FIXED_POINT, 0xFFFF)):
    name = "RESCALE"
    inputs = forms(tensor("x", FIXED))
    outputs = forms(tensor("output", "U"))
    types = (Types(Version.V1_2, U=(OperandType.TENSOR_FLOAT32, FIXED)),)

    @staticmethod
    def check(x):
        require(len(x.operand.extension_params or b"") == 1, "x", "needs its fraction bits")

    @staticmethod
    def shape(x):
        return x.shape

    @staticmethod
    def kernel(x, output):
        real = x.data.view(np.int64) / 2 ** x.operand.extension_params[0]
        if output.type != FIXED:
            return real
        return (real * 2 ** output.operand.extension_params[0]).astype(np.int64).view(FIXED.dtype)


class BothDriver(ReferenceDriver):
    extensions = (*ExpDriver.extensions, Extension(FIXED_POINT, [Rescale], [FIXED]))


@pytest.fixture(scope="module")
def address():
    with Server(BothDriver()) as server:
        yield server.address


@pytest.fixture
def device(address):
    with connect(address) as device:
        yield device


@pytest.fixture
def connection(address):
    with contextlib.closing(Connection(address)) as connection:
        yield connection


def exp_model(dtype=np.float32, **parameters):
    b = ModelBuilder()
    return b.finish(b.operation(Exp, b.input((None,), dtype), **parameters))


def mixed_builder():
    """Both extensions and a standard operation; `output 1` has the extension's type."""
    b = ModelBuilder()
    x = b.input((2,), FIXED, extension_params=b"\2")
    offset = b.constant(np.int64([1, -1]), FIXED, extension_params=b"\1")
    total = b.add(b.operation(Rescale, x), b.operation(Rescale, offset))
    finer = b.operation(Rescale, x, out=Spec(type=FIXED, extension_params=b"\4"))
    b.finish(b.operation(Exp, total, base=2.0), finer)
    return b


def test_a_device_lists_its_extensions_and_their_types(device):
    exp, fixed = device.info().extensions
    assert (exp.name, list(exp.operand_types), fixed.name) == (NAME, [], FIXED_POINT)
    assert [(t.code, t.is_tensor, t.byte_size) for t in fixed.operand_types] == [(7, True, 8)]


@pytest.mark.parametrize(
    ("dtype", "parameters", "wanted"),
    [
        (np.float32, {}, [1 / math.e, 1, math.e**2]),
        (np.float16, {"base": 4.0, "scale": 0.5, "shift": 1.0}, [2, 4, 16]),
        (np.int32, {"base": 10.0, "scale": 5.0}, [0, 1, 2**31 - 1]),
    ],
)
def test_exp_computes_its_formula(device, dtype, parameters, wanted):
    with device.prepare(exp_model(dtype, **parameters)) as prepared:
        (output,) = prepared.execute([[-1, 0, 2]])
    assert output.dtype == dtype
    np.testing.assert_allclose(output, wanted, rtol=1e-6)


@pytest.mark.parametrize("mode", ["async", "sync", "stream_burst", "local_burst"])
def test_extension_types_carry_their_parameters(device, mode):
    with device.prepare(mixed_builder().model) as prepared:
        power, finer = prepared.execute([np.int64([6, 14])], mode)
    assert (power.tolist(), finer.view(np.int64).tolist()) == ([4, 8], [24, 56])


def test_extensions_work_on_an_aidl_device():
    with Server(BothDriver(), "aidl4") as server, connect(server.address) as device:
        assert device.info().extensions[1].operand_types[0].byte_size == 8
        model = mixed_builder().model
        cache = device.prepare(model, cache_token=bytes(32)).cache
        prepared = device.prepare_from_cache(model, cache)
        for mode in ("sync", "stream_burst", "fenced", "reusable"):
            power, finer = prepared.execute([np.int64([6, 14])], mode)
            assert (power.tolist(), finer.view(np.int64).tolist()) == ([4, 8], [24, 56])


def test_a_saved_case_runs_without_the_definitions(device, tmp_path):
    builder = mixed_builder()
    builder.save_case(tmp_path / "mixed.jsonl", "mixed", [np.int64([6, 14])])
    (case,) = load_cases(tmp_path)
    assert case.model == builder.model
    with device.prepare(case.model) as prepared:
        assert mismatch(case, prepared.execute(case.inputs)) is None
        assert "output 0[index 1]" in mismatch(case, prepared.execute([np.int64([6, 15])]))


def test_an_extensions_rules_hold_in_the_builder_and_on_the_device(device):
    with pytest.raises(InvalidParameter, match=r"\(base\) is -2.0, must be positive"):
        exp_model(base=-2.0)
    b = ModelBuilder()
    model = b.finish(b.operation(Exp, b.input((1,)), base=b.input((), OperandType.FLOAT32)))
    with device.prepare(model) as prepared, pytest.raises(GeneralFailure, match="EXAMPLE_EXP"):
        prepared.execute([[1], -2.0])


def test_two_definitions_of_one_code_cannot_share_a_model():
    class Twin(Exp, code=Exp.code):
        pass

    b = ModelBuilder()
    y = b.operation(Exp, b.input((1,)))
    with pytest.raises(InvalidParameter, match="twice"):
        b.operation(Twin, y)


def signed(prefix, code):
    return int(np.uint32(prefix << 16 | code).view(np.int32))


def with_prefixes(connection, fixed, exp):
    """The mixed model on the wire, under these prefixes."""
    wire, _ = connection.proxy().codec.write_model(mixed_builder().model)
    chosen, renamed = {FIXED_POINT: fixed, NAME: exp}, {}
    for entry in wire.extension_name_to_prefix:
        renamed[entry.prefix] = chosen[entry.name]
        entry.prefix = chosen[entry.name]
    for each in (*wire.operands, *wire.operations):
        if prefix := each.type >> 16:
            each.type = signed(renamed[prefix], each.type & 0xFFFF)
    return wire


@pytest.mark.parametrize("prefixes", [(2, 1), (0x7FFF, 0x8000), (0xFFFF, 0xABCD)], ids=str)
def test_any_legal_prefix_will_do(connection, prefixes):
    proxy, wire = connection.proxy(), with_prefixes(connection, *prefixes)
    wire.extension_name_to_prefix.add(name="com.example.unused", prefix=9)
    assert proxy.supported_operations(wire).check().operations == (True,) * 5
    assert proxy.prepare(wire).check().model_id
    assert proxy.codec.read_model(wire, []) == mixed_builder().model


BREAKAGES = {
    "repeats an earlier": lambda w: w.extension_name_to_prefix.add(name="a.b", prefix=1),
    "repeats an earlier name": lambda w: w.extension_name_to_prefix.add(name=NAME, prefix=3),
    "prefix 0 must be from 1": lambda w: w.extension_name_to_prefix.add(name="a.b", prefix=0),
    "prefix 65536 must be": lambda w: w.extension_name_to_prefix.add(name="a.b", prefix=2**16),
    "the name 'Exp' must be": lambda w: w.extension_name_to_prefix.add(name="Exp", prefix=3),
    "does not have its prefix 2": lambda w: w.extension_name_to_prefix.pop(),
    "its prefix 40000": lambda w: setattr(w.operands[0], "type", signed(40000, 7)),
    "has no operation 5": lambda w: setattr(w.operations[4], "type", signed(2, 5)),
    "has no type 8": lambda w: setattr(w.operands[0], "type", signed(1, 8)),
    "needs its fraction bits": lambda w: w.operands[0].ClearField("extension"),
    "only extension types take": lambda w: setattr(w.operands[2], "extension", b"\1"),
    "its type and shape need 16": lambda w: setattr(w.operands[1].location, "length", 8),
}


@pytest.mark.parametrize("cause", BREAKAGES)
def test_a_broken_use_of_an_extension_is_refused(connection, cause):
    proxy, wire = connection.proxy(), with_prefixes(connection, 1, 2)
    BREAKAGES[cause](wire)
    for reply in (proxy.supported_operations(wire), proxy.prepare(wire)):
        assert reply.status is ErrorStatus.INVALID_ARGUMENT
        assert cause in reply.message


def test_a_device_without_an_extension_declines_just_its_operations():
    model, reason = mixed_builder().model, f"the device does not have the extension {FIXED_POINT}"
    with Server(ExpDriver()) as server, connect(server.address) as device:
        assert device.declined(model) == dict.fromkeys([0, 1, 3], reason)
        with pytest.raises(InvalidArgument, match=f"is declined: {reason}"):
            device.prepare(model)


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_older_interfaces_refuse_extensions(address, connection, version):
    with connect(address, version) as device:
        assert not device.info().extensions
        with pytest.raises(InvalidModel, match=r"needs HAL 1\.2"):
            device.prepare(exp_model())
    b, proxy = ModelBuilder(), connection.proxy(version)
    wire, _ = proxy.codec.write_model(b.finish(b.floor(b.input((1,)))))
    wire.operations[0].type = signed(1, 0)
    assert proxy.prepare(wire).status is ErrorStatus.INVALID_ARGUMENT


def test_the_examples_two_commands(monkeypatch):
    monkeypatch.chdir(ROOT)
    with local_server(flags=["--driver", "examples.exp_extension:ExpDriver"]) as target:
        command = [sys.executable, "-m", "examples.exp_extension", target]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed == "[ 2.  4.  8. 16.]\n"
