"""Each faulty device is caught by the check that is meant for it, in the default run."""

import functools
import re
from contextlib import closing

import pytest

from nnhal.client.library.connection import Connection
from nnhal.client.library.local_server import local_server
from nnhal.client.vts.harness.checks import Target
from nnhal.client.vts.harness.corpus import Corpus
from nnhal.client.vts.harness.expectations import Expectations
from nnhal.client.vts.harness.outcomes import Basis, Outcome
from nnhal.client.vts.harness.plan import Selection, all_tests
from nnhal.client.vts.harness.runner import Runner
from nnhal.common.model.enums import Version
from nnhal.common.support.errors import BadInput
from nnhal.server import Server
from nnhal.server.faults import all_faults
from nnhal.server.versions import served_versions, versions_up_to
from tests.programs import hal_vts, program
from tests.sampling import sized

# The fault, the ids of the tests meant for it, and what they must say.
CAUGHT_BY = {
    "accepts-newer-variants": (r"1.0/validation/tanh_quant8.*/too-new", "expected INVALID_ARG"),
    "always-busy": (r"1.0/basic/status", "BUSY"),
    "assumes-zeroed-output": (r"1.0/execute/relu_float32.*", r"output 0\[.* is nan, expected 0"),
    "broken-promise": (r"1.0/execute/add_quant8.*", "every operation is supported, but"),
    "clobbers-input": (r"1.0/robustness/.*/inputs-unchanged", "wrote to byte 0 of input 0"),
    "copies-shared-pools": (r"1.2/burst/.*/local/execute", "the device wrote nothing"),
    "data-race": (r"1.2/robustness/concurrent/.*", "values differ"),
    "double-notify": (r"1.0/robustness/notify-once", "exactly one notify"),
    "half-precision": (r"1.0/execute/add_float32.*", r"\+/- \d.*e-05"),
    "hides-short-output": (r"1.0/robustness/.*/short-output", "expected OUTPUT_INSUFFICIENT_SIZE"),
    "ignores-beta": (r"1.0/execute/softmax.*", "values differ"),
    "ignores-cache-token": (r"1.2/cache/.*/wrong-token", "a token with a bit flipped"),
    "ignores-consumer-counts": (r"1.0/.*/model/operand-consumers", "numberOfConsumers"),
    "ignores-extra-params": (r"1.2/.*/model/extra-params", "channelQuant|extension parameters"),
    "ignores-output-dimensions": (r"1.0/.*/request/dimensions", "dimensions .* on output 0"),
    "ignores-preference": (r"1.1/.*/model/preference", "preference -1"),
    "ignores-zero-point-range": (r"1.0/.*/model/operand-zero-point", "zeroPoint (256|-1)"),
    "inverted-timing": (r"1.2/execute/.*/sync-timed", "exceeds timeInDriver"),
    "keeps-freed-slots": (r"1.2/burst/freed-slot", r"it asked for \[\]"),
    "launches-anything": (r"1.0/.*/request/remove-input", "belongs in the launch"),
    "loses-inner-output": (r"1.0/robustness/output-feeds-operation/.*", r"output 0\[.* is 0"),
    "nan-output": (r"1.0/execute/add_float32.*", r"is nan, .*\(1 of"),
    "never-releases": (r"1.0/robustness/released-model/.*", "released model gave NONE"),
    "no-bias": (r"1.0/execute/conv_2d.*", "values differ"),
    "no-notify-on-error": (r"1.0/robustness/notify-once", "it had: launch$"),
    "no-shapes": (r"1.2/dynamic-shape/.*/unspecified/.*", "0 output shapes are reported"),
    "off-by-one": (r"1.0/robustness/rounding/add", r"mean error of \+1"),
    "one-based-index": (r"1.2/execute/argm.*", r"\+/- 0 "),
    "outputs-in-operand-order": (r"1.0/robustness/swapped-outputs/.*", "values differ"),
    "overruns-short-output": (r"1.0/robustness/.*/short-output", "1 bytes past the end of output"),
    "relu6-as-relu": (r"1.0/execute/.*relu6.*", r"expected 6\.0"),
    "reversed-shapes": (r"1.2/dynamic-shape/.*/unspecified/.*", r"has shape \[.*\], expected \["),
    "short-supported-list": (r"1.0/execute/mobilenet.*", "gave 1 answers for"),
    "stale-result": (r"1.0/robustness/fresh-inputs/.*", "values differ"),
    "swapped-padding": (r"1.0/execute/.*(conv|pool)_2d.*", "values differ"),
    "trusts-corrupt-cache": (r"1.2/cache/.*/model-cache/corrupted", "a bit flipped.* gave NONE"),
    "unasked-timing": (r"1.2/execute/.*/burst", "without MeasureTiming YES"),
    "uniform-sampler": (r"1.2/execute/random_multinomial.*", "a share of"),
    "unrepeatable": (r"1.0/robustness/.*/repeatable", "differs from the first"),
    "unsorted-capabilities": (r"1.2/basic/capabilities-sorted", "not in order"),
    "writes-past-output": (r"1.0/robustness/.*/guard-bytes", "1 bytes past the end of output"),
    "wrong-depthwise": (r"1.0/execute/depthwise.*", r"\[batch \d+, height \d+, width \d+, channel"),
    "wrong-quantization-axis": (r"1.2/execute/conv_2d_per_channel.*", "values differ"),
    "wrong-rounding": (r"1.0/robustness/rounding/conv_2d", r"mean error of -0\.[45]"),
    "wrong-when-large": (r"1.0/random/v1_0_conv_2d.*", "values differ"),
    "declines-signed": (r"1.3/quantization-coupling/add.*", "only the signed form"),
    "duration-from-launch": (r"1.3/fenced/duration", "no longer ACTIVE"),
    "ignores-fence-errors": (r"1.3/fenced/(invalid|failing)-fence", "failed fence.* gave NONE"),
    "ignores-fences": (r"1.3/fenced/held-back", "one of two fences held back"),
    "ignores-loop-timeout": (r"1.3/deadline/loop-timeout/sync", "timeout of 1 ms ran for"),
    "ignores-priority": (r"1.3/validation/priority", "priority -1"),
    "ignores-role-frequency": (r"1.3/memory-domain/allocate/.*", "frequency 10"),
    "overflows-deadline": (r"1.3/deadline/execute/sync/unlimited", "MISSED_DEADLINE"),
    "reads-uninitialized-buffer": (r"1.3/memory-domain/copy/.*", "came back with 0 bytes"),
    "accepts-newer-operations": (r"aidl1/validation/pack.*/newer-operation", r"calls .*PACK"),
    "counts-padding-as-room": (r"aidl1/dynamic-shape/.*/insufficient/sync", "short gave NONE"),
    "ignores-config": (r"aidl4/validation/config/priority", "priority -1"),
    "ignores-memory-tokens": (r"aidl1/burst/tokens/invalid/.*", r"tokens \[\] for two pools"),
    "ignores-negative-times": (r"aidl1/deadline/negative/.*", "of -2 ns, .* gave NONE"),
    "ignores-operand-padding": (r"aidl1/.*/model/operand-padding", "padding 1 on operand"),
    "ignores-padding-overrun": (r"aidl1/.*/request/padding", "one byte past its pool"),
    "indexes-from-the-end": (r"aidl1/.*/model/signed-fields", "negative index in the inputs"),
    "keeps-nameless-memory": (r"aidl1/burst/tokens/none/.*", "with the token -1"),
    "omitted-deadline-has-passed": (r"aidl1/deadline/negative/.*", "MISSED_DEADLINE"),
    "refuses-hints": (r"aidl4/validation/hints/.*", "unknown-extension, prepareModelWithConfig"),
    "results-in-padding": (r"aidl1/dynamic-shape/padding", "second half of the output there"),
    "reusable-ignores-fences": (r"aidl4/fenced/reusable/waiting/held-back", "no longer ACTIVE"),
    "serves-newer-methods": (r"aidl1/basic/newer-methods", "answers prepareModelWithConfig"),
    "shares-memory-tokens": (r"aidl1/burst/tokens/private", "in another burst"),
    "stale-reusable-inputs": (r"aidl4/robustness/reusable/fresh-inputs/.*", "values differ"),
    "throws-short-output": (r"aidl1/dynamic-shape/.*/insufficient/sync", "outputSufficientSize"),
    "timing-in-microseconds": (r"aidl1/fenced/held-back", "not by the wait"),
    "truncates-offsets": (r"aidl1/.*/request/signed-fields", "4294967296 added to the offset"),
}
# The HAL allows these, so they give warnings and fail only with --strict.
NEED_STRICT = {"off-by-one", "unrepeatable", "wrong-rounding"}
FAULTS = {fault.name: fault for fault in all_faults()}
TESTED_AS_PROGRAMS = {"crash", "hang", "declines-everything"}


