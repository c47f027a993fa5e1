"""The toolkit for writing a driver. docs/drivers.md describes each name."""

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.quantization import quantize, round_half_away
from nnhal.common.operations.activation import activation_bounds
from nnhal.common.operations.blockwise import mapped
from nnhal.common.operations.definitions.resize import source_coordinates
from nnhal.common.operations.definitions.slicing import strided_slices
from nnhal.common.operations.layout import nhwc_shape
from nnhal.common.operations.op import RuleViolation, require_indexes
from nnhal.common.operations.window import Axis, Window
from nnhal.common.runtime.compiler import (
    Group,
    GroupCompiler,
    Kernel,
    OperationCompiler,
    OutputBuffers,
)
from nnhal.common.runtime.decline import dynamic_shape, first_fault, not_constant, wrong_type
from nnhal.common.runtime.feasibility import require_feasible
from nnhal.common.runtime.geometry import around, window_of
from nnhal.common.runtime.quota import claim_memory, working_memory
from nnhal.common.runtime.runner import GraphRunner
from nnhal.common.support.about import software_version
from nnhal.common.support.extras import need as import_extra
from nnhal.common.validation.inference import infer_outputs
from nnhal.common.validation.valid_model import Tensors

__all__ = [
    "Array",
    "Axis",
    "GraphRunner",
    "Group",
    "GroupCompiler",
    "Kernel",
    "OperationCompiler",
    "OutputBuffers",
    "RuleViolation",
    "Shape",
    "Tensors",
    "Window",
    "activation_bounds",
    "around",
    "claim_memory",
    "dynamic_shape",
    "first_fault",
    "import_extra",
    "infer_outputs",
    "mapped",
    "nhwc_shape",
    "not_constant",
    "quantize",
    "require_feasible",
    "require_indexes",
    "round_half_away",
    "software_version",
    "source_coordinates",
    "strided_slices",
    "window_of",
    "working_memory",
    "wrong_type",
]
