"""The least that grpcio can do: a threaded server that sends raw bytes back, and its clients."""

import queue
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc


def unary(channel):
    return channel.unary_unary("/Echo/Unary", _registered_method=True)


def two_messages(channel):
    """The shape of an asynchronous execution: a launch status, a notification, and the end."""
    call = channel.unary_stream("/Echo/TwoMessages", _registered_method=True)
    return lambda message: list(call(message))[1]


def bidirectional(channel):
    """One stream for all messages, which lasts as long as the channel."""
    outgoing = queue.SimpleQueue()
    replies = channel.stream_stream("/Echo/Bidirectional", _registered_method=True)(
        iter(outgoing.get, None)
    )

    def exchange(message):
        outgoing.put(message)
        return next(replies)

    return exchange


def chunks(channel):
    """The shape of a registered pool: a stream of chunks there, and then one back."""
    write = channel.stream_unary("/Echo/Write", _registered_method=True)
    read = channel.unary_stream("/Echo/Read", _registered_method=True)

    def exchange(parts):
        write(iter(parts))
        return list(read(b""))

    return exchange


def serve():
    kept = []

    def write(messages, _):
        kept[:] = messages
        return b""

    methods = {
        "Write": grpc.stream_unary_rpc_method_handler(write),
        "Read": grpc.unary_stream_rpc_method_handler(lambda *_: iter(kept)),
        "Unary": grpc.unary_unary_rpc_method_handler(lambda message, _: message),
        "TwoMessages": grpc.unary_stream_rpc_method_handler(
            lambda message, _: iter([b"\0", message])
        ),
        "Bidirectional": grpc.stream_stream_rpc_method_handler(lambda messages, _: messages),
    }
    server = grpc.server(ThreadPoolExecutor(), options=[("grpc.max_receive_message_length", -1)])
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Echo", methods)])
    # Registered methods are the faster route, and the one that generated stubs take.
    server.add_registered_method_handlers("Echo", methods)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"listening on 127.0.0.1:{port}", flush=True)
    sys.stdin.read()
    server.stop(0)


if __name__ == "__main__":
    serve()
