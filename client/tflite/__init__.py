"""Running, explaining and checking .tflite models on a device. See docs/tflite.md.

Using it needs the `tflite` extra; importing it does not.
"""

from nnhal.client.tflite.comparison import parity
from nnhal.client.tflite.delegation import DelegatedModel, delegate
from nnhal.client.tflite.explanation import Explanation, explain
from nnhal.client.tflite.export import export_cases
from nnhal.client.tflite.fallback import Cause, Fallback, NotFullyDelegated
from nnhal.client.tflite.findings import ParityReport
from nnhal.client.tflite.graph import TfliteModel
from nnhal.client.tflite.input_files import read_inputs
from nnhal.client.tflite.loading import load_model
from nnhal.client.tflite.plan import Plan
from nnhal.common.flatbuffer.writer import TfliteWriter

__all__ = [
    "Cause",
    "DelegatedModel",
    "Explanation",
    "Fallback",
    "NotFullyDelegated",
    "ParityReport",
    "Plan",
    "TfliteModel",
    "TfliteWriter",
    "delegate",
    "explain",
    "export_cases",
    "load_model",
    "parity",
    "read_inputs",
]
