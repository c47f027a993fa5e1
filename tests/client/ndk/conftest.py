import logging
import shlex
from contextlib import ExitStack

import pytest

from nnhal.client.ndk import devices, errors
from nnhal.client.ndk.build import library_path
from nnhal.common.nnapi import Nnapi
from tests.client.ndk.calls import Program


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """The library, in a cache that the programs which tests start find too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield library_path()


@pytest.fixture
def start(library, monkeypatch):
    """Gives this process the library as a new program finds it, with these targets and settings."""

    def forget():
        if devices._connected.cache_info().currsize:
            for device in devices._connected()[:-1]:
                device.connection.close()
        devices._connected.cache_clear()
        devices.settings.cache_clear()

    def start(*targets, **settings):
        forget()
        for name, value in {"targets": shlex.join(targets), **settings}.items():
            monkeypatch.setenv(f"NNHAL_{name.upper()}", str(value))
        return programs.enter_context(Program(Nnapi(library)))

    with ExitStack() as programs:
        programs.callback(forget)
        yield start


@pytest.fixture
def log(caplog):
    errors.log.addHandler(caplog.handler)
    with caplog.at_level(logging.INFO, errors.log.name):
        yield caplog
    errors.log.removeHandler(caplog.handler)
