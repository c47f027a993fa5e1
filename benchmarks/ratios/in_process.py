"""Baselines with no server: each runtime alone, in a process of its own."""

import os
import sys

from benchmarks.ratios.turns import Timer
from nnhal.common import validate_model
from nnhal.server import RuntimeDriver


def litert(path, resolver, threads):
    """A function that sets the input, invokes, and gets the output."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        str(path), num_threads=threads, experimental_op_resolver_type=OpResolverType[resolver]
    )
    interpreter.allocate_tensors()
    source = interpreter.get_input_details()[0]["index"]
    result = interpreter.get_output_details()[0]["index"]

    def run(image):
        interpreter.set_tensor(source, image)
        interpreter.invoke()
        return interpreter.get_tensor(result)

    return run


def litert_timer(path, resolver, threads, examples, atol):
    return Timer(litert(path, resolver, threads), examples, atol)


def openvino_timer(path, examples, atol):
    sys.modules["openvino.tools.ovc"] = None  # Its import sends telemetry.
    import openvino

    properties = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(path, "CPU", properties).create_infer_request()
    return Timer(lambda image: request.infer([image], share_inputs=True)[0], examples, atol)


class _OnnxWriter(RuntimeDriver):
    format = "onnx"

    def compile(self, file):
        self.file = file


def onnxruntime_timer(model, examples, atol):
    """The HAL `model` as the driver writes it, since there is no other ONNX file of it."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    (writer := _OnnxWriter()).prepare(validate_model(model))
    settings, (source,) = onnxruntime.SessionOptions(), writer.file.inputs
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(writer.file.content, settings, ["CPUExecutionProvider"])
    return Timer(lambda image: session.run(None, {source.name: image})[0], examples, atol)
