"""hal-client health: the standard gRPC health check, for containers and scripts."""

import os
from typing import Any

import click
from grpc_health.v1 import health_pb2, health_pb2_grpc

from nnhal.client.cli.options import credential_options, timeout_option_of
from nnhal.client.library.connection import CONNECT_TIMEOUT, open_link
from nnhal.common.support.address import DEFAULT_ADDRESS, Address
from nnhal.common.support.console import Exit
from nnhal.common.support.credentials import Credentials
from nnhal.common.support.errors import CallTimeout, Unreachable


@click.command()
@click.option(
    "--target",
    metavar="ADDRESS",
    help=f"The device; by default HAL_HEALTH_LISTEN, HAL_LISTEN or {DEFAULT_ADDRESS}.",
)
@credential_options
@timeout_option_of(CONNECT_TIMEOUT)
def health(target: str | None, credentials: Credentials, timeout: float) -> Exit:
    """Ask whether a device is serving. It needs no token."""
    if target is None:  # The server that these same variables set up.
        listen = os.environ.get("HAL_HEALTH_LISTEN") or os.environ.get("HAL_LISTEN")
        target = str(Address.parse(listen or DEFAULT_ADDRESS).from_this_machine())
    link = open_link(target, timeout, credentials)
    try:
        stub: Any = health_pb2_grpc.HealthStub(link.channel)  # Its type stub lists no methods.
        status = link.call(stub.Check, health_pb2.HealthCheckRequest()).status
    except CallTimeout as error:
        raise Unreachable(str(error)) from None
    finally:
        link.close()
    is_serving = status == health_pb2.HealthCheckResponse.SERVING
    click.echo("SERVING" if is_serving else "NOT_SERVING")
    return Exit.SUCCESS if is_serving else Exit.FAILED
