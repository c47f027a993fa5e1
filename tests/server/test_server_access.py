import logging
from contextlib import closing
from dataclasses import replace

import grpc
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc

from nnhal.client import connect
from nnhal.client.library.connection import Connection, open_link
from nnhal.common import BadInput, InvalidArgument, Unreachable
from nnhal.common.support.credentials import read_token
from nnhal.hal_v1_0.stubs import host_pb2
from nnhal.hal_v1_0.transport.link import SESSION_KEY, Unauthenticated
from nnhal.hal_v1_0.transport.pools import read_pool, register_pool, release, write_pool
from nnhal.server import Credentials, Server
from tests.server.served import (
    NEWEST,
    adder,
    check_adder,
    check_serves,
    hal_methods,
    hal_server,
    run_cli,
)

TOKEN = "s3cret-of-the-test"


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """Credentials by name. All trust one authority, which signed all but the stranger's."""
    folder, authority = tmp_path_factory.mktemp("pki"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")

    def issue(name, signer, *hosts):
        issued = signer.issue_cert(*hosts or [f"{name}.test"])
        cert, key = folder / f"{name}.pem", folder / f"{name}.key"
        issued.cert_chain_pems[0].write_to_path(cert)
        issued.private_key_pem.write_to_path(key)
        return Credentials(tls_cert=cert, tls_key=key, tls_ca=folder / "ca.pem")

    made = {name: issue(name, authority) for name in ("alice", "bob")}
    made["mutual"] = issue("server", authority, "127.0.0.1", "localhost")
    made["server"] = replace(made["mutual"], tls_ca=None)
    made["anonymous"] = Credentials(tls_ca=folder / "ca.pem")
    return made | {"stranger": issue("stranger", trustme.CA())}


@pytest.mark.parametrize("version", NEWEST, ids=str)
def test_every_hal_method_needs_the_token(caplog, version):
    methods = hal_methods(version)
    assert any(method.endswith("/configureExecutionBurst") for method in methods)
    caplog.set_level(logging.DEBUG, "nnhal.server")
    wrong = ("", TOKEN, f"Basic {TOKEN}", "Bearer ", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}")
    with (
        Server(version=version, credentials=Credentials(token=TOKEN)) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        for method in methods:
            for header in wrong:
                metadata = [("authorization", header)] if header else []
                with pytest.raises(grpc.RpcError) as raised:
                    next(channel.stream_stream(method)(iter([b""]), 30, metadata))
                assert raised.value.code() is grpc.StatusCode.UNAUTHENTICATED, (method, header)
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), 30)
        assert reply.status == reply.SERVING
        with connect(server.address, credentials=Credentials(token=TOKEN)) as device:
            for mode in (*device._proxy.modes, "stream_burst"):
                check_adder(device.prepare(adder(600_000)), 600_000, mode)
    assert "the bearer token is wrong" in caplog.text
    assert TOKEN[:-1] not in caplog.text + repr(Credentials(token=TOKEN))


def test_tls_needs_a_client_that_trusts_the_server(pki):
    with Server(credentials=pki["server"]) as server:
        with connect(server.address, credentials=pki["anonymous"]) as device:
            check_serves(device)
        with pytest.raises(Unreachable, match="--tls-ca"):
            connect(server.address)
        with pytest.raises(Unreachable, match=r"(?i)verif"):
            connect(server.address, credentials=Credentials(tls=True))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_every_pem_file_may_have_a_byte_order_mark(pki, tmp_path, encoding):
    def marked(name):
        paths = {}
        for role in ("tls_cert", "tls_key", "tls_ca"):
            paths[role] = tmp_path / f"{name}.{role}"
            text = getattr(pki[name], role).read_text()
            if role == "tls_ca":  # Two marked files, joined, of more than a pipe holds.
                text = 200 * pki["stranger"].tls_cert.read_text() + "\ufeff" + text
            paths[role].write_text(text, encoding, newline="\r\n")
        return Credentials(**paths)

    assert len(marked("alice").read_pem().ca) > 1 << 16
    own = replace(marked("mutual"), tls_ca=tmp_path / "ca")
    own.tls_ca.write_text(pki["mutual"].tls_ca.read_text(), encoding)
    with (
        Server(credentials=own) as server,
        connect(server.address, credentials=marked("alice")) as device,
    ):
        check_serves(device)
    with pytest.raises(BadInput, match=r"alice\.tls_key: not the private key of"):
        Server(credentials=replace(own, tls_key=marked("alice").tls_key))


@pytest.mark.parametrize("name", ["anonymous", "stranger"])
def test_mutual_tls_refuses_clients_without_a_trusted_certificate(pki, name):
    with Server(credentials=pki["mutual"]) as server, pytest.raises(Unreachable, match="tls-cert"):
        connect(server.address, credentials=pki[name])


