import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from nnhal.client import connect
from nnhal.client.library.connection import open_link
from nnhal.common import CallTimeout, InvalidArgument, Unreachable
from nnhal.common.hosting.objects import Objects, Owner
from nnhal.hal_v1_0.transport.pools import read_pool, register_pool
from nnhal.server import Limits, Server
from tests.server.served import HeldDriver, adder, check_adder, eventually, held
from tests.support import ROOT

HOLDER = """
import sys
from nnhal.client import connect
from tests.server.served import adder, check_adder

device = connect(sys.argv[1])
prepared = device.prepare(adder())
check_adder(prepared, mode="burst")
device.declined(adder(600_000))
print(flush=True)
for line in sys.stdin:
    check_adder(prepared, mode="burst")
    print("served", flush=True)
"""


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_frozen_client_loses_everything(fate):
    with Server(limits=Limits(keepalive_seconds=1)) as server:
        command = [sys.executable, "-c", HOLDER, server.address]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, cwd=ROOT, text=True, **pipes) as client:
            try:
                client.stdout.readline()
                if fate is signal.SIGSTOP:  # One that is merely idle answers pings, and stays.
                    time.sleep(3)
                    print(file=client.stdin, flush=True)
                    assert client.stdout.readline() == "served\n"
                assert {"prepared_models", "pools", "bursts", "sessions"} <= set(held(server))
                client.send_signal(fate)
                eventually(lambda: not held(server))
            finally:
                client.kill()


def test_use_puts_off_expiry_and_a_session_prevents_it():
    now = 0
    objects = Objects(10, lambda: now)
    session = objects.open_session()
    used, idle, kept = (objects.add(1, owner, "one") for owner in (Owner(), Owner(), session))
    now = 9
    objects.get(used, Owner(), int, "one")
    now = 18
    objects.expire()
    assert objects.get(used, Owner(), int, "one") == objects.get(kept, session, int, "one")
    with pytest.raises(InvalidArgument, match="expired"):
        objects.get(idle, Owner(), int, "one")


def test_a_plain_callers_objects_expire():
    with (
        Server(limits=Limits(idle_seconds=0.05)) as server,
        closing(open_link(server.address, 30)) as link,
    ):
        pool = register_pool(link, 8)
        eventually(lambda: not held(server))
        with pytest.raises(InvalidArgument, match="expired"):
            read_pool(link, pool)


def test_after_a_restart_old_ids_say_so(tmp_path):
    with Server(listen=f"unix:{tmp_path}/s") as server, connect(server.address) as device:
        prepared = device.prepare(adder())
        server.stop()
        with Server(listen=server.address):
            with pytest.raises(InvalidArgument, match=r"prepared model.*before the device restart"):
                check_adder(prepared)
            with pytest.raises(InvalidArgument, match=r"restarted.*connect again"):
                device.prepare(adder())


def test_a_call_that_is_given_up_leaves_the_queue():
    driver = HeldDriver()
    with Server(driver, threads=1) as server, ThreadPoolExecutor() as threads:
        with connect(server.address) as patient, connect(server.address, timeout=1) as hasty:
            running = threads.submit(check_adder, patient.prepare(adder()))
            assert driver.started.wait(30)
            with pytest.raises(CallTimeout):
                hasty.prepare(adder())
            eventually(lambda: held(server)["calls"] == 1)
            driver.go.set()
            running.result()
        eventually(lambda: not held(server))


@pytest.mark.parametrize(
    ("mode", "size"),
    [("sync", 4), ("async", 600_000), ("stream_burst", 600_000), ("local_burst", 600_000)],
)
def test_stopping_admits_nothing_new_and_finishes_what_runs(mode, size):
    driver = HeldDriver()
    with Server(driver) as server, connect(server.address) as device, ThreadPoolExecutor() as pool:
        running = pool.submit(check_adder, device.prepare(adder(size)), size, mode)
        assert driver.started.wait(30)
        stopping = pool.submit(server.stop, 600)

        def refuses():
            try:
                device.info()
            except Unreachable as error:
                return "shutting down" in str(error)

        eventually(refuses)
        driver.go.set()
        running.result()
        stopping.result(30)  # The open session and the idle burst do not hold it up.
