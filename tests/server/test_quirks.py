"""Each quirk changes what a client sees, and they combine or are refused with a reason."""

import functools
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from nnhal.client import FenceState, Mode, ModelBuilder, Spec, connect
from nnhal.client.cases.compare import mismatch
from nnhal.client.vts.aidl.held_request import HeldRequest
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.probes import probe
from nnhal.client.vts.harness.trial import Layout
from nnhal.common import BadInput, HalError, OperationType, Version
from nnhal.server import ReferenceDriver, Server
from nnhal.server.quirks import all_quirks
from tests.client.cases.bounded import case_of
from tests.programs import program
from tests.server.served import HeldDriver, adder
from tests.support import built_in_cases

TOKEN = bytes(32)
RANDOM = np.random.default_rng(0)


def model_of(build, *shapes, dtype="f4", relaxed=False, **quantization):
    builder = ModelBuilder()
    inputs = [builder.input(shape, dtype, **quantization) for shape in shapes]
    return builder.finish(build(builder, *inputs), relaxed=relaxed)


def result(build, x, dtype="f4", **options):
    """Returns a function that runs one operation on a device."""
    x = np.array(x, dtype)
    model = model_of(build, x.shape, dtype=dtype, **options)
    return lambda device: device.prepare(model).execute([x])[0].ravel().tolist()


