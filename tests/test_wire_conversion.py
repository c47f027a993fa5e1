"""Wire conversion loses nothing, and a device refuses the values that proto3 lets through."""

from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nnhal.client.library.connection import Connection, proxy_class
from nnhal.client.vts.harness.probes import probe_model
from nnhal.common import ErrorStatus, Version
from nnhal.common.model.enums import OperandLifeTime, OperandType
from nnhal.common.model.graph import ChannelQuant, ExtensionOperandType, Model, Operand, Operation
from nnhal.common.model.operation_type import OperationType
from nnhal.server import Server
from nnhal.server.versions import installed_versions
from tests.sampling import sized
from tests.support import built_in_cases

FLOAT32 = st.floats(width=32, allow_nan=False)


def members(enum, version):
    """AIDL has dropped the OEM types and operation."""
    return [m for m in enum if m.since <= version and not (version.aidl and "OEM" in m.name)]


def through_the_wire(model, version):
    codec = proxy_class(version).codec
    wire, pools = codec.write_model(model)
    return codec.read_model(type(wire).FromString(wire.SerializeToString()), pools)


@st.composite
def operands(draw, version):
    kinds = st.sampled_from([k for k in members(OperandType, version) if k.name != "SUBGRAPH"])
    extents = st.integers(0, 2 ** (31 if version.aidl else 32) - 1)
    extras = {}
    if version >= Version.V1_2:
        names = st.sampled_from(["a.b", "com.example.c"])
        kinds |= st.builds(ExtensionOperandType, names, st.integers(0, 0xFFFF))
        quant = st.builds(ChannelQuant, st.lists(FLOAT32, max_size=3).map(tuple), extents)
        choices = [{}, {"channel_quant": quant}, {"extension_params": st.binary()}]
        extras = draw(st.one_of(map(st.fixed_dictionaries, choices)))
    lifetime = draw(st.sampled_from(list(OperandLifeTime)[:6]))
    return Operand(
        draw(kinds),
        tuple(draw(st.lists(extents, max_size=4))),
        lifetime,
        draw(FLOAT32),
        draw(st.integers(-(2**31), 2**31 - 1)),
        value=draw(st.binary(min_size=1)) if lifetime.is_constant else None,
        **extras,
    )


@st.composite
def models(draw, version):
    """Well-formed messages, which need not be valid models."""
    listed = tuple(draw(st.lists(operands(version), min_size=1, max_size=6)))
    indexes = st.lists(st.integers(0, len(listed) - 1), max_size=4).map(tuple)
    kinds = st.sampled_from(members(OperationType, version))
    operations = tuple(draw(st.lists(st.builds(Operation, kinds, indexes, indexes), max_size=3)))
    relaxed = version >= Version.V1_1 and draw(st.booleans())
    return Model(listed, operations, draw(indexes), draw(indexes), relaxed)


@pytest.mark.parametrize("version", installed_versions(), ids=str)
@settings(derandomize=True, deadline=None, max_examples=sized(20, 60))
@given(data=st.data())
def test_any_model_comes_back_the_same(version, data):
    model = data.draw(models(version))
    assert through_the_wire(model, version) == model


@pytest.mark.parametrize("version", installed_versions(), ids=str)
def test_every_built_in_model_comes_back_the_same(version):
    for case in built_in_cases():
        if case.version <= version:
            assert through_the_wire(case.model, version) == case.model, case.name


@pytest.mark.parametrize("version", installed_versions(), ids=str)
def test_the_protos_enums_are_the_hals(version):
    messages = [proxy_class(v).codec.messages for v in installed_versions() if v <= version]
    for enum in (OperandType, OperationType):
        wire = next(getattr(m, enum.__name__) for m in messages[::-1] if hasattr(m, enum.__name__))
        newest = max(each for each in Version if each.package == version.package)
        assert dict(wire.items()) == {m.name: m.value for m in members(enum, newest)}


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        ("operands", "type", 77, "operand 0: type 77 is no OperandType"),
        ("operands", "type", 8, "operand 0: type 8 (TENSOR_FLOAT16) needs HAL 1.2, but the model"),
        ("operands", "lifetime", 9, "operand 0: lifetime 9 is no OperandLifeTime"),
        ("operands", "number_of_consumers", 2, "numberOfConsumers 2, but operations read it 1"),
        ("operations", "type", -1, "operation 0: type -1 is no OperationType"),
        ("operations", "type", 36, "operation 0: type 36 (SUB) needs HAL 1.1"),
    ],
)
def test_a_refusal_names_the_place_and_the_server_carries_on(part, field, value, message):
    with Server() as server, closing(Connection(server.address)) as connection:
        proxy = connection.proxy("1.0")
        with proxy.sent_model(probe_model()) as wire:
            setattr(getattr(wire, part)[0], field, value)
            for reply in (proxy.supported_operations(wire), proxy.prepare(wire)):
                assert reply.status is ErrorStatus.INVALID_ARGUMENT
                assert message in reply.message
        with proxy.sent_model(probe_model()) as wire:
            assert proxy.prepare(wire).status is ErrorStatus.NONE
