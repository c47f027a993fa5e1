"""Settings of the whole process, which hal-server makes and an embedded Server does not."""

import ctypes
import gc
import os

from threadpoolctl import threadpool_limits

_BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")
_MALLOC_VARIABLES = ("GLIBC_TUNABLES", "MALLOC_")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
# glibc would give each large temporary back at once, and then take a page fault for every 4 KiB
# of the next. With one arena, the housekeeping's malloc_trim can still give everything back.
_MOST_KEPT_BYTES = 128 << 20
_KEPT_SHARE = 16  # What it keeps is not counted, so it must be small beside the memory limit.
_YOUNG_COLLECTIONS = 100


def tune_process(memory_limit: int) -> None:
    """Tunes the garbage collector, and BLAS and malloc unless the environment configures them."""
    # Full collections took a quarter of the time to prepare a large model, and found nothing.
    gc.set_threshold(*gc.get_threshold()[:2], _YOUNG_COLLECTIONS)
    if not any(os.environ.get(name) for name in _BLAS_VARIABLES):
        # Its threads spin, and on a busy machine make a convolution several times as slow.
        threadpool_limits(1, "blas")
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt and not any(name.startswith(_MALLOC_VARIABLES) for name in os.environ):
        kept = min(_MOST_KEPT_BYTES, memory_limit // _KEPT_SHARE)
        settings = {_M_TRIM_THRESHOLD: kept, _M_MMAP_THRESHOLD: kept // 4, _M_ARENA_MAX: 1}
        for parameter, value in settings.items():
            mallopt(parameter, value)
