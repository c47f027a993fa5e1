"""Reads the protocol from the stubs' descriptors, with the paths from which stubs are imported."""

import importlib
import pkgutil
from collections.abc import Iterator

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
)

import nnhal
from tools.promises.surface import Surface

_Entries = Iterator[tuple[str, set[str]]]


def read() -> Surface:
    surface: Surface = {}
    for package in pkgutil.iter_modules(nnhal.__path__, "nnhal."):
        if not package.name.startswith("nnhal.hal_"):
            continue
        stubs = importlib.import_module(f"{package.name}.stubs")
        for found in pkgutil.iter_modules(stubs.__path__, f"{stubs.__name__}."):
            module = importlib.import_module(found.name)
            surface[found.name] = set()
            if found.name.endswith("_pb2"):
                file = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
                surface[found.name].add(f"from {file.name}")
                surface.update(describe(file))
    return surface


def describe(file: FileDescriptorProto) -> _Entries:
    """Yields a file's messages, fields, enums, values, services and methods."""
    for each in (*file.message_type, *file.enum_type, *file.service):
        yield f"{file.package}.{each.name}", {f"in {file.name}"}
    for message in file.message_type:
        yield from _fields(f"{file.package}.{message.name}", message)
    for enum in file.enum_type:
        yield from _values(f"{file.package}.{enum.name}", enum)
    for service in file.service:
        for method in service.method:
            takes = f"takes {'stream ' * method.client_streaming}{method.input_type}"
            returns = f"returns {'stream ' * method.server_streaming}{method.output_type}"
            yield f"{file.package}.{service.name}.{method.name}", {takes, returns}


def _fields(name: str, message: DescriptorProto) -> _Entries:
    for field in message.field:
        kind = field.type_name or FieldDescriptorProto.Type.Name(field.type)
        label = "repeated" if field.label == field.LABEL_REPEATED else "single"
        if field.HasField("oneof_index"):
            label = f"one of {message.oneof_decl[field.oneof_index].name}"
        yield f"{name}.{field.name}", {f"number {field.number}", f"type {kind}", label}
    for nested in message.nested_type:
        yield f"{name}.{nested.name}", set()
        yield from _fields(f"{name}.{nested.name}", nested)
    for enum in message.enum_type:
        yield f"{name}.{enum.name}", set()
        yield from _values(f"{name}.{enum.name}", enum)


def _values(name: str, enum: EnumDescriptorProto) -> _Entries:
    for value in enum.value:
        yield f"{name}.{value.name}", {f"number {value.number}"}
