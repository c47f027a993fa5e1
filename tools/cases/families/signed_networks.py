"""MobileNet as TensorFlow Lite quantizes it today: signed, with per-channel filters."""

from collections.abc import Iterator
from dataclasses import replace

from nnhal.client.cases import Case
from nnhal.client.cases.signed import signed_twin
from tools.cases.families.networks import mobilenet


def cases() -> Iterator[Case]:
    # LiteRT ran the unsigned model as this very twin, having no other way.
    yield replace(signed_twin(mobilenet("per_channel")), name="mobilenet_v1_signed_per_channel")
