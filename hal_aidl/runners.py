"""The client's side of IBurst and IExecution."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nnhal.common.model.enums import ErrorStatus
from nnhal.common.model.replies import ExecutionResult, FencedLaunch, Mode, Reply
from nnhal.common.support.errors import ProtocolError
from nnhal.hal_aidl.convert import OMITTED
from nnhal.hal_aidl.options import Options, nanoseconds
from nnhal.hal_aidl.results import read_result
from nnhal.hal_aidl.stubs import execution_pb2, execution_pb2_grpc
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.transport.link import Link, read_reply
from nnhal.hal_v1_0.transport.pools import discard
from nnhal.hal_v1_3.proxy import read_launch

# Runs a request with new contents in some of its inline pools, by index, and with timing or not.
Bound = Callable[[Mapping[int, bytes], int], ExecutionResult]


class Stubs:
    """The methods that execute a model, on one link."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.prepared = execution_pb2_grpc.IPreparedModelStub(link.channel)
        self.burst = execution_pb2_grpc.IBurstStub(link.channel)
        self.execution = execution_pb2_grpc.IExecutionStub(link.channel)

    def create(self, method: str, call: Wire, field: str) -> tuple[Reply, str]:
        """Calls a method of IPreparedModel that makes an object. Returns the reply and the id."""
        wire = self.link.call(getattr(self.prepared, method), call)
        reply, object_id = Reply(**read_reply(wire)), getattr(wire, field)
        if bool(object_id) != (reply.status is ErrorStatus.NONE):
            raise ProtocolError(f"{method} gave {reply} and {'an' if object_id else 'no'} id")
        return reply, object_id


class Burst:
    """An IBurst, for one thread at a time. `options` go with each execution. Raises HalError."""

    mode = Mode.STREAM_BURST

    def __init__(self, stubs: Stubs, model_id: str, options: Options) -> None:
        self.options = options
        self.is_closed = False
        self._stubs = stubs
        call = execution_pb2.ConfigureExecutionBurstRequest(prepared_model_id=model_id)
        reply, self.id = stubs.create("configureExecutionBurst", call, "burst_id")
        reply.check()
        self._new_tokens = itertools.count()
        self._tokens: dict[str, int] = {}

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            discard(self._stubs.link, self.id)

    def execute(self, request: Wire, measure: int = 0) -> ExecutionResult:
        """Runs a Request. A registered pool keeps its token until a request comes without it."""
        ids = [pool.pool_id for pool in request.pools]
        for unused in self._tokens.keys() - ids:
            self.release_memory_resource(self._tokens.pop(unused))
        for pool_id in filter(None, ids):
            if pool_id not in self._tokens:
                self._tokens[pool_id] = next(self._new_tokens)
        tokens = [self._tokens.get(pool_id, OMITTED) for pool_id in ids]
        return self.exchange(request, tokens + [OMITTED] * len(self.options.tokens), measure)

    def bind(self, request: Wire) -> Bound:
        serialized = request.SerializeToString()

        def run(contents: Mapping[int, bytes], measure: int) -> ExecutionResult:
            filled = request.FromString(serialized)  # A message keeps every value that it had.
            for index, data in contents.items():
                filled.pools[index].data = data
            return self.execute(filled, measure)

        return run

    def exchange(self, request: Wire, tokens: Sequence[int], measure: int = 0) -> ExecutionResult:
        """Runs a Request with these memory identifier tokens, right or wrong."""
        options, stub = self.options, self._stubs.burst
        kind: Any = execution_pb2.BurstExecuteRequest
        method = stub.executeSynchronously
        if options.with_config:
            kind = execution_pb2.BurstExecuteWithConfigRequest
            method = stub.executeSynchronouslyWithConfig
        call = kind(
            burst_id=self.id,
            request=options.request(request),
            memory_identifier_tokens=tokens,
            **options.execution_fields(measure),
        )
        return read_result(self._stubs.link.call(method, call))

    def release_memory_resource(self, token: int) -> Reply:
        call = execution_pb2.ReleaseMemoryResourceRequest(
            burst_id=self.id, memory_identifier_token=token
        )
        return Reply(
            **read_reply(self._stubs.link.call(self._stubs.burst.releaseMemoryResource, call))
        )


class Reusable:
    """Runs requests through one IExecution, and makes another when their layout or config changes.

    It is for one thread at a time. `options` go with each execution, and `id` is the IExecution's.
    """

    mode = Mode.REUSABLE
    is_closed = False

    def __init__(self, stubs: Stubs, model_id: str, options: Options) -> None:
        self.options = options
        self.id = ""
        self._stubs, self._model_id = stubs, model_id
        self._key: object = None

    def close(self) -> None:
        object_id, self.id, self._key = self.id, "", None
        if object_id:
            discard(self._stubs.link, object_id)

    def execute(self, request: Wire, measure: int = 0) -> ExecutionResult:
        reply, contents = self._reuse_or_create(request, measure)
        return _refusal(reply) if reply.status else self.run(contents)

    def launch_fenced(self, request: Wire, measure: int = 0) -> FencedLaunch:
        reply, contents = self._reuse_or_create(request, measure)
        if reply.status:
            return FencedLaunch(status=reply.status, message=reply.message)
        return self.launch(contents)

    def launch(self, contents: Mapping[int, bytes]) -> FencedLaunch:
        """Launches the current IExecution, with new contents in these of its inline pools."""
        call = execution_pb2.ReusableExecuteFencedRequest(**self.options.fence_fields())
        return read_launch(self._call(self._stubs.execution.executeFenced, call, contents))

    def bind(self, request: Wire) -> Bound:
        identity = object()

        def run(contents: Mapping[int, bytes], measure: int) -> ExecutionResult:
            if (key := (identity, measure, self.options.loop_timeout)) != self._key:
                reply = self._create(key, self.options.request(request), measure)
                if reply.status:
                    return _refusal(reply)
            return self.run(contents)

        return run

    def run(self, contents: Mapping[int, bytes]) -> ExecutionResult:
        """Runs the current IExecution, with new contents in these of its inline pools."""
        call = execution_pb2.ReusableExecuteRequest()
        return read_result(self._call(self._stubs.execution.executeSynchronously, call, contents))

    def _call(self, method: Any, call: Wire, contents: Mapping[int, bytes]) -> Wire:
        call.execution_id = self.id
        for index, data in contents.items():
            call.pools.add(pool_index=index, data=data)
        if (deadline := self.options.deadline) is not None:
            call.deadline_ns = nanoseconds(deadline=deadline)["deadline"]
        return self._stubs.link.call(method, call)

    def _reuse_or_create(self, request: Wire, measure: int) -> tuple[Reply, dict[int, bytes]]:
        """Sees that the IExecution has this layout. Returns the contents that it still lacks."""
        layout, contents = self.options.request(request), {}
        for index, pool in enumerate(layout.pools):
            if data := pool.data:
                contents[index], pool.size = data, len(data)
        key = (layout.SerializeToString(), [*contents], self.options.config(measure))
        if key == self._key:
            return Reply(), contents
        return self._create(key, self.options.request(request), measure), {}

    def _create(self, key: object, request: Wire, measure: int) -> Reply:
        self.close()
        call = execution_pb2.CreateReusableExecutionRequest(
            prepared_model_id=self._model_id, request=request, config=self.options.config(measure)
        )
        reply, self.id = self._stubs.create("createReusableExecution", call, "execution_id")
        self._key = key if self.id else None
        return reply


def _refusal(reply: Reply) -> ExecutionResult:
    return ExecutionResult(status=reply.status, message=reply.message)
