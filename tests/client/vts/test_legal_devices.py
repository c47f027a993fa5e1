"""What the HAL leaves open fails no device, and the wrong device next to each still fails."""

import functools
import re
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from nnhal.client import ModelBuilder, load_cases, save_cases
from nnhal.client.library.connection import Connection, proxy_class
from nnhal.client.vts.harness.checks import SUITES, Target
from nnhal.client.vts.harness.corpus import Corpus
from nnhal.client.vts.harness.latitude import allowed_refusals, without_undefined_borders
from nnhal.client.vts.harness.mutation import is_valid
from nnhal.client.vts.harness.plan import Selection, all_tests
from nnhal.client.vts.harness.runner import Runner
from nnhal.client.vts.v1_0 import operand_mutations, operation_mutations
from nnhal.common import ErrorStatus, Executor, GeneralFailure, Version
from nnhal.common.model.enums import FenceState
from nnhal.common.runtime.executor import ReferenceCompiler
from nnhal.common.runtime.runner import GraphRunner
from nnhal.server import ReferenceDriver, Server
from nnhal.server.alterations import Catalog
from nnhal.server.interception import layer_of
from tests.support import ROOT, android_cases, built_in_cases, named, needs_shared

TARGETS = [Target(interface, cases) for interface in Version for cases in Version]


@functools.cache
def corpus(*cases):
    return Corpus(cases, False)


@functools.cache
def planned(suites, *cases):
    targets = [target for target in TARGETS if target.cases <= target.interface]
    return all_tests(Selection(suites=suites), targets, corpus(*cases))


@pytest.fixture
def verdicts(monkeypatch):
    """Runs the tests that match `ids`, and returns their kinds of verdict.

    `edit(method, request, reply)` may change each reply of the device, except in a burst.
    """

    def run(ids, driver=None, edit=lambda method, request, reply: None, cases=()):
        def wrap(path, handler, call):
            def edited(request, reply):
                edit(path.rpartition("/")[2], request, reply)
                return reply

            if handler.request_streaming or "/nnhal." not in path or "IHost" in path:
                return call
            if handler.response_streaming:
                return lambda request, context: (edited(request, r) for r in call(request, context))
            return lambda request, context: edited(request, call(request, context))

        monkeypatch.setattr("nnhal.server.hosting.FAULTS", faults := Catalog("fault"))

        @faults.on_parts()
        def edits(parts):
            parts.layers.append(layer_of(wrap))

        with (
            Server(driver, "1.3", faults=["edits"]) as server,
            closing(Connection(server.address)) as connection,
            closing(Runner(connection)) as runner,
        ):
            tests = planned(tuple(suite for suite in SUITES if suite in ids), *cases)
            results = [runner.run(test) for test in tests if re.fullmatch(ids, test.id)]
        print(Counter((r.outcome, r.message, *r.warnings) for r in results))
        return {
            "warned" if r.warnings and r.outcome == "passed" else r.outcome.value for r in results
        }

    return run


class Changed(ReferenceDriver):
    """The reference, with `change(model, outputs)` applied to each execution's outputs."""

    def __init__(self, change):
        self.change = change

    def prepare(self, model):
        run = Executor(model).run
        return SimpleNamespace(run=lambda inputs: self.change(model, run(inputs)))


def refuse(model, outputs):
    raise GeneralFailure("no")


@pytest.mark.parametrize(
    ("ids", "verdict"),
    [
        ("1.0/execute/shapes_float32_input_extent_fixed_by_request/async", "unsupported"),
        ("1.2/execute/shapes_float32_(inputs|temporaries|outputs)_of_.*/sync", "unsupported"),
        ("1.3/fenced/shapes_float32_outputs_of_unknown_extents/fenced", "unsupported"),
        ("1.2/execute/depthwise_conv_2d_float32_zero_sized_batch/sync", "unsupported"),
        ("1.2/execute/(add_float32|conv_2d_quant8)_zero_sized_batch/sync", "failed"),
        ("1.2/execute/(add_float32_same_shape|lstm_float32_cifg_peephole_fed)/sync", "failed"),
    ],
)
def test_only_a_model_that_is_not_fully_specified_may_be_refused(verdicts, ids, verdict):
    assert verdicts(ids, Changed(refuse)) == {verdict}


@needs_shared
@pytest.mark.full
def test_none_of_androids_vectors_may_be_refused():
    sound = (case for case in android_cases() if not case.expect_failure)
    assert [case.name for case in sound if allowed_refusals(case.model, case)] == []


def test_every_built_in_graph_has_an_input():
    for case in built_in_cases():
        assert all(graph.input_indexes for graph in (case.model, *case.model.referenced)), case.name


def test_built_in_float32_cases_have_androids_tolerance():
    tolerance = named("add_float32_same_shape").tolerance(0)
    assert (tolerance.atol, tolerance.rtol) == (1e-5, 5 * 2.0**-23)
    for case in built_in_cases():
        assert all(case.tolerance(at).rtol != 1e-5 for at in range(len(case.outputs))), case.name


