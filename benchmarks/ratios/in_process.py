"""Baselines with no server: each runtime alone, and eager PyTorch. Each has its own process."""

import os
import sys

from benchmarks.ratios.turns import Timer
from nnhal.common import FusedActivationFunc, validate_model
from nnhal.common.operations.window import Window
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


def eager_timer(model, device, examples, atol):
    """The HAL `model`, a MobileNet v1, as a torch.nn.Sequential. Both copies are timed."""
    import torch

    torch.set_num_threads(1)
    torch.backends.cudnn.allow_tf32 = False  # The driver keeps to float32 too.
    torch.backends.cudnn.benchmark = True
    layers = [layer for node in validate_model(model).nodes for layer in _layers(node)]
    network = torch.nn.Sequential(*layers).eval().to(device, memory_format=torch.channels_last)

    @torch.inference_mode()
    def run(image):
        return network(torch.from_numpy(image).to(device).permute(0, 3, 1, 2)).cpu().numpy()

    return Timer(run, examples, atol)


def _layers(node):
    from torch import nn

    match node.op.name:
        case "CONV_2D" | "DEPTHWISE_CONV_2D":
            return node.call(_convolution, node.model_tensors)
        case "AVERAGE_POOL_2D" if node.outputs[0].shape[1:3] == (1, 1):
            return [nn.AvgPool2d((node["filter_height"], node["filter_width"]))]
        case "SQUEEZE" | "RESHAPE":
            return [nn.Flatten()]
        case "SOFTMAX":
            return [nn.Softmax(-1)]
    raise ValueError(f"{node} is not a layer of MobileNet v1")


def _convolution(x, filter, bias, activation, **params):
    import torch
    from torch import nn

    window = Window.of(x.shape, filter.shape[1:3], params)
    rows, columns = window.rows, window.columns
    is_depthwise = "depth_multiplier" in params
    # torch pads both ends alike, so uneven padding is a layer of its own.
    is_even = (rows.before, columns.before) == (rows.after, columns.after)
    layer = nn.Conv2d(
        x.shape[3],
        bias.size,
        filter.shape[1:3],
        stride=(rows.stride, columns.stride),
        padding=(rows.before, columns.before) if is_even else 0,
        groups=x.shape[3] if is_depthwise else 1,
    )
    weight = filter.data.transpose((3, 0, 1, 2) if is_depthwise else (0, 3, 1, 2))
    layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias.data)})
    padding = nn.ZeroPad2d((columns.before, columns.after, rows.before, rows.after))
    after = {FusedActivationFunc.NONE: [], FusedActivationFunc.RELU6: [nn.ReLU6(inplace=True)]}
    return [*([] if is_even else [padding]), layer, *after[activation]]