@functools.cache
def default_tests(version):
    targets = [Target(i, c) for i in served_versions(version) for c in versions_up_to(i)]
    return all_tests(Selection(), targets, Corpus((), False))


def test_every_fault_is_listed_and_tested():
    names = [line.split()[0] for line in program("hal-server", "--list-faults").out.splitlines()]
    assert len(names) >= 25
    assert set(names) == set(CAUGHT_BY) | TESTED_AS_PROGRAMS


def first_failure(fault, version, ids):
    tests = default_tests(max(version, Version.V1_3))
    with (
        Server(version=version, faults=[fault], threads=4) as server,
        closing(Connection(server.address)) as connection,
        closing(Runner(connection)) as runner,
    ):
        strict = Expectations(None, None, strict=True)
        results = (strict.apply(runner.run(test)) for test in tests if re.fullmatch(ids, test.id))
        return next((result for result in results if result.outcome is Outcome.FAILED), None)


@pytest.mark.parametrize("fault", CAUGHT_BY)
def test_the_check_meant_for_a_fault_catches_it(fault):
    ids, words = CAUGHT_BY[fault]
    failure = first_failure(fault, max(Version.V1_2, FAULTS[fault].since), ids)
    assert failure, f"no test that matches {ids} failed"
    assert re.search(words, failure.message)
    assert (failure.basis is Basis.ADVICE) == (fault in NEED_STRICT)


