"""The CUDA path. Most of it runs here on a stand-in; the tests that need a GPU skip without one."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest

from nnhal.client import ModelBuilder
from nnhal.client.builder import Spec
from nnhal.common import DeviceType, GeneralFailure, InvalidModel
from nnhal.common.model.errors import ResourceExhausted
from nnhal.common.validation.models import validate_model
from tests.server.drivers.conformance import tally
from tests.support import android_cases, built_in_cases, needs_shared

torch = pytest.importorskip("torch")
torch.set_num_threads(1)  # Idle threads spin, which is slow beside other tests.

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils._pytree import tree_leaves, tree_map_only  # noqa: E402

from nnhal.server.drivers.torch import TorchDriver, cuda, driver  # noqa: E402
from nnhal.server.drivers.torch.driver import why_unsupported  # noqa: E402
from nnhal.server.drivers.torch.kernel import Kernel, upload  # noqa: E402
from nnhal.server.drivers.torch.lowerings import LOWERINGS  # noqa: E402
from nnhal.server.drivers.torch.program import Program  # noqa: E402

needs_gpu = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="needs a CUDA device, and PyTorch finds none"
)
STRICT, RELAXED = ("ieee", "ieee", False), ("tf32", "tf32", True)
# Whether a model is relaxed, and its batch: a fixed one gets a graph.
KINDS = [(relaxed, batch) for relaxed in (False, True) for batch in (2, None)]
SUMS = ("aten.addmm", "aten.convolution")
# These make a tensor of a host's values, or make the host wait for a value.
UNCAPTURABLE = ("lift_fresh", "scalar_tensor", "_local_scalar_dense", "nonzero", "aten.equal")


def switches():
    backends = torch.backends
    matmul, cudnn = backends.cuda.matmul, backends.cudnn
    return matmul.fp32_precision, cudnn.conv.fp32_precision, cudnn.enabled


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def address(tensor):
    return tensor.untyped_storage().data_ptr()


class Graph(TorchDispatchMode):
    """Like a CUDA graph, it replays kernels on fixed memory, and runs none of the driver's code."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu, self.calls, self.made = gpu, [], {}

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert not any(word in str(function) for word in UNCAPTURABLE), function
        self.gpu.during_capture()
        result = function(*args, **(kwargs or {}))
        read = {address(tensor): tensor for tensor in tensors_in(args, kwargs)}
        self.made |= {address(t): t for t in tensors_in(result) if address(t) not in read}
        if not function.is_view:
            aliases = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs or {}, result))
            self.calls.append((function, *aliases))
            if str(function).startswith(SUMS):
                self.gpu.sums.append((switches(), {t.dtype for t in read.values()}))
        return result

    def replay(self):
        assert not self.gpu.capturing
        self.gpu.replays += 1
        self.gpu.queue.append(self._compute)

    def _compute(self):
        for function, args, kwargs, result in self.calls:
            fresh = function(*args, **kwargs)
            for old, new in zip(tensors_in(result), tensors_in(fresh), strict=True):
                if address(old) != address(new):
                    old.copy_(new)

    def reset(self):
        self.calls = None


class Pinned:
    """Host memory. A copy into it happens only when something waits for the stream."""

    def __init__(self, gpu, like):
        self.gpu, self.memory = gpu, torch.zeros_like(like)

    def numpy(self):
        return self.memory.numpy()

    def copy_(self, value, non_blocking):
        self.gpu.queue.append(lambda: self.memory.copy_(value))

    @classmethod
    def __torch_function__(cls, function, types, args, kwargs):
        value, self = args
        assert function is torch.Tensor.copy_
        self.gpu.queue.append(lambda: value.copy_(self.memory))


class StandIn:
    """What the driver uses of torch.cuda, with the CPU's memory as the device's."""

    def __init__(self):
        self.capturing, self.replays, self.sums = False, 0, []
        self.queue, self.draining = [], threading.Lock()
        self.during_capture = lambda: None
        self.graphs = weakref.WeakSet()

    def install(self, monkeypatch):
        class OnHost(str):
            type = "cuda"

        def new_graph():
            self.graphs.add(graph := Graph(self))
            return graph

        for name, value in {
            "CUDAGraph": new_graph,
            "graph": self.capture,
            "Stream": lambda device: self,
            "Event": lambda: self,
            "current_stream": lambda: self,
            "stream": lambda stream: nullcontext(),
            "device": lambda device: nullcontext(),
            "get_device_name": lambda device: "a stand-in",
        }.items():
            monkeypatch.setattr(torch.cuda, name, value)
        monkeypatch.setattr(torch._C, "_cuda_clearCublasWorkspaces", lambda: None, raising=False)
        monkeypatch.setattr(cuda, "_pinned_like", lambda like: Pinned(self, like))
        monkeypatch.setattr(driver, "find_device", lambda name: OnHost("cpu"))
        self.driver = TorchDriver()

    @contextmanager
    def capture(self, graph, stream, capture_error_mode):
        assert (self.capturing, capture_error_mode) == (False, "thread_local")
        self.capturing = True
        try:
            with graph:
                yield
        finally:
            self.capturing = False
        for tensor in graph.made.values():  # A capture computes nothing.
            tensor.untyped_storage().fill_(0x7F)

    def wait_stream(self, other):
        self.synchronize()

    def record(self):
        assert not self.capturing

    def synchronize(self):
        with self.draining:
            while self.queue:
                self.queue.pop(0)()


