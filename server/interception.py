"""Wrapping every method of a gRPC server in one way, whatever its shape."""

from collections.abc import Callable
from typing import Any, TypeAlias

import grpc

Handler: TypeAlias = Any  # grpc.RpcMethodHandler, which is generic only in its type stub.
Behaviour: TypeAlias = Callable[[Any, grpc.ServicerContext], Any]


def _shape_of(handler: Handler) -> str:
    sides = (handler.request_streaming, handler.response_streaming)
    return "_".join("stream" if streams else "unary" for streams in sides)


def behaviour_of(handler: Handler) -> Behaviour:
    behaviour: Behaviour = getattr(handler, _shape_of(handler))
    return behaviour


class Intercepting(grpc.ServerInterceptor):
    """Serves each method with what `wrap(method, handler, behaviour)` returns."""

    def __init__(self, wrap: Callable[[str, Handler, Behaviour], Behaviour]) -> None:
        self._wrap = wrap

    def intercept_service(self, continuation: Any, handler_call_details: Any) -> Handler:
        handler = continuation(handler_call_details)
        if handler is None:
            return None
        behaviour = self._wrap(handler_call_details.method, handler, behaviour_of(handler))
        return getattr(grpc, f"{_shape_of(handler)}_rpc_method_handler")(
            behaviour, handler.request_deserializer, handler.response_serializer
        )