# Where an older fault shows on an AIDL device, if not in the same check.
ON_AIDL = {
    "accepts-newer-variants": "validation/reshape.*/newer-operation",
    "hides-short-output": "dynamic-shape/.*/insufficient/sync",
    "keeps-freed-slots": "burst/local/freed-slot",
    "launches-anything": "validation/.*/model/operand-type",
    "overruns-short-output": "dynamic-shape/.*/no-padding",
}
OLDER = [name for name in CAUGHT_BY if not FAULTS[name].since.aidl and FAULTS[name].until.aidl]


@pytest.mark.parametrize("fault", sized(OLDER[-9::3], OLDER))
def test_an_older_fault_is_caught_on_an_aidl_device(fault):
    version = Version.AIDL4 if FAULTS[fault].until is Version.AIDL4 else Version.AIDL1
    ids = ON_AIDL.get(fault) or re.sub(r"^1\.\d/", "", CAUGHT_BY[fault][0])
    assert first_failure(fault, version, f"{version}/{ids}")


def test_a_device_that_declines_everything_exits_with_1(tmp_path):
    with Server(faults=["declines-everything"]) as server:
        suites = ("--suite", "basic", "--suite", "execute", "--shard", sized("1/9", "1/1"))
        ran = hal_vts(tmp_path, "--target", server.address, "--version", "1.2", *suites)
    assert ran.status == 1
    assert not ran.having("failed")
    assert ran.report["verdict"] == "failed"
    assert "executions passed" in ran.out
    assert "this device supports nothing" in ran.out


@pytest.mark.parametrize(
    ("fault", "words", "failures"),
    [("hang", "did not answer within 2 s", 1), ("crash", "reach", 1)],
)
def test_a_device_that_stops_fails_that_check_and_is_reported(tmp_path, fault, words, failures):
    with local_server(flags=["--fault", fault, "--threads", "1"]) as address:
        ran = hal_vts(
            tmp_path, "--target", address, "--timeout", 2, "--wait", 1, "--suite", "execute"
        )
    assert ran.status == 1
    assert [words in result["message"] for result in ran.having("failed")] == [True] * failures
    assert not ran.having("passed")
    assert ran.having("skipped")[0]["message"].startswith("not run: the device")
    assert "Traceback" not in ran.err


def test_a_fault_that_cannot_show_is_refused():
    program("hal-server", "--fault", "gremlins").assert_one_error(2, "gremlins", "--list-faults")
    ran = program("hal-server", "--version", "1.0", "--fault", "no-shapes")
    ran.assert_one_error(2, "needs HAL 1.2")
    with pytest.raises(BadInput, match=r"always-busy cannot show after HAL 1\.3"):
        Server(version="aidl1", faults=["always-busy"])
