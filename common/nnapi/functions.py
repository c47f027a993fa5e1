"""The 69 functions of feature level 8. The header, the library and its caller derive from this."""

import ctypes
import re
from typing import Any, NamedTuple

PREFIX = "ANeuralNetworks"
HANDLES = ("Burst", "Compilation", "Device", "Event", "Execution", "Memory", "MemoryDesc", "Model")

# C, without PREFIX. A function returns a result code unless it has a type. `?` marks a pointer that
# may be null, and `>` the one through which the function gives its result.
_DECLARATIONS = """
_getDeviceCount(>uint32_t* count)
_getDevice(uint32_t index, >Device** device)
int64_t _getRuntimeFeatureLevel()
uint64_t _getDefaultLoopTimeout()
uint64_t _getMaximumLoopTimeout()
Device_getName(const Device* device, >const char** name)
Device_getType(const Device* device, >int32_t* type)
Device_getVersion(const Device* device, >const char** version)
Device_getFeatureLevel(const Device* device, >int64_t* level)
Device_wait(const Device* device)

Model_create(>Model** model)
void Model_free(?Model* model)
Model_addOperand(Model* model, const OperandType* type)
Model_setOperandValue(Model* model, int32_t index, ?const void* buffer, size_t length)
Model_setOperandValueFromMemory(Model* model, int32_t index, const Memory* memory,
    size_t offset, size_t length)
Model_setOperandValueFromModel(Model* model, int32_t index, const Model* value)
Model_setOperandSymmPerChannelQuantParams(Model* model, int32_t index,
    const SymmPerChannelQuantParams* quantization)
Model_addOperation(Model* model, int32_t type, uint32_t inputCount, const uint32_t* inputs,
    uint32_t outputCount, const uint32_t* outputs)
Model_identifyInputsAndOutputs(Model* model, uint32_t inputCount, const uint32_t* inputs,
    uint32_t outputCount, const uint32_t* outputs)
Model_relaxComputationFloat32toFloat16(Model* model, bool allow)
Model_finish(Model* model)
Model_getSupportedOperationsForDevices(const Model* model, const Device* const* devices,
    uint32_t count, bool* supported)

Compilation_create(Model* model, >Compilation** compilation)
Compilation_createForDevices(Model* model, const Device* const* devices, uint32_t count,
    >Compilation** compilation)
void Compilation_free(?Compilation* compilation)
Compilation_setPreference(Compilation* compilation, int32_t preference)
Compilation_setPriority(Compilation* compilation, int priority)
Compilation_setTimeout(Compilation* compilation, uint64_t nanoseconds)
Compilation_setCaching(Compilation* compilation, const char* folder, const uint8_t* token)
Compilation_finish(Compilation* compilation)
Compilation_getPreferredMemoryAlignmentForInput(const Compilation* compilation, uint32_t index,
    >uint32_t* alignment)
Compilation_getPreferredMemoryAlignmentForOutput(const Compilation* compilation, uint32_t index,
    >uint32_t* alignment)
Compilation_getPreferredMemoryPaddingForInput(const Compilation* compilation, uint32_t index,
    >uint32_t* padding)
Compilation_getPreferredMemoryPaddingForOutput(const Compilation* compilation, uint32_t index,
    >uint32_t* padding)

Execution_create(Compilation* compilation, >Execution** execution)
void Execution_free(?Execution* execution)
Execution_setInput(Execution* execution, int32_t index, ?const OperandType* type,
    ?const void* buffer, size_t length)
Execution_setOutput(Execution* execution, int32_t index, ?const OperandType* type,
    ?void* buffer, size_t length)
Execution_setInputFromMemory(Execution* execution, int32_t index, ?const OperandType* type,
    const Memory* memory, size_t offset, size_t length)
Execution_setOutputFromMemory(Execution* execution, int32_t index, ?const OperandType* type,
    const Memory* memory, size_t offset, size_t length)
Execution_enableInputAndOutputPadding(Execution* execution, bool enable)
Execution_setReusable(Execution* execution, bool reusable)
Execution_setMeasureTiming(Execution* execution, bool measure)
Execution_setTimeout(Execution* execution, uint64_t nanoseconds)
Execution_setLoopTimeout(Execution* execution, uint64_t nanoseconds)
Execution_compute(Execution* execution)
Execution_burstCompute(Execution* execution, Burst* burst)
Execution_startCompute(Execution* execution, >Event** event)
Execution_startComputeWithDependencies(Execution* execution, ?const Event* const* dependencies,
    uint32_t count, uint64_t nanoseconds, >Event** event)
Execution_getOutputOperandRank(Execution* execution, int32_t index, >uint32_t* rank)
Execution_getOutputOperandDimensions(Execution* execution, int32_t index, uint32_t* dimensions)
Execution_getDuration(const Execution* execution, int32_t code, >uint64_t* nanoseconds)

Burst_create(Compilation* compilation, >Burst** burst)
void Burst_free(?Burst* burst)

Event_createFromSyncFenceFd(int descriptor, >Event** event)
void Event_free(?Event* event)
Event_getSyncFenceFd(const Event* event, >int* descriptor)
Event_wait(Event* event)

Memory_createFromFd(size_t size, int protection, int descriptor, size_t offset, >Memory** memory)
Memory_createFromAHardwareBuffer(const AHardwareBuffer* buffer, >Memory** memory)
Memory_createFromDesc(const MemoryDesc* description, >Memory** memory)
void Memory_free(?Memory* memory)
Memory_copy(const Memory* source, const Memory* destination)

MemoryDesc_create(>MemoryDesc** description)
void MemoryDesc_free(?MemoryDesc* description)
MemoryDesc_addInputRole(MemoryDesc* description, const Compilation* compilation, uint32_t index,
    float frequency)
MemoryDesc_addOutputRole(MemoryDesc* description, const Compilation* compilation, uint32_t index,
    float frequency)
MemoryDesc_setDimensions(MemoryDesc* description, uint32_t rank, ?const uint32_t* dimensions)
MemoryDesc_finish(MemoryDesc* description)
"""
_SCALARS: dict[str, Any] = {
    "bool": ctypes.c_bool,
    "float": ctypes.c_float,
    "int": ctypes.c_int,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "size_t": ctypes.c_size_t,
    "uint32_t": ctypes.c_uint32,
    "uint64_t": ctypes.c_uint64,
    "void": None,
}


def ctype_of(c_type: str) -> Any:
    """Returns the type of ctypes for a C type. Every pointer is a plain address."""
    return ctypes.c_void_p if c_type.endswith("*") else _SCALARS[c_type]


class Parameter(NamedTuple):
    """A parameter, with its C type less PREFIX."""

    type: str
    name: str
    may_be_null: bool
    is_result: bool

    @property
    def handle(self) -> str | None:
        """The kind of object that the parameter is, or that it gives as the result."""
        kind = self.type.removeprefix("const ").removesuffix("**" if self.is_result else "*")
        return kind if kind in HANDLES else None


class Function(NamedTuple):
    """A function, with its name less PREFIX. It `returns` "int" if that is a result code."""

    name: str
    returns: str
    parameters: tuple[Parameter, ...]


def _parameters(text: str) -> tuple[Parameter, ...]:
    found = re.findall(r"([?>]?)(\w[^,]*) (\w+)", text)
    return tuple(Parameter(kind, name, mark == "?", mark == ">") for mark, kind, name in found)


FUNCTIONS = {
    name: Function(name, returns or "int", _parameters(parameters))
    for returns, name, parameters in re.findall(r"(?:(\w+) )?(\w+)\(([^)]*)\)", _DECLARATIONS)
}
