"""MLServer adding 1 to four floats, over the gRPC form of the V2 inference protocol."""

import json
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import grpc
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from benchmarks.ratios.turns import Skipped

_RUNTIME = """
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
_START_SECONDS = 60


def _messages():
    """The request and response classes, with only the protocol's fields that are used here."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="v2.proto", syntax="proto3")
    text = {"type": field.TYPE_STRING}
    many = {"label": field.LABEL_REPEATED}
    tensor, request, response = (file.message_type.add(name=n) for n in ("Tensor", "In", "Out"))
    tensor.field.add(name="name", number=1, **text)
    tensor.field.add(name="datatype", number=2, **text)
    tensor.field.add(name="shape", number=3, type=field.TYPE_INT64, **many)
    request.field.add(name="model_name", number=1, **text)
    request.field.add(name="inputs", number=5, type=field.TYPE_MESSAGE, type_name="Tensor", **many)
    request.field.add(name="raw_input_contents", number=7, type=field.TYPE_BYTES, **many)
    response.field.add(name="raw_output_contents", number=6, type=field.TYPE_BYTES, **many)
    classes = message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
    return classes["In"], classes["Out"]


def start(servers, executable):
    """A function from array to array, once the server answers it."""
    if executable is None:
        raise Skipped("give --mlserver PATH")
    folder = Path(servers.enter_context(tempfile.TemporaryDirectory()))
    with socket.create_server(("127.0.0.1", 0)) as probe:  # It does not say what port 0 became.
        port = probe.getsockname()[1]
    settings = _SETTINGS | {"host": "127.0.0.1", "grpc_port": port, "http_port": 0}
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text('{"name": "add", "implementation": "add.Add"}')
    (folder / "add.py").write_text(_RUNTIME)
    log = folder / "log"
    with log.open("w") as output:
        command = [os.path.abspath(executable), "start", folder]
        process = servers.spawn(command, cwd=folder, stdout=output, stderr=subprocess.STDOUT)
    request, response = _messages()
    infer = servers.channel(f"127.0.0.1:{port}").unary_unary(
        "/inference.GRPCInferenceService/ModelInfer",
        request.SerializeToString,
        response.FromString,
        _registered_method=True,
    )

    def run(x):
        tensor = {"name": "x", "datatype": "FP32", "shape": x.shape}
        reply = infer(request(model_name="add", inputs=[tensor], raw_input_contents=[x.tobytes()]))
        return np.frombuffer(reply.raw_output_contents[0], np.float32)

    end = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < end:
        try:
            run(np.zeros(4, np.float32))
        except grpc.RpcError:
            time.sleep(0.2)
        else:
            return run
    last = log.read_text(errors="replace").strip().rpartition("\n")[2]
    raise Skipped(f"MLServer did not start: {last}")
