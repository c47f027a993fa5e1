"""MLServer and Triton adding 1 to four floats, over gRPC and the V2 inference protocol."""

import json
import os
import queue
import socket
import tempfile
import time
from pathlib import Path

import grpc
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from benchmarks.ratios.turns import Skipped

_MLSERVER_MODEL = """
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class Add(MLModel):
    async def predict(self, payload):
        sums = NumpyCodec.decode_input(payload.inputs[0]) + 1
        return InferenceResponse(model_name="add", outputs=[NumpyCodec.encode_output("y", sums)])
"""
# Its fastest settings: no hop to a worker process, no metrics and no access log.
_SETTINGS = {"parallel_workers": 0, "metrics_endpoint": None, "debug": False}
_TRITON_MODEL = """
import triton_python_backend_utils as utils


class TritonPythonModel:
    def execute(self, requests):
        sums = [utils.get_input_tensor_by_name(each, "x").as_numpy() + 1 for each in requests]
        return [utils.InferenceResponse([utils.Tensor("y", each)]) for each in sums]
"""
_TRITON_CONFIG = """
backend: "python"
input { name: "x" data_type: TYPE_FP32 dims: 4 }
output { name: "y" data_type: TYPE_FP32 dims: 4 }
instance_group { kind: KIND_CPU }
"""
_SERVICE = "/inference.GRPCInferenceService/"
_START_SECONDS = 60


def _messages():
    """The classes of a request, a response and a streamed one, with only the fields used here."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="v2.proto", syntax="proto3")
    text = {"type": field.TYPE_STRING}
    many = {"label": field.LABEL_REPEATED}
    names = ("Tensor", "In", "Out", "Streamed")
    tensor, request, response, streamed = (file.message_type.add(name=name) for name in names)
    tensor.field.add(name="name", number=1, **text)
    tensor.field.add(name="datatype", number=2, **text)
    tensor.field.add(name="shape", number=3, type=field.TYPE_INT64, **many)
    request.field.add(name="model_name", number=1, **text)
    request.field.add(name="inputs", number=5, type=field.TYPE_MESSAGE, type_name="Tensor", **many)
    request.field.add(name="raw_input_contents", number=7, type=field.TYPE_BYTES, **many)
    response.field.add(name="raw_output_contents", number=6, type=field.TYPE_BYTES, **many)
    streamed.field.add(name="infer_response", number=2, type=field.TYPE_MESSAGE, type_name="Out")
    classes = message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
    return [classes[name] for name in names[1:]]


class Peer:
    """A server that `command(program, folder, port)` gives the command and environment for.

    `unary` and `stream` start it once, and return a function from array to array.
    """

    def __init__(self, name, command, program):
        self.name, self._command, self._program = name, command, program
        self._channel = None
        self._request, self._response, self._streamed = _messages()

    def unary(self, servers):
        return self._on_arrays(self._infer(self._started(servers)))

    def stream(self, servers):
        outgoing = queue.SimpleQueue()
        replies = self._started(servers).stream_stream(
            _SERVICE + "ModelStreamInfer",
            self._request.SerializeToString,
            self._streamed.FromString,
            _registered_method=True,
        )(iter(outgoing.get, None))
        return self._on_arrays(lambda call: outgoing.put(call) or next(replies).infer_response)

    def _infer(self, channel):
        codecs = self._request.SerializeToString, self._response.FromString
        return channel.unary_unary(_SERVICE + "ModelInfer", *codecs, _registered_method=True)

    def _on_arrays(self, infer):
        def run(x):
            tensor = {"name": "x", "datatype": "FP32", "shape": x.shape}
            call = self._request(
                model_name="add", inputs=[tensor], raw_input_contents=[x.tobytes()]
            )
            return np.frombuffer(infer(call).raw_output_contents[0], np.float32)

        return run

    def _started(self, servers):
        if self._program is None:
            raise Skipped(f"give --{self.name.lower()} PATH")
        if self._channel:
            return self._channel
        folder = Path(servers.enter_context(tempfile.TemporaryDirectory()))
        with socket.create_server(("127.0.0.1", 0)) as probe:  # Neither says what port 0 became.
            port = probe.getsockname()[1]
        command, variables = self._command(Path(self._program).absolute(), folder, port)
        with (log := folder / "log").open("w") as output:
            options = {"stdout": output, "stderr": output, "env": os.environ | variables}
            process = servers.spawn(command, cwd=folder, **options)
        # Killed, Triton would leave its back end's process and shared memory behind.
        servers.callback(process.wait, _START_SECONDS)
        servers.callback(process.terminate)
        self._channel = servers.channel(f"127.0.0.1:{port}")
        run, end = self._on_arrays(self._infer(self._channel)), time.monotonic() + _START_SECONDS
        while process.poll() is None and time.monotonic() < end:
            try:
                run(np.zeros(4, np.float32))
            except grpc.RpcError:
                time.sleep(0.2)
            else:
                return self._channel
        last = log.read_text(errors="replace").strip().rpartition("\n")[2]
        self._channel = None
        raise Skipped(f"{self.name} did not start: {last}")


def mlserver(program, folder, port):
    settings = _SETTINGS | {"host": "127.0.0.1", "grpc_port": port, "http_port": 0}
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text('{"name": "add", "implementation": "add.Add"}')
    (folder / "add.py").write_text(_MLSERVER_MODEL)
    return [program, "start", folder], {}


def triton(program, folder, port):
    """`program` is VENV/lib/python3.N/site-packages/pytriton/tritonserver/bin/tritonserver."""
    (model := folder / "models/add/1").mkdir(parents=True)
    (model / "model.py").write_text(_TRITON_MODEL)
    (model.parent / "config.pbtxt").write_text(_TRITON_CONFIG)
    flags = {
        "model-repository": folder / "models",
        "backend-directory": program.parents[1] / "backends",
        "grpc-address": "127.0.0.1",
        "grpc-port": port,
        "allow-http": "false",
        "allow-metrics": "false",
    }
    command = [program, *(f"--{name}={value}" for name, value in flags.items())]
    # The back end takes its packages from the first python3 on the path.
    return command, {"PATH": f"{program.parents[6] / 'bin'}:{os.environ['PATH']}"}
