"""MobileNet as TensorFlow Lite quantizes it today: signed, with per-channel filters."""

from collections.abc import Iterator
from dataclasses import replace

from nnhal.client.cases import Case
from nnhal.client.cases.signed import signed_twin
from tools.cases.families.networks import mobilenet


def cases() -> Iterator[Case]:
    # The expected values hold: LiteRT ran the unsigned model in this signed form.
    yield replace(signed_twin(mobilenet("per_channel")), name="mobilenet_v1_signed_per_channel")
