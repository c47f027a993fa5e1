"""Reports running out of memory as RESOURCE_EXHAUSTED_TRANSIENT."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from nnhal.common import ResourceExhaustedTransient

# Pinned memory, cuBLAS, cuDNN and the CPU's allocator report it as a plain RuntimeError.
_SIGNS = ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED", "allocate memory")


def is_out_of_memory(error: Exception) -> bool:
    is_typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return is_typed or any(sign in str(error) for sign in _SIGNS)


@contextmanager
def exhaustion_reported(device: torch.device) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        # The frames would keep their tensors for as long as the error is kept.
        error.__traceback__ = None
        raise ResourceExhaustedTransient(f"the device {device} is out of memory") from None
