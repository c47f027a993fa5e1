"""Writes the C of the library: the public header, and a wrapper for each function."""

import re
from collections.abc import Iterable, Mapping
from enum import IntEnum

from nnhal.common.hosting.cache_key import TOKEN_BYTES
from nnhal.common.model.enums import (
    DeviceType,
    ExecutionPreference,
    FusedActivationFunc,
    OperandType,
    PaddingCode,
    Version,
)
from nnhal.common.model.operation_type import OperationType
from nnhal.common.nnapi.codes import (
    IMMEDIATELY_COPIED_BYTES,
    PRIORITY_CODES,
    DurationCode,
    ResultCode,
)
from nnhal.common.nnapi.functions import FUNCTIONS, HANDLES, PREFIX, Function

_OWN_TYPES = re.compile(rf"\b({'|'.join(HANDLES)}|OperandType|SymmPerChannelQuantParams)\b")
_FIRST_OEM_CODE = 10000
_HEADER = """\
/* The Neural Networks API of the Android NDK at feature level 8, as nnhal declares it. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

{enums}
enum {{ ANEURALNETWORKS_MAX_SIZE_OF_IMMEDIATELY_COPIED_VALUES = {copied} }};
enum {{ ANEURALNETWORKS_BYTE_SIZE_OF_CACHE_TOKEN = {token} }};

{handles}
typedef int32_t ANeuralNetworksOperationType;

typedef struct ANeuralNetworksOperandType {{
  int32_t type;
  uint32_t dimensionCount;
  const uint32_t* dimensions;
  float scale;
  int32_t zeroPoint;
}} ANeuralNetworksOperandType;

typedef struct ANeuralNetworksSymmPerChannelQuantParams {{
  uint32_t channelDim;
  uint32_t scaleCount;
  const float* scales;
}} ANeuralNetworksSymmPerChannelQuantParams;

{functions}

#ifdef __cplusplus
}}
#endif
"""


def _codes(members: Iterable[IntEnum], prefix: str = "") -> dict[str, int]:
    return {prefix + each.name: int(each) for each in members if each < _FIRST_OEM_CODE}


def _enums() -> dict[str, dict[str, int]]:
    operands = _codes(OperandType)
    operands["MODEL"] = operands.pop("SUBGRAPH")
    priorities = {f"PRIORITY_{each.name}": code for each, code in PRIORITY_CODES.items()}
    return {
        "OperandCode": operands,
        "OperationCode": _codes(OperationType),
        "FuseCode": _codes(FusedActivationFunc, "FUSED_"),
        "PaddingCode": _codes(filter(None, PaddingCode), "PADDING_"),
        "PreferenceCode": _codes(ExecutionPreference, "PREFER_"),
        "DeviceTypeCode": {"DEVICE_UNKNOWN": 0} | _codes(DeviceType, "DEVICE_"),
        "FeatureLevelCode": {
            f"FEATURE_LEVEL_{level}": each.feature_level for level, each in enumerate(Version, 1)
        },
        "ResultCode": _codes(ResultCode),
        "DurationCode": _codes(DurationCode),
        "PriorityCode": priorities | {"PRIORITY_DEFAULT": priorities["PRIORITY_MEDIUM"]},
    }


def _enum(name: str, codes: Mapping[str, int]) -> str:
    members = "".join(f"  ANEURALNETWORKS_{each} = {code},\n" for each, code in codes.items())
    return f"typedef enum {{\n{members}}} {name};\n"


def _parameters(function: Function) -> list[str]:
    return [_OWN_TYPES.sub(PREFIX + r"\1", p.type) + f" {p.name}" for p in function.parameters]


def _prototype(function: Function) -> str:
    parameters = ", ".join(_parameters(function)) or "void"
    return f"{function.returns} {PREFIX}{function.name}({parameters})"


def public_header() -> str:
    """Returns NeuralNetworks.h."""
    opaque = [*(PREFIX + kind for kind in HANDLES), "AHardwareBuffer"]
    return _HEADER.format(
        enums="\n".join(_enum(*each) for each in _enums().items()),
        copied=IMMEDIATELY_COPIED_BYTES,
        token=TOKEN_BYTES,
        handles="\n".join(f"typedef struct {name} {name};" for name in opaque),
        functions="\n".join(f"{_prototype(function)};" for function in FUNCTIONS.values()),
    )


def wrappers(texts: Mapping[str, bytes]) -> str:
    """Returns functions.h for shim.c, with a macro for each of `texts`."""
    escaped = {name: "".join(f"\\{byte:03o}" for byte in text) for name, text in texts.items()}
    lines = [f'#define {name} "{text}"' for name, text in escaped.items()]
    lines.append(f"static void *table[{len(FUNCTIONS)}];")
    for slot, function in enumerate(FUNCTIONS.values()):
        callback = f"(void (*)({', '.join(['int64_t*', *_parameters(function)])}))table[{slot}]"
        arguments = ", ".join(["&answer", *(each.name for each in function.parameters)])
        has_code = function.returns == "int"
        refused, failure = ("refused", "ANEURALNETWORKS_OP_FAILED") if has_code else ("0", "0")
        give = "" if function.returns == "void" else "return "
        lines += [
            f"{_prototype(function)} {{",
            "  int refused = refusal();",
            f"  if (refused) return {give and refused};",
            "  int64_t answer = UNANSWERED;",
            f"  ({callback})({arguments});",
            f"  {give}answer_or(answer, {failure});",
            "}",
        ]
    return "\n".join(lines) + "\n"
