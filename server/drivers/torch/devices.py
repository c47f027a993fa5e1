"""Finding the device that the `device` option names."""

import re
import warnings

import torch

from nnhal.common import BadInput


def find_device(name: str) -> torch.device:
    """Returns the device of that name, or raises a BadInput that says why there is none."""
    if name == "cpu":
        return torch.device("cpu")
    if not (parts := re.fullmatch(r"cuda(?::([0-9]{1,9}))?", name)):
        raise BadInput(f"driver torch: option device is {name!r}, must be cpu, cuda or cuda:N")
    if why := _why_absent(index := int(parts[1] or 0)):
        raise BadInput(
            f"driver torch cannot use {name}: {why}; "
            "to run on the CPU, add --driver-option device=cpu"
        )
    return torch.device("cuda", index)


def _why_absent(index: int) -> str | None:
    if not torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
        return f"PyTorch {torch.__version__} is a CPU build"
    # PyTorch gives the cause, such as a driver that is too old, only as a warning.
    with warnings.catch_warnings(record=True) as causes:
        warnings.simplefilter("always")
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not count:
        cause = f" ({' '.join(str(causes[0].message).split())})" if causes else ""
        return f"PyTorch finds no CUDA device{cause}"
    return f"the last CUDA device is cuda:{count - 1}" if index >= count else None
