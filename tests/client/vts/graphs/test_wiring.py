"""The wiring patterns catch a compiler's mistakes, on a device with few operations or one type."""

import numpy as np
import pytest

from nnhal.client.cases.compare import mismatch
from nnhal.client.vts.graphs.kinds import KINDS
from nnhal.client.vts.graphs.network import with_bounds
from nnhal.client.vts.graphs.patterns import PATTERNS, wiring_tests
from nnhal.client.vts.graphs.pruning import accepted_part
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.common.model.enums import Version
from nnhal.common.validation.models import validate_model
from tests.client.vts.graphs.served import Small, altered, failures, of_type, outcomes, planned
from tests.sampling import sized
from tests.support import ROOT, fault_of

WRITTEN = {
    each.choice.name: each for v in Version for each in wiring_tests(v, sized(False, full=True))
}
TYPES = ["FLOAT32", "FLOAT16", "QUANT8_ASYMM", "QUANT8_ASYMM_SIGNED"]


def readers(model, node):
    index = node.outputs[0].index
    return {other.op.name for other in model.nodes if index in other.operation.inputs}


def writer(model, tensor):
    return next((node for node in model.nodes if tensor.index in node.operation.outputs), None)


def limits(values):
    return (np.finfo if values.dtype.kind == "f" else np.iinfo)(values.dtype)


def pad_folded_into_pool(model, node, tensors, result):
    """The border no longer takes part in the maximum."""
    if node.op.name == "PAD" and readers(model, node) == {"MAX_POOL_2D"}:
        x = node.argument("x", tensors).data
        return np.pad(x, node["paddings"].data, constant_values=limits(x).min)
    return None


def relu_fused_into_output(model, node, tensors, result):
    output = node.outputs[0]
    if "RELU" in readers(model, node) and output.index in model.model.output_indexes:
        return np.maximum(result, result.dtype.type(output.zero_point))
    return None


def transposes_always_cancel(model, node, tensors, result):
    before = writer(model, node.inputs[0])
    if before and before.inputs[0].shape == result.shape:
        return np.transpose(tensors[node.inputs[0].index].data, np.argsort(before["perm"].data))
    return None


def ninth_part_forgotten(model, node, tensors, result):
    parts = [tensor.data for tensor in node.argument("x", tensors)]
    if len(parts) > 8:
        return np.concatenate([*parts[:8], parts[0], *parts[9:]], node["axis"])
    return None


def sum_written_over_its_operand(model, node, tensors, result):
    """It checks that the operand is a result, but not that nothing else needs it."""
    x = tensors[node.inputs[0].index]
    if writer(model, node.inputs[0]) and x.shape == result.shape:
        x.data[...] = result


def packed_weights_keep_the_first_bias(model, node, tensors, result):
    first = next(each for each in model.nodes if each.inputs[1].index == node.inputs[1].index)
    if first is not node:
        bias, others = node.inputs[2], list(tensors)
        others[bias.index] = bias.holding(first.inputs[2].data)
        packed = node.call(node.op.pack, others)
        names = node.wanted_by(node.op.kernel)
        return node.op.kernel(**{n: node.argument(n, others) for n in names}, packed=packed)
    return None


def mean_broadcast_from_first_batch(model, node, tensors, result):
    if node.op.name == "MEAN" and "SUB" in readers(model, node):
        return np.broadcast_to(result[:1], result.shape).copy()
    return None


def requantization_dropped(model, node, tensors, result):
    if node.op.name == "QUANTIZE" and (before := writer(model, node.inputs[0])):
        real, x = tensors[node.inputs[0].index].data, before.inputs[0]
        return x.from_real(real) if x.dtype == result.dtype else None
    return None


MISTAKES = [
    ("PAD MAX_POOL_2D", pad_folded_into_pool, "pad_before_max_pool"),
    ("DEPTHWISE_CONV_2D RELU", relu_fused_into_output, "relu_after_depthwise"),
    ("TRANSPOSE", transposes_always_cancel, "transposes_in_a_row"),
    ("CONCATENATION", ninth_part_forgotten, "wide_concatenations"),
    ("ADD", sum_written_over_its_operand, "nested_skips"),
    ("FULLY_CONNECTED", packed_weights_keep_the_first_bias, "weights_shared_by_fully"),
    ("MEAN SUB", mean_broadcast_from_first_batch, "own_mean_sub"),
]


@pytest.mark.parametrize(("operations", "mistake", "pattern"), MISTAKES)
def test_a_mistake_fails_in_each_type(operations, mistake, pattern):
    only = f"wiring_{pattern}.*/sync"
    failed = failures(Small(operations, mistake), only)
    failed += failures(Small(operations, mistake, of_type("TENSOR_FLOAT16")), only)
    assert {result.case.model.operands[0].type.name[7:] for result in failed} == set(TYPES)
    assert outcomes(Small(operations), only) == {Outcome.PASSED}


