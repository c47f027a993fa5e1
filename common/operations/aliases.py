"""Short names for the versions and operand types, which every operation lists."""

from nnhal.common.model.enums import OperandType, Version

V1_0, V1_1, V1_2, V1_3 = Version.V1_0, Version.V1_1, Version.V1_2, Version.V1_3
AIDL2, AIDL3 = Version.AIDL2, Version.AIDL3

F32 = OperandType.TENSOR_FLOAT32
F16 = OperandType.TENSOR_FLOAT16
I32 = OperandType.TENSOR_INT32
B8 = OperandType.TENSOR_BOOL8
Q8 = OperandType.TENSOR_QUANT8_ASYMM
Q8_SIGNED = OperandType.TENSOR_QUANT8_ASYMM_SIGNED
Q8_SYMM = OperandType.TENSOR_QUANT8_SYMM
Q8_PER_CHANNEL = OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL
Q16 = OperandType.TENSOR_QUANT16_ASYMM
Q16_SYMM = OperandType.TENSOR_QUANT16_SYMM
FLOAT32 = OperandType.FLOAT32
FLOAT16 = OperandType.FLOAT16
INT32 = OperandType.INT32
BOOL = OperandType.BOOL