@pytest.fixture
def gpu(monkeypatch):
    stand_in = StandIn()
    stand_in.install(monkeypatch)
    return stand_in


@pytest.fixture(params=["stand-in", pytest.param("gpu", marks=needs_gpu)])
def any_driver(request):
    return TorchDriver() if request.param == "gpu" else request.getfixturevalue("gpu").driver


def dense(factor=1, relaxed=False, batch=2, dtype=np.float32):
    """Multiplies by `factor`."""
    b = ModelBuilder()
    weights, bias = np.eye(64, dtype=dtype) * factor, np.zeros(64, dtype)
    output = b.fully_connected(b.input([batch, 64], dtype), weights, bias)
    return validate_model(b.finish(output, relaxed=relaxed))


def filled(value, dtype=np.float32):
    return np.full((2, 64), value, dtype)


def all_cases():
    """Every built-in EMBEDDING_LOOKUP and FILL has a parameter in the request, so this adds two."""
    b, c = ModelBuilder(), ModelBuilder()
    c.finish(c.fill([2, 2], 1.5))
    b.finish(b.embedding_lookup([1, 1, 0], b.input([2, 2])))
    added = b.case("constant_lookups", [[[1, 2], [3, 4]]]), c.case("constant_fill", [])
    return [*built_in_cases(), *added]


def captured_types(tested, cases):
    """The types in the models that get a graph. Each that could have one must."""
    found = set()
    for case in cases:
        try:
            model = validate_model(case.model)
        except InvalidModel:
            continue
        executable = tested._gpu.prepare(model)
        if isinstance(executable, cuda.Replayed):
            found |= {node.type.name for node in executable._held[0].program.model.nodes}
        else:
            assert not executable._program.is_static, case.name
    return found


def test_every_lowering_is_captured_and_replays_correctly(any_driver):
    result = tally(any_driver, all_cases())
    assert result.failures() == []
    assert captured_types(any_driver, result.passed) == set(LOWERINGS)


class OnOneDevice(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        assert all(tensor.is_meta for tensor in tensors_in(args, kwargs, result)), function
        return result


def test_no_kernel_uses_a_tensor_of_the_host():
    """The stand-in cannot tell, as its device is the host."""
    meta, seen = torch.device("meta"), set()
    for case in all_cases():
        if case.expect_failure or case.model.referenced:
            continue
        model = validate_model(case.model)
        if any(map(why_unsupported, model.nodes)) or len(model.nodes) > 1:
            continue
        if (program := Program(model, meta, avoid_cudnn=not model.relaxed)).is_static:
            values = {t.index: upload(case.inputs[at], meta) for at, t in program.inputs.items()}
            with OnOneDevice():
                program.launch(values, {})
            seen.add(model.nodes[0].type.name)
    assert seen == set(LOWERINGS)


@needs_gpu
@needs_shared
def test_androids_cases_on_a_gpu():
    result = tally(TorchDriver(), android_cases())
    assert result.failures() == []
    assert result.passed


def test_a_gpu_says_so(any_driver):
    assert any_driver.type is DeviceType.GPU
    assert any_driver.capabilities.relaxed_tensor.exec_time < 1


def test_results_outlive_later_runs(any_driver):
    executable = any_driver.prepare(dense(3))
    results = [executable.run([filled(value)])[0] for value in range(3)]
    np.testing.assert_array_equal(results, [filled(0), filled(3), filled(6)])


def test_models_run_while_others_are_captured_and_released(any_driver):
    shared = [any_driver.prepare(dense(2, relaxed, batch)) for relaxed, batch in KINDS]
    fine = 1 + 2.0**-20  # TF32 would make it 1.

    def work(number):
        relaxed, batch = KINDS[kind := number % len(KINDS)]
        own = number % 5 == 0
        executable = any_driver.prepare(dense(2, relaxed, batch)) if own else shared[kind]
        x = filled(number if relaxed else number * fine)
        np.testing.assert_array_equal(executable.run([x])[0], 2 * x)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(400)))