def any_transpose_becomes_a_flag(model, node, tensors, result):
    if node.op.name == "TRANSPOSE" and readers(model, node) == {"BATCH_MATMUL"}:
        return node.argument("x", tensors).data.swapaxes(-1, -2)
    return None


def fused_attention_takes_the_last_axis(model, node, tensors, result):
    if node.op.name == "SOFTMAX" and node["axis"] == 2:
        return result.swapaxes(-1, -2)
    return None


def mirror_folded_into_same_padding(model, node, tensors, result):
    if node.op.name == "MIRROR_PAD" and readers(model, node) == {"CONV_2D"}:
        x = node.argument("x", tensors)
        return np.pad(x.data, node["paddings"].data, constant_values=x.zero_point)
    return None


@pytest.mark.parametrize(
    ("mistake", "pattern"),
    [
        (any_transpose_becomes_a_flag, "transposed_factors"),
        (fused_attention_takes_the_last_axis, "near_attention"),
        (mirror_folded_into_same_padding, "mirror_before_conv_2d"),
    ],
)
def test_a_mistake_in_an_aidl_operation_fails_in_float_and_quantized(mistake, pattern):
    cases = [each.case(0) for name, each in WRITTEN.items() if f"_wiring_{pattern}_" in name]
    assert len(cases) >= 2
    for case in cases:
        assert fault_of(case) is None
        assert mismatch(case, altered(validate_model(case.model), mistake).run(case.inputs))


def test_a_dropped_pair_of_conversions_fails():
    device = Small("QUANTIZE DEQUANTIZE", requantization_dropped)
    assert len(failures(device, "wiring_dequantize_then_quantize")) == 2


@pytest.mark.parametrize("kind", TYPES)
def test_a_rare_pattern_takes_the_one_type_that_a_device_has(kind):
    takes, only = of_type(f"TENSOR_{kind}"), "wiring_relu_after_mul"
    assert failures(Small("MUL RELU", relu_fused_into_output, takes), only)
    assert outcomes(Small("MUL RELU", takes=takes), only) == {Outcome.PASSED}


def test_a_declined_part_hides_no_mistake_and_never_passes():
    def takes(node):
        return len(node.inputs) <= 10

    only = "wiring_wide_concatenations_any_float"
    assert failures(Small("CONCATENATION", ninth_part_forgotten, takes), only)
    assert outcomes(Small("CONCATENATION", takes=takes), only) == {Outcome.UNSUPPORTED}


def test_the_accepted_part_has_only_what_its_outputs_need():
    written = WRITTEN["v1_1_wiring_pad_before_conv_2d_any_float"]
    whole = written.case(0)
    part = with_bounds(accepted_part(whole, [False, True, True, True, True, False]))
    assert [each.type.name for each in part.model.operations] == ["PAD", "CONV_2D"]
    assert np.array_equal(part.outputs[0].values, whole.outputs[1].values)
    assert accepted_part(whole, [False, True] * 3) is None


@pytest.mark.parametrize("name", list(WRITTEN)[:: sized(23, full=1)])
def test_the_reference_passes_and_a_slip_in_any_operation_fails(name):
    written = WRITTEN[name]
    case = written.case(0)
    model = validate_model(case.model)
    assert model.version <= case.version
    assert fault_of(case) is None
    part = validate_model(accepted_part(case, [True] * len(model.nodes)).model)
    for index in range(len(model.nodes)) if len(part.nodes) == len(model.nodes) else ():

        def slip(model, node, tensors, result, index=index):
            values = result.ravel()
            shifted = np.roll(values, 1) if np.ptp(values) else values // 2
            return shifted.reshape(result.shape) if node.index == index else None

        assert mismatch(case, altered(model, slip).run(case.inputs)), model.nodes[index]


def test_each_interface_has_the_patterns_that_it_can_express():
    def patterns(interface):
        names = [test.case_name for test in planned(interface) if test.suite == "random"]
        return {stem for stem in PATTERNS if any(f"_wiring_{stem}_" in name for name in names)}

    later = {s for s, each in PATTERNS.items() if min(filter(None, map(each.version, KINDS))).aidl}
    assert patterns(Version.V1_3) == set(PATTERNS) - later
    assert {"attention", "mirrors_in_a_row"} <= later
    oldest = patterns(Version.V1_0)
    assert {"residual", "wide_concatenations", "weights_shared_by_conv_2d"} <= oldest
    assert "pad_before_conv_2d" not in oldest
    assert outcomes(None, "wiring_residual", Version.V1_0) == {Outcome.PASSED}


def test_ids_are_unique_and_an_exhaustive_run_keeps_them():
    usual, every = ([test.id for test in planned(exhaustive=each)] for each in (False, True))
    assert len(set(every)) == len(every)
    assert set(usual) < set(every)


def test_the_manual_names_every_pattern():
    manual = (ROOT / "docs/random-graphs.md").read_text()
    writers = {getattr(each.write, "func", each.write).__name__ for each in PATTERNS.values()}
    assert {name for name in writers if f"`{name}`" not in manual} == set()
