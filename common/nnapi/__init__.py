"""The NDK's C API: its functions and codes, and a way to call any libneuralnetworks.so."""

from nnhal.common.nnapi.caller import CallFailed, Nnapi
from nnhal.common.nnapi.codes import REFERENCE_DEVICE, ResultCode
from nnhal.common.nnapi.writer import ModelWriter, operand_type

__all__ = ["REFERENCE_DEVICE", "CallFailed", "ModelWriter", "Nnapi", "ResultCode", "operand_type"]
