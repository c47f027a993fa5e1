"""The choice between the quick run, which samples large corpora, and the full one."""

import gc

import pytest

from tests import sampling


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run every test, on whole corpora")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: runs only with --full; a smaller test stands for it")
    sampling.is_full = config.option.full


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("full") and not sampling.is_full:
            item.add_marker(pytest.mark.skip(reason="only in make check-full"))


def pytest_collection_finish():
    # Or each later collection of garbage would walk PyTorch and all the other modules again.
    gc.freeze()