def outcome(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except HalError as error:
        return error.status.name
    return "NONE"


@functools.cache
def case_with(kind, is_wanted=lambda case: True):
    usable = (c for c in built_in_cases() if not c.expect_failure and is_wanted(c))
    return next(case for case in usable if kind in [each.type for each in case.model.operations])


def endless():
    def graph(last):
        builder = ModelBuilder()
        builder.finish(getattr(builder, last)(builder.input((1,)), 1.0))
        return builder

    return model_of(lambda b, x: b.while_(graph("less"), graph("mul"), [x])[0], (1,))


def dense():
    return model_of(lambda b, x, w: b.fully_connected(x, w, np.zeros(1, "f4")), (1, 1), (1, 1))


def support(model):
    return lambda device: (bool(device.declined(model)), outcome(device.prepare, model))


def caching(device):
    files = device.prepare(adder(), cache_token=TOKEN).cache
    loading = files and outcome(device.prepare_from_cache, adder(), files)
    return all(device._proxy.cache_files_needed()), loading


def roles(device):
    role = [(device.prepare(adder()), 0)]
    return tuple(outcome(device.allocate, **{side: role}) for side in ("inputs", "outputs"))


def short_output(device):
    """Returns the dimensions that 1.2 reports, and whether the output is as it was."""
    case, proxy = case_with(OperationType.ADD), device._connection.proxy("1.2")
    prepared = DeviceUnderTest(proxy).prepared(case, unspecified=True)
    seen = prepared.run(case, "sync", layout=Layout(short=True), register=True)
    pool = seen.trial.output_pool
    return bool(seen.result.shapes[0].dimensions), seen.pools[pool] == seen.trial.pools[pool]


def reported_shapes(device):
    case = case_with(OperationType.ADD)
    return len(DeviceUnderTest(device._proxy).prepared(case).run(case, "sync").result.shapes)


def events(device):
    proxy = device._proxy
    with proxy.sent_model(adder()) as model:
        request = proxy.calls.PrepareModelRequest(model=model, priority=1, preference=1)
        stream = proxy._prepare_model(request)
        return [event.WhichOneof("event") for event in stream]


def misshapen(device):
    """Sends a model that adds 4 values to 4 others, and declares 5 results."""
    model = adder()
    operands = list(model.operands)
    operands[model.output_indexes[0]] = replace(operands[model.output_indexes[0]], dimensions=(5,))
    with device._proxy.sent_model(replace(model, operands=tuple(operands))) as wire:
        return device._proxy.prepare(wire).status.name


def message(device):
    with pytest.raises(HalError) as caught:
        device.prepare(adder()).execute([[0] * 4], deadline=0)
    return "deadline" in str(caught.value)


def bordered(device):
    with connect(device.target, "1.1") as old:
        padded = result(lambda b, x: b.pad(x, [[0, 1]]), [7], "u1", scale=1)
        blocks = result(
            lambda b, x: b.space_to_batch_nd(x, [1, 2], [[0, 0], [0, 1]]), [[[[7]]]], "u1", scale=1
        )
        return padded(old), blocks(old), padded(device)


def ran(case):
    return lambda device: device.prepare(case.model).execute(case.inputs)


def empty_depthwise(device):
    def is_empty(case):
        return any(not output.values.size for output in case.outputs)

    case = case_with(OperationType.DEPTHWISE_CONV_2D, is_empty)
    return outcome(ran(case), device)


def fenced(device):
    with device.prepare(endless()).execute_fenced([[0]], loop_timeout=0.001) as execution:
        return device._proxy.wait_fence(execution._id)


def open_output(device):
    model = model_of(lambda b, x: b.relu(x), (None,))
    return outcome(device.prepare(model).execute, [[1.0]])


def local_burst(device):
    with closing(device._proxy.burst(device.prepare(adder())._id, try_local=True)) as burst:
        return burst.why_not_local is None


def probed(device):
    under_test = DeviceUnderTest(device._proxy)
    return under_test, probe(under_test)


def padding_is_kept(device):
    made = probed(device)[1]
    seen = made.prepared.run(made.case(), Mode.SYNC, register=True)
    _, (pool, offset, length), _, padding = seen.trial.outputs[0]
    after = slice(offset + length, offset + length + padding)
    return seen.pools[pool][after] == seen.trial.pools[pool][after]


def writes_the_named_pool(device):
    under_test, made = probed(device)
    burst = device._proxy.burst(made.prepared.id)
    for held in [HeldRequest(under_test, made, seed) for seed in range(2)]:
        result = burst.exchange(held.request, [0, 1])
    return held._sent.fetch(1, result) != held._trial.pools[1]


def newer_operation(device):
    with device._proxy.sent_model(case_with(OperationType.PACK).model) as wire:
        return device._proxy.supported_operations(wire).status.name


def repeated_hint(device):
    proxy = device._proxy.with_options(with_config=True, hints=[(1, b"")] * 2)
    with proxy.sent_model(adder()) as wire:
        return proxy.prepare(wire).status.name


def invalid_reusable(device):
    runner = device._proxy.runner(device.prepare(adder())._id, Mode.REUSABLE)
    return runner.execute(device._proxy.codec.messages.Request()).status.name, bool(runner.id)


FAILS, INVALID = "GENERAL_FAILURE", "INVALID_ARGUMENT"
# For each quirk: what to observe, what the reference does, and what the quirk does.
SEEN = {
    "callback-first": (events, ["launch", "notify"], ["notify", "launch"]),
    "cast-to-nearest": (result(lambda b, x: b.cast(x, out=Spec(type="i4")), [1.7]), [1], [2]),
    "cautious-support": (support(dense()), (False, "NONE"), (True, "NONE")),
    "dirty-scratch": (lambda d: np.isnan(ran(case_with(OperationType.LSTM))(d)[0]).all(), 0, 1),
    "empty-depthwise-refused": (empty_depthwise, "NONE", FAILS),
    "fence-survives-loop-timeout": (fenced, FenceState.ERROR, FenceState.SIGNALED),
    "flushed-denormals": (result(lambda b, x: b.add(x, x), [2**-130]), [2**-129], [0]),
    "input-only-buffers": (roles, ("NONE", "NONE"), ("NONE", FAILS)),
    "last-of-equals": (result(lambda b, x: b.argmax(x), [3, 1, 3]), [0], [2]),
    "needs-an-input": (
        lambda d: outcome(d.prepare, model_of(lambda b: b.fill([2], value=1.0))),
        "NONE",
        "INVALID_ARGUMENT",
    ),
    "never-loads-cache": (caching, (True, "NONE"), (True, FAILS)),
    "never-saves-cache": (caching, (True, "NONE"), (True, None)),
    "no-caching": (caching, (True, "NONE"), (False, None)),
    "no-control-flow": (support(endless()), (False, "NONE"), (True, "INVALID_ARGUMENT")),
    "no-deadlines": (
        lambda d: outcome(d.prepare(adder()).execute, [[0] * 4], deadline=0),
        "MISSED_DEADLINE_PERSISTENT",
        "NONE",
    ),
    "no-device-buffers": (roles, ("NONE", "NONE"), (FAILS, FAILS)),
    "no-local-burst": (local_burst, True, False),
    "no-messages": (message, True, False),
    "no-open-inputs": (
        support(model_of(lambda b, x: b.relu(x), (None,))),
        (False, "NONE"),
        (True, "INVALID_ARGUMENT"),
    ),
    "no-returned-fence": (lambda d: not d.prepare(adder()).execute_fenced([[0] * 4])._id, 0, 1),
    "no-timing": (lambda d: None in d.prepare(adder()).execute([[0] * 4], measure=1).timing, 0, 1),
    "omits-known-shapes": (reported_shapes, 1, 0),
    "open-shapes-refused": (open_output, "NONE", FAILS),
    "output-only-buffers": (roles, ("NONE", "NONE"), (FAILS, "NONE")),
    "persistent-deadlines": (
        lambda d: outcome(d.prepare(endless()).execute, [[0]], "async", loop_timeout=0.001),
        "MISSED_DEADLINE_TRANSIENT",
        "MISSED_DEADLINE_PERSISTENT",
    ),
    "refuses-at-execution": (misshapen, "INVALID_ARGUMENT", "NONE"),
    "refuses-in-callback": (support(dense()), (False, "NONE"), (True, FAILS)),
    "relaxed-float16": (result(lambda b, x: b.relu(x), [2049], relaxed=True), [2049], [2048]),
    "relaxed-float16-sums": (
        result(lambda b, x: b.reduce_sum(x, [0]), [2048, 1], relaxed=True),
        [2049],
        [2048],
    ),
    "short-output-without-dimensions": (short_output, (True, True), (False, True)),
    "spoils-short-outputs": (short_output, (True, True), (True, False)),
    "undefined-pad-border": (bordered, ([7, 0],) * 3, ([7, 255], [7, 255], [7, 0])),
    "declines-newer-operations": (newer_operation, INVALID, "NONE"),
    "keeps-memory-mapped": (writes_the_named_pool, True, False),
    "never-reads-hints": (repeated_hint, INVALID, "NONE"),
    "refuses-reusable-late": (invalid_reusable, (INVALID, False), (INVALID, True)),
    "refuses-unknown-tokens": (
        lambda d: d._proxy.burst(d.prepare(adder())._id).release_memory_resource(5).status.name,
        "NONE",
        INVALID,
    ),
    "scribbles-in-padding": (padding_is_kept, True, False),
}


def layers(b, x):
    filter, weights = (RANDOM.normal(size=n).astype("f4") for n in ((8, 3, 3, 8), (8, 392)))
    bias = np.zeros(8, "f4")
    return b.conv_2d(x, filter, bias), b.fully_connected(x, weights, bias), b.tanh(x), b.exp(x)


def quantized(b, x):
    weights = b.constant(RANDOM.integers(0, 9, (64, 2), "u1"), scale=1, zero_point=4)
    out = Spec(scale=4, zero_point=128)
    return b.fully_connected(x, weights, np.zeros(64, "i4"), out=out), b.add(x, x, out=out)


FLOATS = case_of(layers, RANDOM.normal(size=(2, 7, 7, 8)).astype("f4"))
STEPS = case_of(quantized, RANDOM.integers(0, 32, (64, 2), "u1"), scale=1, zero_point=16)
# These differ only in the last bits or the last step.
CLOSE = {
    FLOATS: [
        *("fused-multiply-add", "pairwise-sums", "reversed-sums", "sequential-sums"),
        *("winograd-2x2", "winograd-4x4", "winograd-6x6", "gpu-functions", "table-activations"),
    ],
    STEPS: ["float-requantization", "single-rounding"],
}
UNREPEATABLE = ("varying-sums", "cache-reorders-sums")


def observed(observe, *quirks, version="1.3", **options):
    with Server(version=version, quirks=quirks, **options) as server, connect(server.address) as d:
        return observe(d)


def bits_within_bounds(case, prepared):
    outputs = prepared.execute(case.inputs)
    assert mismatch(case, outputs) is None
    return b"".join(each.tobytes() for each in outputs)


def test_every_quirk_is_listed_and_tested_and_has_a_clause():
    names = [line.split()[0] for line in program("hal-server", "--list-quirks").out.splitlines()]
    assert names == sorted([*SEEN, *UNREPEATABLE, *CLOSE[FLOATS], *CLOSE[STEPS]])
    assert all(quirk.clause for quirk in all_quirks())


@pytest.mark.parametrize("quirk", SEEN)
def test_a_quirk_does_what_the_reference_does_not(quirk):
    observe, *expected = SEEN[quirk]
    (version,) = (max(Version.V1_3, each.since) for each in all_quirks() if each.name == quirk)
    assert [observed(observe, *quirks, version=version) for quirks in ([], [quirk])] == expected


@pytest.mark.parametrize("case", CLOSE, ids=["floats", "steps"])
def test_each_arithmetic_gives_other_bits_within_the_bounds(case):
    def bits(device):
        return bits_within_bounds(case, device.prepare(case.model))

    devices = [[], *([quirk] for quirk in CLOSE[case])]
    assert len({observed(bits, *quirks) for quirks in devices}) == len(devices)


def test_repeats_and_cached_models_differ_only_with_their_quirks():
    def differences(device):
        first = device.prepare(FLOATS.model, cache_token=TOKEN)
        loaded = device.prepare_from_cache(FLOATS.model, first.cache)
        once, twice, cached = (bits_within_bounds(FLOATS, each) for each in (first, first, loaded))
        return once != twice, once != cached

    assert observed(differences) == (False, False)
    assert observed(differences, "varying-sums")[0]
    assert observed(differences, "cache-reorders-sums") == (False, True)


def test_quirks_combine_in_any_order_and_with_a_profile():
    names = ["no-timing", "relaxed-float16", "flushed-denormals", "refuses-in-callback"]
    for order in (names, names[::-1]):
        seen = observed(lambda d: [SEEN[name][0](d) for name in names], *order, profile="gpu")
        assert seen == [SEEN[name][2] for name in names]


def test_only_quirks_that_keep_its_kernels_work_with_another_driver():
    driver = HeldDriver()
    driver.go.set()
    assert observed(SEEN["relaxed-float16"][0], "relaxed-float16", driver=driver) == [2048]
    assert driver.started.is_set()
    with pytest.raises(BadInput, match="the quirk winograd-2x2 changes the reference's kernels"):
        Server(driver, quirks=["no-caching", "winograd-2x2"])


@pytest.mark.parametrize(
    ("version", "quirks", "words"),
    [
        ("1.3", ["no-timming"], "no quirk is named 'no-timming'; did you mean .*no-timing"),
        ("1.1", ["no-caching"], "no-caching needs HAL 1.2, but the device is 1.1"),
        ("1.3", ["reversed-sums", "pairwise-sums"], "contradict each other: both decide the order"),
    ],
)
def test_a_quirk_that_cannot_be_had_is_refused(version, quirks, words):
    with pytest.raises(BadInput, match=words):
        Server(ReferenceDriver(), version, quirks=quirks)
