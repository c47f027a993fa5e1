"""Broken uses of what 1.2 adds to models and requests."""

from collections.abc import Iterator
from functools import partial

from nnhal.client.vts.harness.checks import Checks, each_mode
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.judge import expect_bare_error
from nnhal.client.vts.harness.mutation import Mutant, expect_model_refused, model_mutation
from nnhal.client.vts.harness.outcomes import Basis, expect, expect_refusal, expect_status
from nnhal.client.vts.harness.probes import probe, probe_model
from nnhal.client.vts.v1_0.edits import set_operand
from nnhal.client.vts.v1_0.operand_mutations import base_operands
from nnhal.common.model.enums import ErrorStatus, Version
from nnhal.common.model.graph import Model
from nnhal.common.model.replies import Mode
from nnhal.hal_v1_0.convert import Wire

checks = Checks("validation")
_ABSENT = "org.nnhal.no_such_extension"


@model_mutation(checks, "extra-params", Basis.HAL)
def wrong_extra_params(model: Model, version: Version) -> Iterator[Mutant]:
    for index, operand, kind in base_operands(model):
        name = f"operand {index} ({kind.name})"
        yield Mutant(f"extension parameters on {name}", set_operand(index, extension=b"\0"))
        if not (quant := operand.channel_quant):
            scales = [1.0] * (operand.dimensions or (1,))[0]
            yield Mutant(f"channelQuant on {name}", partial(_set_quant, index, scales, 0))
            continue
        good, axis = list(quant.scales), quant.channel_dim
        for text, scales, dim in (
            ("a channel scale too few", good[:-1], axis),
            ("a channel scale too many", [*good, 1.0], axis),
            ("a channel scale of 0", [*good[:-1], 0.0], axis),
            ("a negative channel scale", [-1.0, *good[1:]], axis),
            ("a channelDim past the rank", good, len(operand.dimensions)),
        ):
            yield Mutant(f"{text} on {name}", partial(_set_quant, index, scales, dim), text)
        yield Mutant(f"no channelQuant on {name}", partial(_clear_params, index), "none")


def _set_quant(index: int, scales: list[float], channel_dim: int, wire: Wire) -> None:
    wire.operands[index].channel_quant.scales[:] = scales
    wire.operands[index].channel_quant.channel_dim = channel_dim


def _clear_params(index: int, wire: Wire) -> None:
    wire.operands[index].ClearField("extra_params")


@checks.once("extension-prefixes", Basis.PROTOCOL)
def prefixes_are_one_to_one(device: DeviceUnderTest) -> None:
    """Checks that bad prefix tables are refused, and an unknown extension is only declined."""
    with device.proxy.sent_model(probe_model()) as wire:
        device.proxy.codec.flat(wire).operations[0].type = 1 << 16
        for text, entries in (
            ("an extension prefix that is not listed", [(_ABSENT, 2)]),
            ("one prefix for two extensions", [(_ABSENT, 1), (f"{_ABSENT}2", 1)]),
            ("two prefixes for one extension", [(_ABSENT, 1), (_ABSENT, 2)]),
            ("an illegal extension name", [("NoDots", 1)]),
            ("", [(_ABSENT, 1)]),
        ):
            del wire.extension_name_to_prefix[:]
            for name, prefix in entries:
                wire.extension_name_to_prefix.add(name=name, prefix=prefix)
            if text:
                expect_model_refused(device, wire, text)
        reply = device.proxy.supported_operations(wire)
    expect_status("getSupportedOperations on an unknown extension", reply, ErrorStatus.NONE)
    expect(list(reply.operations) == [False], "an unknown extension's operation is not declined")


@checks.once("measure", Basis.PROTOCOL, each_mode)
def unknown_measure_is_refused(device: DeviceUnderTest, mode: Mode) -> None:
    made = probe(device)
    for measure in (-1, 2):
        what = f"with MeasureTiming {measure}, the execution"
        result = made.prepared.run(made.case(), mode, measure).result
        expect_refusal(what, result)
        expect_bare_error(what, result)
    made.prepared.verify(made.case(), mode)
