"""The client library against real servers."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnhal.client
import nnhal.common
import nnhal.server
from nnhal.client import Mode, ModelBuilder, Spec, Timing, connect
from nnhal.client.library.local_server import local_server
from nnhal.common import (
    BadInput,
    CallTimeout,
    GeneralFailure,
    InvalidArgument,
    InvalidModel,
    InvalidRequest,
    ProtocolError,
    Unreachable,
    Version,
)
from nnhal.server import Server
from tests.pages import blocks
from tests.programs import program
from tests.server.served import eventually
from tests.support import ROOT, named

TOKEN = bytes(range(32))


@pytest.fixture(scope="module")
def target():
    with Server() as server:
        yield server.address


@pytest.fixture
def device(target):
    with connect(target) as connected:
        yield connected


def doubler(shape=(2,)):
    builder = ModelBuilder()
    x = builder.input(shape)
    return builder.finish(builder.add(x, x))


@pytest.mark.parametrize("version", ["1.0", "1.1", "1.2"])
def test_the_version_is_found(version):
    with Server(version=version) as server, connect(server.address) as device:
        assert (str(device.version), device.versions[0]) == (version, Version.V1_0)
        assert device.info().name == "nnhal-reference"
        assert device.prepare(doubler()).execute([[1, 2]])[0].tolist() == [2, 4]


@pytest.mark.parametrize("mode", ["async", "sync", "stream_burst", "local_burst"])
def test_each_mode_takes_and_gives_numpy(device, mode):
    with device.prepare(doubler((None, 2))) as prepared:
        for batch in (1, 3, 3, 400_000, 400_000, 2):  # The large ones go in chunks.
            x = np.random.default_rng(batch).random((batch, 4), np.float32)[:, ::2]
            (y,) = outputs = prepared.execute([x], mode)
            assert np.array_equal(y, 2 * x)
            assert (y.dtype, y.flags.writeable, outputs.timing) == (np.float32, True, Timing())
        timing = prepared.execute([x], mode, measure=True).timing
        assert 0 <= timing.time_on_device <= timing.time_in_driver


def test_a_burst_may_be_shared_by_threads(device):
    with device.prepare(doubler()) as prepared, ThreadPoolExecutor(4) as threads:
        results = threads.map(lambda n: prepared.execute([[n, 0]], Mode.BURST)[0][0], range(100))
        assert list(results) == list(range(0, 200, 2))


def test_older_interfaces_get_inferred_or_given_output_shapes(target):
    builder = ModelBuilder()
    x, shape = builder.input((6,)), builder.input((2,), np.int32)
    reshaper = builder.finish(builder.reshape(x, shape, out=Spec(shape=(None, None))))
    with connect(target, "1.0") as device:
        assert device.prepare(doubler((None,))).execute([[1, 2, 3]])[0].tolist() == [2, 4, 6]
        prepared, inputs = device.prepare(reshaper), [np.zeros(6), [3, 2]]
        with pytest.raises(InvalidArgument, match=r"before HAL 1\.2"):
            prepared.execute(inputs)
        assert prepared.execute(inputs, output_shapes=[(3, 2)])[0].shape == (3, 2)
        with pytest.raises(BadInput, match=r"HAL 1\.0 has no burst"):
            prepared.execute(inputs, "burst")
        with pytest.raises(InvalidModel, match=r"needs HAL 1\.2"):
            device.prepare(named("add_float16_same_shape").model)


def test_an_output_whose_size_depends_on_values_is_fetched_again(device):
    builder = ModelBuilder()
    model = builder.finish(builder.tile(builder.input((2,)), builder.input((1,), np.int32)))
    assert device.prepare(model).execute([[1, 2], [5000]])[0].tolist() == [1, 2] * 5000


def test_an_input_may_be_omitted(device):
    builder = ModelBuilder()
    model = builder.finish(
        builder.squeeze(builder.input((1, 2, 1)), axes=builder.input((1,), "i4"))
    )
    prepared, x = device.prepare(model), np.ones((1, 2, 1))
    assert [prepared.execute([x, axes])[0].shape for axes in (None, [0])] == [(2,), (2, 1)]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], "0 inputs are given, but the model has 2"),
        (np.zeros((2, 2)), "must be a list"),
        ([[1, 2, 3], [0]], r"input 0 has shape \[3\], must be \[2\]"),
        ([[1, 2], [0.5]], "input 1 is float64, but TENSOR_INT32 holds int32"),
        ([[1, 2], [2**40]], "which TENSOR_INT32 cannot hold"),
        ([["a", "b"], [0]], "input 0 is str"),
    ],
)
def test_bad_inputs_are_named(device, inputs, message):
    builder = ModelBuilder()
    model = builder.finish(builder.gather(builder.input((2,)), indices=builder.input((1,), "i4")))
    with pytest.raises(InvalidRequest, match=message):
        device.prepare(model).execute(inputs)


@pytest.mark.parametrize("mode", ["async", "sync", "stream_burst", "local_burst"])
def test_a_value_that_is_illegal_at_run_time_names_the_operation(device, mode):
    builder = ModelBuilder()
    model = builder.finish(builder.gather(builder.input((2,)), indices=builder.input((1,), "i4")))
    with device.prepare(model) as prepared:
        with pytest.raises(GeneralFailure, match=r"operation 0 \(GATHER\)"):
            prepared.execute([[5, 6], [-1]], mode)
        assert prepared.execute([[5, 6], [1]], mode)[0].tolist() == [6]
    with pytest.raises(InvalidArgument, match="no prepared model has this id"):
        prepared.execute([[5, 6], [1]], mode)


@pytest.mark.parametrize("mode", ["async", "sync", "stream_burst", "local_burst"])
def test_every_mode_has_a_timeout(mode):
    with local_server(flags=["--fault", "hang"]) as target, connect(target, timeout=1.5) as device:
        prepared = device.prepare(doubler())
        with pytest.raises(CallTimeout, match=r"within 1\.5 s"):
            prepared.execute([[1, 2]], mode)


def test_failures_are_typed():
    with Server(faults=["declines-everything"]) as server, connect(server.address) as device:
        assert device.declined(doubler()) == {0: "this device supports nothing"}
        with pytest.raises(InvalidArgument, match=r"operation 0 \(ADD\) is declined"):
            device.prepare(doubler())
    with pytest.raises(Unreachable):
        device.info()
    with Server(faults=["double-notify"]) as server, connect(server.address) as device:  # noqa: SIM117
        with pytest.raises(ProtocolError, match="exactly one notify"):
            device.prepare(doubler())


def test_a_cache_survives_a_restart_only_with_a_state_folder(tmp_path):
    builder = ModelBuilder()
    weights = np.arange(400_000, dtype=np.float32)  # More than one message carries.
    model = builder.finish(builder.add(builder.input((1,)), weights))
    with Server(state_dir=tmp_path / "state") as server, connect(server.address) as device:
        assert device.prepare(model).cache is None
        cache = device.prepare(model, cache_token=TOKEN).cache
    assert (tmp_path / "state/cache.key").stat().st_mode & 0o077 == 0
    with Server(state_dir=tmp_path / "state") as server, connect(server.address) as device:
        (y,) = device.prepare_from_cache(model, cache).execute([[1]])
        assert np.array_equal(y, weights + 1)
    with Server() as server, connect(server.address) as device:  # noqa: SIM117
        with pytest.raises(GeneralFailure, match="prepare the model again"):
            device.prepare_from_cache(model, cache)


def test_hal_client_info(tmp_path):
    ran = program("hal-client", "info", "--version", "1.1", "--json", tmp_path / "info.json")
    assert "1.1 (serves 1.0, 1.1)" in ran.out
    report = json.loads((tmp_path / "info.json").read_text())
    assert (report["format"], report["name"], report["type"]) == (1, "nnhal-reference", None)
    assert report["performance"]["TENSOR_FLOAT32"] == {"execTime": 1, "powerUsage": 1}


@pytest.mark.parametrize("name", ["hal-server", "hal-client", "hal-vts"])
def test_each_program_prints_the_softwares_version(name):
    assert program(name, "-V").out.startswith("nnhal 0.")


@pytest.mark.parametrize("package", [nnhal.client, nnhal.common, nnhal.server])
def test_every_public_name_is_documented(package):
    docs = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert [name for name in package.__all__ if name not in docs] == []
    assert [name for name in package.__all__ if not getattr(package, name).__doc__] == []


def test_the_examples_of_the_page_run():
    examples = blocks("library.md", "python")
    assert len(examples) == 5
    for example in examples:
        exec(example, {})


def test_a_burst_does_not_keep_released_pools_alive():
    with Server() as server, connect(server.address) as device:
        prepared, x = device.prepare(doubler((2_000_000,))), np.ones(2_000_000, np.float32)
        before = server.usage()["memory_bytes"]
        prepared.execute([x], "stream_burst")
        eventually(lambda: server.usage()["memory_bytes"] < before + x.nbytes)
