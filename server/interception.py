"""Wrapping every method of a gRPC server in one way, whatever its shape."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import grpc

Handler: TypeAlias = Any  # grpc.RpcMethodHandler, which is generic only in its type stub.
Behaviour: TypeAlias = Callable[[Any, grpc.ServicerContext], Any]
# Gets a method's name and its handler, and returns the handler to use.
Layer: TypeAlias = Callable[[str, Handler], Handler]


def _shape_of(handler: Handler) -> str:
    sides = (handler.request_streaming, handler.response_streaming)
    return "_".join("stream" if streams else "unary" for streams in sides)


def behaviour_of(handler: Handler) -> Behaviour:
    behaviour: Behaviour = getattr(handler, _shape_of(handler))
    return behaviour


def layer_of(wrap: Callable[[str, Handler, Behaviour], Behaviour]) -> Layer:
    """Returns a layer that serves each method with `wrap(method, handler, behaviour)`."""

    def layer(method: str, handler: Handler) -> Handler:
        behaviour = wrap(method, handler, behaviour_of(handler))
        return getattr(grpc, f"{_shape_of(handler)}_rpc_method_handler")(
            behaviour, handler.request_deserializer, handler.response_serializer
        )

    return layer


class Layers(grpc.ServerInterceptor):
    """Wraps each method in `layers`, the outermost first: once, and not for every call."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._layers = layers
        self._handlers: dict[str, Handler] = {}

    def intercept_service(self, continuation: Any, handler_call_details: Any) -> Handler:
        method = handler_call_details.method
        handler = self._handlers.get(method)
        if handler is None and (handler := continuation(handler_call_details)) is not None:
            for layer in reversed(self._layers):
                handler = layer(method, handler)
            self._handlers[method] = handler
        return handler