def test_a_stored_case_keeps_the_tolerance_that_it_was_written_for(verdicts):
    def scaled(model, outputs):
        """Moves a result of 1 past Android's bound of 1.06e-5, but not past the stored 2e-5."""
        return [each * np.float32(1 + 1.5e-5) for each in outputs]

    released = ROOT / "tests/released/files/cases.jsonl"
    tolerance = load_cases(released)[0].tolerance(0)
    assert (tolerance.atol, tolerance.rtol) == (1e-5, 1e-5)
    ids = "1.0/execute/add_float32_one_value_relu1/async"
    assert verdicts(ids, Changed(scaled)) == {"failed"}
    assert verdicts(ids, Changed(scaled), cases=[released]) == {"passed"}


def test_no_built_in_cast_depends_on_rounding():
    casts = [case for case in built_in_cases() if re.match(r"cast_.*_to_(int32|quant8)", case.name)]
    assert len(casts) > 8
    assert all((case.inputs[0] == np.rint(case.inputs[0].astype("f8"))).all() for case in casts)


def each_shape(change):
    def edit(method, request, reply):
        for shape in getattr(reply, "output_shapes", ()):
            change(shape)

    return edit


@pytest.mark.parametrize(
    ("change", "on_1_2", "on_1_3"),
    [
        (lambda shape: shape.ClearField("dimensions"), "warned", "failed"),
        (lambda shape: shape.ClearField("is_sufficient"), "warned", "failed"),
        (lambda shape: setattr(shape, "is_sufficient", True), "failed", "failed"),
        (lambda shape: shape.dimensions.append(7), "failed", "failed"),
    ],
)
def test_each_version_has_its_own_rule_for_a_short_output(verdicts, change, on_1_2, on_1_3):
    ids = "/dynamic-shape/split_float32_middle_axis/insufficient/sync"
    assert verdicts(f"1.2{ids}", edit=each_shape(change)) == {on_1_2}
    assert verdicts(f"1.3{ids}", edit=each_shape(change)) == {on_1_3}


def test_only_the_shape_of_an_empty_output_may_go_unreported(verdicts):
    def edit(method, request, reply):
        if method == "executeSynchronously":
            reply.ClearField("output_shapes")

    assert verdicts("1.2/execute/add_float32_zero_sized_batch/sync", edit=edit) == {"warned"}
    assert verdicts("1.2/execute/shapes_float32_outputs_of_.*/sync", edit=edit) == {"failed"}
    ids = "1.2/dynamic-shape/add_float32_zero_sized_batch/unspecified/sync"
    assert verdicts(ids, edit=edit) == {"failed"}


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("pad_quant8_rank_4", "warned"),
        ("conv_2d_quant8_small_output_scale_same", "warned"),
        ("lsh_projection_float32_of_int32_sparse", "warned"),
        ("conv_2d_quant8_same_dilated", "failed"),
        ("softmax_float32_rank3", "failed"),
    ],
)
def test_an_older_interface_need_not_notice_every_newer_value(verdicts, tmp_path, name, verdict):
    def edit(method, request, reply):
        if method == "getSupportedOperations_1_1":
            reply.status = "NONE"

    save_cases(cases := tmp_path / "newer.jsonl", [named(name)])
    assert verdicts(f"1.1/validation/{name}/too-new", edit=edit, cases=[cases]) == {verdict}


class Bordered(ReferenceDriver):
    """Pads with 200, and adds `error` to what it pads."""

    def __init__(self, error=0):
        self.error = error

    def prepare(self, model):
        error = self.error

        class Compiler(ReferenceCompiler):
            def compile(self, node, tensors):
                if node.type.name != "PAD":
                    return super().compile(node, tensors)
                x, paddings = node.inputs
                return lambda tensors, _: [
                    np.pad(tensors[x.index].data + error, paddings.data, constant_values=200)
                ]

        return GraphRunner(model, Compiler())


def padded_case(operation="pad"):
    builder = ModelBuilder()
    x = builder.input((1, 2, 3, 1), np.uint8, scale=1.0)
    if operation == "pad":
        padded = builder.pad(x, [[0, 0], [1, 0], [0, 1], [0, 0]])
        builder.finish(
            builder.max_pool_2d(padded, filter_width=2, filter_height=1, padding="VALID")
        )
    else:
        builder.finish(builder.space_to_batch_nd(x, [1, 1], [[1, 0], [0, 1]]))
    return builder.case("padded", [np.arange(1, 7, dtype=np.uint8).reshape(1, 2, 3, 1)])


def test_the_border_of_a_quantized_pad_is_judged_from_1_2(verdicts, tmp_path):
    save_cases(cases := tmp_path / "padded.jsonl", [padded_case()])
    assert verdicts("1.1/execute/padded/async", Bordered(), cases=[cases]) == {"warned"}
    assert verdicts("1.1/execute/padded/async", Bordered(5), cases=[cases]) == {"failed"}
    assert verdicts("1.2/execute/padded/async", Bordered(), cases=[cases]) == {"failed"}


