"""Opening a link to a device, and finding which HAL versions it serves."""

import re
from contextlib import suppress
from typing import Any

import grpc

from nnhal.common.model.enums import Version
from nnhal.common.model.errors import HalError
from nnhal.common.support.address import Address
from nnhal.common.support.credentials import Credentials
from nnhal.common.support.errors import BadInput, CallTimeout, ProtocolError, Unreachable
from nnhal.hal_v1_0.proxy import Proxy
from nnhal.hal_v1_0.transport.link import Link, Overloaded, Unauthenticated, Unimplemented
from nnhal.server.versions import installed_versions, require_version, version_module

DEFAULT_TIMEOUT = 60.0
CONNECT_TIMEOUT = 5.0
_HUNG_UP = re.compile("socket closed|reset by peer|broken pipe|end of tcp|alert", re.IGNORECASE)


def proxy_class(version: Version) -> type[Proxy]:
    kind: type[Proxy] = version_module(version, "proxy").Proxy.of_version(version)
    return kind


def open_link(target: str, timeout: float, credentials: Credentials | None = None) -> Link:
    """Returns a link to `target`, without connecting yet. Raises BadInput."""
    if not 0 < timeout < 1e9:
        raise BadInput(f"the timeout is {timeout}, must be a positive number of seconds")
    address, credentials = Address.parse(target), credentials or Credentials()
    options = [
        ("grpc.max_receive_message_length", -1),
        ("grpc.enable_http_proxy", int(not address.is_local)),
        # Shared connections would also share their back-off after a failure.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.max_reconnect_backoff_ms", 1000),
        # Reads a callback's stream on the calling thread, which saves a quarter of its time.
        ("SingleThreadedUnaryStream", 1),
    ]
    # A socket has no name of its own for a certificate to match.
    named = [("grpc.default_authority", address.host)] if address.path else []
    if credentials.uses_tls:
        tls = grpc.ssl_channel_credentials(*credentials.read_pem())
        channel = grpc.secure_channel(address.uri, tls, [*options, *named])
    else:
        channel = grpc.insecure_channel(address.uri, [*options, *named])
    return Link(channel, str(address), timeout, credentials.token)


class Connection:
    """A link in a session, and a proxy for each version that the device serves, oldest first."""

    def __init__(
        self, target: str, timeout: float = DEFAULT_TIMEOUT, credentials: Credentials | None = None
    ) -> None:
        self.link = open_link(target, timeout, credentials)
        try:
            self.proxies = self._discover()
            self.renew_session()
        except BaseException as error:
            self.link.close()
            if isinstance(error, Overloaded):
                raise Unreachable(str(error)) from None
            if isinstance(error, Unreachable) and not isinstance(error, Unauthenticated):
                raise Unreachable(f"{error}{_tls_hint(str(error), credentials)}") from None
            raise

    def proxy(self, version: Version | str | None = None) -> Proxy:
        """Returns the proxy of `version`, or the newest. Raises BadInput if the device lacks it.

        An AIDL interface only grows, so a client may keep to an earlier version of it.
        """
        newest = max(self.proxies)
        wanted = require_version(version or newest)
        if wanted.aidl and wanted < newest:
            return proxy_class(wanted)(self.link)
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
        try:
            proxies = self._hidl_proxies() | self._aidl_proxies()
        except CallTimeout as error:
            raise Unreachable(str(error)) from None
        if not proxies:
            raise Unreachable(f"{self.link.target} speaks gRPC, but is not a HAL device")
        return proxies

    def _aidl_proxies(self) -> dict[Version, Proxy]:
        """Returns the one proxy of an AIDL device. A version that is too new counts as the last."""
        if not (levels := [version for version in installed_versions() if version.aidl]):
            return {}
        first: Any = proxy_class(levels[0])(self.link)
        try:
            number = first.interface_version()
        except Unimplemented:
            return {}
        except HalError as error:
            raise Unreachable(
                f"getInterfaceVersion of {self.link.target} failed: {error}"
            ) from None
        if number < 1:
            raise Unreachable(
                f"getInterfaceVersion of {self.link.target} gave {number}, not 1 or more"
            )
        version = levels[min(number, len(levels)) - 1]
        return {version: proxy_class(version)(self.link)}

    def _hidl_proxies(self) -> dict[Version, Proxy]:
        oldest, *newer = (proxy_class(v)(self.link) for v in installed_versions() if not v.aidl)
        try:
            oldest.status(min(self.link.timeout, CONNECT_TIMEOUT))
        except Unimplemented:
            return {}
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


def _tls_hint(failure: str, credentials: Credentials | None) -> str:
    """Returns advice on TLS for a failure to connect, of which gRPC says only that it hung up."""
    if "CERTIFICATE_VERIFY_FAILED" in failure:
        return "; give the authority that signed the device's certificate with --tls-ca"
    if not _HUNG_UP.search(failure):
        return ""
    if not (credentials and credentials.uses_tls):
        return "; if the device uses TLS, give --tls-ca or --tls"
    return "; the device may want a client certificate that it trusts (--tls-cert, --tls-key)"
