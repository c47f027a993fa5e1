"""A remote device."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

from nnhal.client.connection import DEFAULT_TIMEOUT, Connection
from nnhal.client.local_server import local_server, require_no_tls
from nnhal.client.prepared import PreparedModel
from nnhal.common.cache_key import TOKEN_BYTES
from nnhal.common.credentials import Credentials
from nnhal.common.enums import ExecutionPreference, Version
from nnhal.common.errors import BadInput, ProtocolError
from nnhal.common.info import DeviceInfo
from nnhal.common.model import Model
from nnhal.common.replies import CompilationCache
from nnhal.common.simplify import for_version
from nnhal.common.validation import ValidModel
from nnhal.hal_v1_0.convert import Wire
from nnhal.server.versions import require_version


def connect(
    target: str | None = None,
    version: Version | str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    credentials: Credentials | None = None,
) -> "Device":
    """Connects to HOST:PORT or unix:PATH or, without a target, to a new reference server.

    `version` is the interface to use, by default the device's newest. `timeout` bounds each call,
    in seconds. `credentials` has any TLS files and token. Raises Unreachable, also if the device
    refuses those, or BadInput if it lacks the version.
    """
    with ExitStack() as resources:
        if target is None:
            require_no_tls(credentials)
            target = resources.enter_context(local_server(version and require_version(version)))
        connection = Connection(target, timeout, credentials)
        resources.callback(connection.close)
        device = Device(connection, version)
        device._resources = resources.pop_all()
        return device


class Device:
    """One interface of a device, from `connect`. Closing it frees all that was prepared on it."""

    def __init__(self, connection: Connection, version: Version | str | None) -> None:
        self._connection = connection
        self._proxy = connection.proxy(version)
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    @property
    def target(self) -> str:
        return self._connection.link.target

    @property
    def version(self) -> Version:
        """The interface in use."""
        return self._proxy.version

    @property
    def versions(self) -> list[Version]:
        """Every interface that the device serves."""
        return list(self._connection.proxies)

    def info(self) -> DeviceInfo:
        return self._proxy.info()

    def declined(self, model: Model) -> dict[int, str]:
        """The operations that the device cannot run, by index, each with any reason it gave."""
        with self._sent(model) as (_, wire):
            reply = self._proxy.supported_operations(wire).check()
        if len(reply.operations) != len(model.operations):
            raise ProtocolError(
                f"getSupportedOperations gave {len(reply.operations)} answers "
                f"for {len(model.operations)} operations"
            )
        declined = (index for index, supported in enumerate(reply.operations) if not supported)
        return {index: reply.reasons.get(index, "") for index in declined}

    def prepare(
        self,
        model: Model,
        preference: ExecutionPreference = ExecutionPreference.FAST_SINGLE_ANSWER,
        cache_token: bytes | None = None,
    ) -> PreparedModel:
        """Prepares `model`. With a 32-byte `cache_token`, also asks for a compilation cache."""
        if cache_token is not None and len(cache_token) != TOKEN_BYTES:
            raise BadInput(f"the cache token has {len(cache_token)} bytes, must have {TOKEN_BYTES}")
        with self._sent(model) as (valid, wire):
            if cache_token is None:
                reply = self._proxy.prepare(wire, preference)
            else:
                reply = self._proxy.prepare_with_cache(wire, preference, cache_token)
        return PreparedModel(self._proxy, valid, reply.check())

    def prepare_from_cache(self, model: Model, cache: CompilationCache) -> PreparedModel:
        """Prepares from a `PreparedModel.cache`. `model` is not sent; it describes the arguments.

        Raises GeneralFailure if the device cannot use the cache: call `prepare` then.
        """
        valid = for_version(model, self.version)
        return PreparedModel(self._proxy, valid, self._proxy.prepare_from_cache(cache).check())

    @contextmanager
    def _sent(self, model: Model) -> Iterator[tuple[ValidModel, Wire]]:
        valid = for_version(model, self.version)
        with self._proxy.sent_model(valid.model) as wire:
            yield valid, wire
