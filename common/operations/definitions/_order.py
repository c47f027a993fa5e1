"""Sorting and searching along lines of any length."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnhal.common.model.graph import Array
from nnhal.common.operations.blockwise import LIGHT, assembled, blocks, check_stop, fits

# What `ranked` holds for each index that it keeps of a long line.
RANKED_BYTES = 56


def ranked(values: Array, keep: slice, key: Callable[[Array], Array] = np.asarray) -> Array:
    """Returns the first or the last indexes of a stable sort by `key`, for each row of a matrix."""
    size = values.shape[1]

    def of_rows(block: tuple[slice, ...]) -> Array:
        rows = values[block]
        if fits(size * LIGHT):
            return np.argsort(key(rows), kind="stable")[:, keep]
        keys, indexes = key(rows[0, :0]), np.empty(0, np.intp)
        # What is kept so far is in order, which the sort notices: it has only to merge.
        for (span,) in blocks((size,), LIGHT):
            keys = np.concatenate([keys, key(rows[0, span])])
            indexes = np.concatenate([indexes, np.arange(span.start, span.stop)])
            order = np.argsort(keys, kind="stable")[keep]
            check_stop()
            keys, indexes = keys[order], indexes[order]
        return indexes[None]

    return assembled(values.shape[:1], of_rows, max(1, size))


def first_peaks(
    find: Callable[..., Any], lines: Array, key: Callable[[Array], Array] = np.asarray
) -> Array:
    """Returns `find(key(lines), -1)` as int32, for np.argmax or np.argmin."""
    result = np.empty(lines.shape[:-1], np.int32)
    for block in blocks(lines.shape):
        span = block[-1]
        # A further axis keeps even a single result an array.
        target, found = result[..., None][block[:-1]], find(key(lines[block]), -1) + span.start
        if span.start:  # This is a later part of one long line.
            rivals = [target.item(), found.item()]
            found = rivals[find(key(lines[block[:-1]][..., rivals]), -1).item()]
        target[..., 0] = found
    return result
