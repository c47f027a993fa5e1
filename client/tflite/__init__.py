"""Running, explaining and checking .tflite models on a device. See docs/tflite.md.

Using it needs the `tflite` extra; importing it does not.
"""

from nnhal.client.delegate.explain import Explanation
from nnhal.client.delegate.fallback import Cause, Fallback, NotFullyDelegated
from nnhal.client.delegate.parity_report import ParityReport
from nnhal.client.delegate.plan import Plan
from nnhal.client.tflite.delegation import DelegatedModel, delegate, explain, parity
from nnhal.client.tflite.export import export_cases, export_wrong_groups
from nnhal.client.tflite.graph import TfliteModel
from nnhal.client.tflite.inputs import read_inputs
from nnhal.client.tflite.loading import load_model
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
    "export_wrong_groups",
    "load_model",
    "parity",
    "read_inputs",
]