def test_an_index_out_of_range_leaves_the_device_usable(any_driver):
    b = ModelBuilder()
    output = b.gather(np.arange(3, dtype=np.float32), axis=0, indices=b.input([1], np.int32))
    executable = any_driver.prepare(validate_model(b.finish(output)))
    with pytest.raises(GeneralFailure, match="holds 3"):
        executable.run([np.array([3], np.int32)])
    assert executable.run([np.array([2], np.int32)])[0].tolist() == [2]


@pytest.mark.parametrize(
    "reads",
    [
        lambda x: x * x.sum().item(),
        lambda x: x * torch.tensor([2.0]),
        lambda x: x * upload(filled(2), "cpu"),
    ],
    ids=["item", "tensor", "from_numpy"],
)
def test_the_stand_in_refuses_what_a_capture_would(reads, gpu, monkeypatch):
    monkeypatch.setitem(LOWERINGS, "FULLY_CONNECTED", lambda op: Kernel(reads, op.stored("x")))
    with pytest.raises(AssertionError):
        gpu.driver.prepare(dense())


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("relaxed", [False, True])
def test_a_capture_has_its_models_precision_and_sums_in_float32(relaxed, dtype, gpu):
    before = switches()
    gpu.driver.prepare(dense(relaxed=relaxed, dtype=dtype))
    assert gpu.sums == [(RELAXED if relaxed else STRICT, {torch.float32})]
    assert switches() == before


def test_eager_models_of_both_precisions_never_see_each_others(gpu, monkeypatch):
    seen, addmm = set(), torch.addmm

    def watched(bias, x, weights):
        first = switches()
        threading.Event().wait(0.001)  # Lets another thread in, if anything can.
        seen.update({(weights[0, 0].item(), first), (weights[0, 0].item(), switches())})
        return addmm(bias, x, weights)

    models = [gpu.driver.prepare(dense(1 + relaxed, relaxed, None)) for relaxed in (False, True)]
    monkeypatch.setattr(torch, "addmm", watched)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: models[number % 2].run([filled(1)]), range(60)))
    assert seen == {(1, STRICT), (2, RELAXED)}
    assert gpu.replays == 0


def test_weights_are_converted_once_and_a_pointwise_image_is_not_copied(gpu):
    b = ModelBuilder()
    stored = b.constant(np.ones((4, 1, 1, 3), np.uint8), scale=0.5)
    bias = b.cast(np.ones(4, np.float16), out=Spec(type=np.float32))
    output = b.conv_2d(b.input([2, 5, 5, 3]), b.dequantize(stored), bias)
    executable = gpu.driver.prepare(validate_model(b.finish(output)))
    (graph,) = gpu.graphs
    kernels = [str(function).split(".")[1] for function, *_ in graph.calls]
    assert kernels == ["addmm", "clamp_", "clone"]
    assert (executable.run([np.ones((2, 5, 5, 3), np.float32)])[0] == 2.5).all()


def test_a_graph_released_during_a_capture_is_destroyed_after_it(gpu):
    doomed, counts = [gpu.driver.prepare(dense())], []

    def release():
        doomed.clear()
        counts.append(len(gpu.graphs))

    gpu.during_capture = release
    kept = gpu.driver.prepare(dense())
    assert (set(counts), len(gpu.graphs)) == ({2}, 1)
    del kept
    gc.collect()
    assert not gpu.graphs


def failing(error):
    def fail():
        raise error

    return fail


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError("Tried to allocate"), RuntimeError("CUDA error: out of memory")],
)
def test_running_out_of_memory_is_a_hal_status_and_the_next_model_works(error, gpu):
    before, gpu.during_capture = switches(), failing(error)
    with pytest.raises(ResourceExhausted, match="out of memory"):
        gpu.driver.prepare(dense())
    assert switches() == before
    gpu.during_capture = lambda: None
    np.testing.assert_array_equal(gpu.driver.prepare(dense(2)).run([filled(1)]), [filled(2)])


def test_a_capture_that_fails_is_logged_and_the_model_runs_eagerly(gpu, caplog):
    gpu.during_capture = failing(RuntimeError("operation not permitted"))
    np.testing.assert_array_equal(gpu.driver.prepare(dense(2)).run([filled(1)]), [filled(2)])
    assert gpu.replays == 0
    assert "runs eagerly, as its capture failed: operation not permitted" in caplog.text
