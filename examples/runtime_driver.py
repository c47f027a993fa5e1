"""A driver for a runtime that reads ONNX files: here, the evaluator of the onnx package.

hal-vts --driver examples.runtime_driver:EvaluatorDriver --op SOFTMAX
"""

from onnx.reference import ReferenceEvaluator

from nnhal.server import RuntimeDriver


class EvaluatorDriver(RuntimeDriver):
    name = "example-evaluator"
    format = "onnx"

    def compile(self, file):
        evaluator = ReferenceEvaluator(file.content)
        names = [tensor.name for tensor in file.inputs]
        return lambda inputs: evaluator.run(None, dict(zip(names, inputs, strict=True)))
