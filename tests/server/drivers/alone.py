"""Runs a .tflite or ONNX file in a runtime, with nothing of nnhal.

python alone.py RUNTIME MODEL INPUTS.npz OUTPUTS.npz
"""

import os
import sys

import numpy as np


def on_litert(path, inputs, resolver="BUILTIN_WITHOUT_DEFAULT_DELEGATES"):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(path, experimental_op_resolver_type=OpResolverType[resolver])
    interpreter.allocate_tensors()
    for tensor, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(tensor["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(tensor["index"]) for tensor in interpreter.get_output_details()]


def on_litert_reference(path, inputs):
    return on_litert(path, inputs, "BUILTIN_REF")


def on_litert_gpu(path, inputs):
    from ai_edge_litert import compiled_model as litert

    options = litert.Options(litert.HardwareAccelerator.GPU, None, litert.GpuOptions(True))
    model = litert.CompiledModel.from_file(path, options=options)
    sources, results = model.create_input_buffers(0), model.create_output_buffers(0)
    for buffer, array in zip(sources, inputs, strict=True):
        buffer.write(array)
    model.run_by_index(0, sources, results)
    about = [buffer.get_tensor_details() for buffer in results]
    return [b.read(np.prod(a["shape"]), a["dtype"]) for b, a in zip(results, about, strict=True)]


def on_onnxruntime(path, inputs):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def on_openvino(path, inputs):
    sys.modules["openvino.tools.ovc"] = None  # Its import sends telemetry.
    import openvino

    model = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return model(inputs).to_tuple()


if __name__ == "__main__":
    runtime, model_path, inputs_path, outputs_path = sys.argv[1:]
    run = globals()[f"on_{runtime.replace('-', '_')}"]
    np.savez(outputs_path, *run(model_path, list(np.load(inputs_path).values())))
