"""--record and --check, and the nnapi driver, on devices with known faults."""

from dataclasses import replace

import numpy as np
import pytest

from nnhal.client import ModelBuilder, connect, load_cases
from nnhal.client.cases.compare import mismatch
from nnhal.client.ndk import journal
from nnhal.client.ndk.journal import Finding
from nnhal.client.ndk.observer import MOST_INPUTS
from nnhal.common import BadInput
from nnhal.server import Server
from nnhal.server.drivers import load_driver
from tests.client.ndk.calls import fails
from tests.client.ndk.test_devices import Counting, chain
from tests.sampling import cover
from tests.support import built_in_cases

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.standard_normal((6, 1, 6, 6, 2)).astype(np.float32)


def network():
    """Its operations are added last first, so the depthwise convolution is number 1."""
    b = ModelBuilder()
    x = b.conv_2d(b.input((1, 6, 6, 2)), IMAGES[:2, 0, :3, :3], np.ones(2), padding="same")
    x = b.depthwise_conv_2d(b.relu(x), IMAGES[2, :, :3, :3], np.ones(2), padding="same")
    model = b.finish(b.neg(x))
    return replace(model, operations=model.operations[::-1])


@pytest.fixture
def checked(start, tmp_path):
    def checked(*driver, model=None, runs=IMAGES[:2], **oddities):
        (notes := tmp_path / "journal").write_text("")
        with (
            Server(*driver, **oddities) as server,
            start(server.address, check=1, journal=notes) as p,
        ):
            compilation = p.compile(model or network())
            for image in runs:
                p.run(compilation, image)
        return journal.read(notes)

    return checked


def test_a_right_device_passes_the_check(checked):
    assert checked(Counting(takes=["CONV_2D", "NEG"])) == {Finding.RIGHT: ["", ""]}


def test_float16_drift_passes_the_check_of_a_relaxed_model(checked):
    assert checked(model=replace(network(), relaxed=True), profile="gpu").keys() == {Finding.RIGHT}


def test_the_check_names_the_first_wrong_operation_by_the_programs_number(checked):
    (fault,) = checked(faults=["wrong-depthwise"], runs=IMAGES[:1])[Finding.WRONG]
    assert "the first wrong operation is 1 (DEPTHWISE_CONV_2D)" in fault


def test_the_check_finds_a_result_that_is_not_repeated(checked):
    found = checked(faults=["stale-result"])
    assert len(found[Finding.RIGHT]) == len(found[Finding.WRONG]) == 1


def test_a_fallback_does_not_hide_a_failure_from_the_check(checked):
    found = checked(Counting(fails_in="run"))
    assert "no power" in found[Finding.WRONG][0]
    assert not found[Finding.RIGHT]


@pytest.mark.parametrize(("index", "blamed"), [(0, 1), (9, 0)])
def test_a_chosen_device_may_fail_only_where_the_reference_does(start, tmp_path, index, blamed):
    b = ModelBuilder()
    model = b.finish(b.embedding_lookup(b.input((1,), np.int32), np.ones((2, 1), "f")))
    (notes := tmp_path / "journal").write_text("")
    with (
        Server(Counting(fails_in="run")) as server,
        start(server.address, check=1, journal=notes) as p,
        fails("OP_FAILED"),
    ):
        p.run(p.compile(model, "ours"), np.int32([index]))
    assert len(journal.read(notes)[Finding.WRONG]) == blamed


def faults_on(cases, **oddities):
    with Server(version="1.3", **oddities) as server, connect(server.address) as device:
        found = {c.name: mismatch(c, device.prepare(c.model).execute(c.inputs)) for c in cases}
    return [name for name, fault in found.items() if fault]


def test_a_record_has_the_references_outputs_for_the_first_few_inputs(start, tmp_path):
    with Server(faults=["no-bias"]) as server, start(server.address, record=tmp_path) as p:
        for image in (IMAGES[0], *IMAGES):
            p.run(p.compile(network()), image)
    cases = load_cases(tmp_path)
    assert {c.inputs[0].tobytes() for c in cases} == {x.tobytes() for x in IMAGES[:MOST_INPUTS]}
    assert (faults_on(cases), len(faults_on(cases, faults=["no-bias"]))) == ([], MOST_INPUTS)


def test_a_model_too_deep_to_bound_is_recorded_with_each_operation(start, tmp_path):
    b, weights = ModelBuilder(), np.random.default_rng(1).standard_normal((16, 16))
    x = b.input((1, 16))
    for _ in range(8):
        x = b.fully_connected(x, weights / 4, np.ones(16))
    p = start(record=tmp_path)
    inputs = IMAGES.reshape(-1, 16)[:1]
    output = p.run(p.compile(b.finish(x, relaxed=True)), inputs)
    whole, *parts = cases = load_cases(tmp_path)
    np.testing.assert_array_equal(whole.outputs[0].values, output)
    assert faults_on(cases) == []
    assert faults_on(cases, faults=["no-bias"]) == [part.name for part in parts] != []


def test_the_driver_runs_cases_through_the_library(start, library):
    def kinds(case):
        operands = [case.model.operands[index] for index in case.model.output_indexes]
        yield bool(case.model.referenced), any(each is None for each in case.inputs)
        yield from ((o.type, 0 in o.dimensions, not o.dimensions) for o in operands)
        yield from (o.type for o in case.model.operands)

    start()
    cases = [c for c in built_in_cases() if not c.expect_failure and c.version <= 13]
    assert faults_on(cover(cases, kinds), driver=load_driver("nnapi", {"library": library})) == []


def test_the_driver_serves_one_device_with_no_fallback(start, library):
    with Server(Counting(takes=["ADD", "MUL"])) as behind:
        start(behind.address)
        driver = load_driver("nnapi", {"library": library})
        with Server(driver) as server, connect(server.address) as device:
            assert (device.info().name, sorted(device.declined(chain()))) == ("ours", [0, 1, 2])
            b = ModelBuilder()
            growing = device.prepare(b.finish(b.mul(b.input((None,)), 2.0)))
            np.testing.assert_array_equal(growing.execute([np.ones(5000, "f")])[0], 2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"library": "/no/such.so"}, "/no/such.so: cannot open"),
        ({"library": "libm.so.6"}, "libm.so.6 has no function ANeuralNetworks_getDevice"),
        ({"device": "npu"}, "no device 'npu'; the library has nnapi-reference"),
    ],
)
def test_the_driver_says_what_is_missing(start, library, options, words):
    start()
    with pytest.raises(BadInput, match=words):
        load_driver("nnapi", {"library": library} | options)
