"""The library's types for newer proxies describe the real ones, which it may not import."""

import inspect

import pytest

from nnhal.client.library import features
from nnhal.hal_v1_2 import proxy as v1_2
from nnhal.hal_v1_2.burst.client import Burst
from nnhal.hal_v1_2.burst.local_client import LocalBurst
from nnhal.hal_v1_3 import proxy as v1_3


@pytest.mark.parametrize(
    ("protocol", "real"),
    [
        (features.BurstRunner, Burst),
        (features.LocalBurstRunner, LocalBurst),
        (features.Proxy12, v1_2.Proxy),
        (features.Proxy13, v1_3.Proxy),
    ],
)
def test_each_method_has_the_real_ones_parameters(protocol, real):
    def parameters(kind, name):
        return list(inspect.signature(getattr(kind, name)).parameters)

    methods = [name for name in vars(protocol) if not name.startswith("_")]
    assert methods
    for name in methods:
        assert parameters(protocol, name) == parameters(real, name), name