def test_objects_and_sessions_belong_to_a_certificate(pki, tmp_path):
    with (
        Server(listen=f"unix:{tmp_path}/s", credentials=pki["mutual"]) as server,
        closing(open_link(server.address, 30, pki["alice"])) as alice,
        closing(open_link(server.address, 30, pki["alice"])) as alice_again,
        closing(open_link(server.address, 30, pki["bob"])) as bob,
    ):
        loose = register_pool(alice, 3)
        assert read_pool(alice_again, loose) == bytes(3)
        with pytest.raises(InvalidArgument, match="no pool"):
            read_pool(bob, loose)
        session = alice.host.openSession(host_pb2.ReleaseRequest())
        within = [(SESSION_KEY, next(session).session_id)]
        one_byte = host_pb2.RegisterPoolRequest(size=1)
        pool = host_pb2.ReleaseRequest(id=alice.host.registerPool(one_byte, 30, within).pool_id)
        assert bob.host.registerPool(one_byte, 30, within).status == InvalidArgument.status
        assert bob.host.release(pool, 30, within).status == InvalidArgument.status
        assert not alice.host.release(pool, 30, within).status


def test_one_client_cannot_reach_anothers_pool():
    with (
        Server() as server,
        closing(Connection(server.address)) as owner,
        closing(Connection(server.address)) as other,
    ):
        pool = register_pool(owner.link, 2)
        for link in (other.link, owner.link.sibling()):
            for use in (read_pool, release, lambda link, pool: write_pool(link, pool, b"xx")):
                with pytest.raises(InvalidArgument, match="has this id"):
                    use(link, pool)
        assert read_pool(owner.link, pool) == bytes(2)


def test_the_clis_pass_with_tls_and_a_token_and_are_refused_without(pki, tmp_path):
    token_file, report = tmp_path / "token", tmp_path / "report.json"
    token_file.write_text(f"{TOKEN}\r\n", encoding="utf-16")
    own = {"HAL_TLS_CERT": str(pki["server"].tls_cert), "HAL_TLS_KEY": str(pki["server"].tls_key)}
    socket = {"HAL_HEALTH_LISTEN": f"unix:{tmp_path}/health"}
    with hal_server("--token-file", token_file, **own, **socket) as server:
        target = ("--target", server.address)
        tls = (*target, "--tls-ca", pki["anonymous"].tls_ca)
        tests = ("--version", "1.2", "--only", "basic|sessions|fresh-inputs", "--json", report)
        passed = run_cli("client.vts", *tls, *tests, HAL_TOKEN=TOKEN)
        assert passed.returncode == 0, passed.stdout + passed.stderr
        assert TOKEN not in passed.stdout + report.read_text()
        assert run_cli("client", "info", *tls, "--token-file", token_file).returncode == 0
        for refused, cause in (
            (run_cli("client.vts", *tls, *tests), "token is required"),
            (run_cli("client", "info", *tls, HAL_TOKEN="other"), "token is wrong"),
            (run_cli("client", "info", *target, HAL_TOKEN=TOKEN), "--tls-ca"),
            (run_cli("client", "info", *target, "--tls"), "authority that signed"),
        ):
            assert (refused.returncode, refused.stderr.count("\n")) == (3, 1), refused.stderr
            assert cause in refused.stderr
        assert run_cli("client", "health", *tls).stdout == "SERVING\n"
        assert run_cli("client", "health", **own, **socket).stdout == "SERVING\n"
        with pytest.raises(Unreachable, match="not a HAL device"):
            connect(socket["HAL_HEALTH_LISTEN"])
    assert run_cli("client", "health", **socket).returncode == 3


def test_a_wrong_token_is_a_typed_error():
    with Server(credentials=Credentials(token=TOKEN)) as server, pytest.raises(Unauthenticated):
        connect(server.address, credentials=Credentials(token="other"))


def test_unusable_tls_settings_name_their_cause(pki, tmp_path):
    good, junk = pki["server"], tmp_path / "junk"
    junk.write_text("not PEM")
    for credentials, cause in (
        (replace(good, tls_cert=tmp_path / "absent"), "absent: No such file"),
        (replace(good, tls_cert=junk), "junk: not a certificate"),
        (replace(good, tls_ca=junk), "junk: not a certificate"),
        (replace(good, tls_key=pki["bob"].tls_key), "bob.key: not the private key of"),
        (pki["anonymous"], "needs --tls-cert"),
    ):
        with pytest.raises(BadInput, match=cause):
            Server(credentials=credentials)
    with pytest.raises(BadInput, match="go together"):
        Credentials(tls_cert=junk)
    with pytest.raises(BadInput, match="--target"):
        connect(credentials=pki["anonymous"])


@pytest.mark.parametrize("text", ["", " \n", "two words", "two\nlines", "pässword"])
def test_an_unusable_token_is_refused_and_not_repeated(tmp_path, text):
    (tmp_path / "file").write_text(text)
    with pytest.raises(BadInput, match="file: the token") as raised:
        read_token(tmp_path / "file")
    assert "two" not in str(raised.value).rpartition("file:")[2]


def test_only_an_open_server_beyond_loopback_warns(pki, caplog, monkeypatch):
    for is_local, credentials, warns in (
        (True, None, False),
        (False, None, True),
        (False, Credentials(token=TOKEN), False),
        (False, pki["server"], False),
    ):
        # The server stays on loopback, so that the test opens nothing to the network.
        monkeypatch.setattr("nnhal.common.support.address.Address.is_local", is_local)
        caplog.clear()
        Server(credentials=credentials).stop()
        assert ("beyond loopback" in caplog.text) == warns