@pytest.mark.parametrize(("operation", "judged"), [("pad", 4), ("space_to_batch_nd", 6)])
def test_only_what_depends_on_the_border_is_left_open(operation, judged):
    (expected,) = without_undefined_borders(padded_case(operation), Version.V1_1).outputs
    assert np.isfinite(expected.margins).sum() == judged


def signals_every_fence(method, request, reply):
    if method == "waitFence" and reply.state == FenceState.ERROR:
        reply.state = FenceState.SIGNALED


@pytest.mark.parametrize(
    ("ids", "verdict"),
    [
        ("deadline/loop-timeout/fenced|fenced/short-output", "passed"),
        ("fenced/failing-fence|deadline/while-held-back|deadline/execute/fenced/now", "failed"),
    ],
)
def test_a_fence_must_be_in_error_only_for_the_hals_causes(verdicts, ids, verdict):
    assert verdicts(f"1.3/({ids})", edit=signals_every_fence) == {verdict}


@pytest.mark.parametrize(
    ("status", "verdict"),
    [("GENERAL_FAILURE", "passed"), ("OUTPUT_INSUFFICIENT_SIZE", "failed")],
)
def test_a_fenced_short_output_gets_a_listed_status(verdicts, status, verdict):
    given = set()

    def edit(method, request, reply):
        if method == "getExecutionInfo" and reply.status:
            given.add(reply.status)
            reply.status = status

    assert verdicts("1.3/fenced/short-output", edit=edit) == {verdict}
    assert given == {ErrorStatus.GENERAL_FAILURE}


def declines(roles, corrupts=False):
    def edit(method, request, reply):
        if method == "allocate" and any(getattr(request, f"{role}_roles") for role in roles):
            reply.Clear()
            reply.status = "GENERAL_FAILURE"
        if method == "copyTo" and corrupts:
            reply.data = bytes(byte ^ 0x55 for byte in reply.data)

    return edit


BUFFERS = "1.3/memory-domain/(add_[^/]*|(execute|shapes|copy|allocate)/float32)(/.*)?"


@pytest.mark.parametrize(
    ("roles", "verdict"),
    [(["input"], "passed"), (["output"], "passed"), (["input", "output"], "unsupported")],
)
def test_a_declined_role_leaves_the_others_tested(verdicts, roles, verdict):
    assert verdicts(BUFFERS, edit=declines(roles)) == {verdict}


@pytest.mark.parametrize("role", ["input", "output"])
def test_a_corrupt_buffer_fails_although_the_other_role_is_declined(verdicts, role):
    ids = "1.3/memory-domain/add_(?!relaxed)[^/]*/sync"
    assert verdicts(ids, edit=declines([role], corrupts=True)) == {"failed"}


def test_results_that_are_one_ulp_off_pass_on_device_buffers(verdicts):
    def nudge(model, outputs):
        return [np.nextafter(each, np.float32(0)) for each in outputs]

    assert verdicts("1.3/memory-domain/output-to-input/sync", Changed(nudge)) == {"passed"}


@pytest.mark.parametrize(("cost", "verdict"), [("inf", "warned"), ("nan", "failed"), (0, "failed")])
def test_a_cost_need_only_be_above_zero(verdicts, cost, verdict):
    def edit(method, request, reply):
        if method == "getCapabilities":
            reply.capabilities.float32_performance.exec_time = float(cost)

    assert verdicts("1.0/basic/capabilities", edit=edit) == {verdict}


def texts(mutation, name, version=Version.V1_3):
    return [mutant.text for mutant in mutation(named(name).model, version)]


def test_what_androids_vts_spares_is_not_mutated():
    lsh = "lsh_projection_float32_of_int32_dense"
    seeds, hashed = named(lsh).model.operations[0].inputs[:2]
    retyped = {int(t.split()[1]) for t in texts(operation_mutations.operand_of_another_type, lsh)}
    assert seeds in retyped
    assert hashed not in retyped
    split = named("split_float32_middle_axis")
    removed = {int(t.split()[1]) for t in texts(operand_mutations.missing_operand, split.name)}
    assert removed == set(split.model.operations[0].inputs)
    for version, is_sent in ((Version.V1_1, True), (Version.V1_2, False)):
        sent = texts(operation_mutations.unknown_operation, lsh, version)
        assert any("type -1" in text for text in sent) == is_sent


@pytest.mark.parametrize(
    "mutation", [operand_mutations.wrong_scale, operand_mutations.wrong_zero_point]
)
def test_a_subgraph_operand_gets_a_scale_and_a_zero_point(mutation):
    model, codec = named("if_float32_true").model, proxy_class(Version.V1_3).codec
    mutants = [each for each in mutation(model, Version.V1_3) if "(SUBGRAPH)" in each.text]
    assert len(mutants) == 2
    for mutant in mutants:
        wire, pools = codec.write_model(model)
        mutant.edit(codec.flat(wire))
        assert not is_valid(codec, wire, pools)
