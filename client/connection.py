"""Opening a link to a device, and finding which HAL versions it serves."""

from contextlib import suppress

import grpc

from nnhal.common.address import Address
from nnhal.common.enums import Version
from nnhal.common.errors import BadInput, CallTimeout, HalError, ProtocolError, Unreachable
from nnhal.hal_v1_0.link import Link, Unimplemented
from nnhal.hal_v1_0.proxy import Proxy
from nnhal.server.versions import installed_versions, require_version, version_module

DEFAULT_TIMEOUT = 60.0
CONNECT_TIMEOUT = 5.0


def proxy_class(version: Version) -> type[Proxy]:
    kind: type[Proxy] = version_module(version, "proxy").Proxy
    return kind


class Connection:
    """A link in a session, and a proxy for each version that the device serves, oldest first."""

    def __init__(self, target: str, timeout: float = DEFAULT_TIMEOUT) -> None:
        if not 0 < timeout < 1e9:
            raise BadInput(f"the timeout is {timeout}, must be a positive number of seconds")
        address = Address.parse(target)
        options = {
            "grpc.max_receive_message_length": -1,
            "grpc.enable_http_proxy": int(not address.is_local),
            # Shared connections would also share their back-off after a failure.
            "grpc.use_local_subchannel_pool": 1,
            "grpc.max_reconnect_backoff_ms": 1000,
            # Reads a callback's stream on the calling thread, which saves a quarter of its time.
            "SingleThreadedUnaryStream": 1,
        }
        channel = grpc.insecure_channel(str(address), list(options.items()))
        self.link = Link(channel, str(address), timeout)
        try:
            self.proxies = self._discover()
            self.renew_session()
        except BaseException:
            self.link.close()
            raise

    def proxy(self, version: Version | str | None = None) -> Proxy:
        """The interface of `version`, or the newest. Raises BadInput if the device lacks it."""
        newest = max(self.proxies)
        wanted = require_version(version or newest)
        if wanted not in self.proxies:
            raise BadInput(
                f"the device at {self.link.target} serves HAL {newest}, not {wanted}; "
                f"ask for {newest}, or start the device as {wanted}"
            )
        return self.proxies[wanted]

    def renew_session(self) -> None:
        # Without sessions a device is still usable, and the conformance suite says what it lacks.
        with suppress(Unimplemented):
            self.link.open_session()

    def close(self) -> None:
        self.link.close()

    def _discover(self) -> dict[Version, Proxy]:
        oldest, *newer = (proxy_class(version)(self.link) for version in installed_versions())
        try:
            oldest.status(min(self.link.timeout, CONNECT_TIMEOUT))
        except CallTimeout as error:
            raise Unreachable(str(error)) from None
        except Unimplemented:
            raise Unreachable(f"{self.link.target} speaks gRPC, but is not a HAL device") from None
        proxies = {oldest.version: oldest}
        for proxy in newer:
            try:
                proxy.capabilities()
            except Unimplemented:
                break
            except (HalError, ProtocolError):  # A bad answer still shows that the service is there.
                pass
            proxies[proxy.version] = proxy
        return proxies
