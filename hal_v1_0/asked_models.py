"""The small models that getSupportedOperations has just validated, for the prepareModel to come."""

import threading
from collections.abc import Callable, Sequence

from nnhal.common.model.errors import InvalidArgument
from nnhal.common.model.graph import Buffer
from nnhal.common.validation.valid_model import ValidModel
from nnhal.hal_v1_0.convert import Wire

# What is kept is not counted against the server's memory limit, so these bound it.
_MOST_MODELS, _MOST_BYTES = 16, 256 << 10


def key_of(wire: Wire, pools: Sequence[Buffer], model_bytes: int) -> bytes | None:
    """Returns the model's bytes, or None if it is large or has a pool that a client can rewrite."""
    if model_bytes + sum(map(len, pools)) > _MOST_BYTES or not all(map(_is_inline, wire.pools)):
        return None
    key: bytes = wire.SerializeToString()
    return key if len(key) <= _MOST_BYTES else None


def _is_inline(memory: Wire) -> bool:
    return not memory.HasField("pool_id")


class AskedModels:
    """Keeps the latest few valid models, and the reasons for refusing the invalid ones."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[bytes, ValidModel | str] = {}

    def keep(self, key: bytes, validate: Callable[[], ValidModel]) -> ValidModel:
        """Returns or raises what `validate` does, and keeps that for `take`."""
        try:
            self._add(key, valid := validate())
        except InvalidArgument as error:
            self._add(key, str(error))
            raise
        return valid

    def take(self, key: bytes) -> ValidModel | None:
        """Removes and returns a model, or None. Raises InvalidArgument if it was refused."""
        with self._lock:
            outcome = self._kept.pop(key, None)
        if isinstance(outcome, str):
            raise InvalidArgument(outcome)
        return outcome

    def _add(self, key: bytes, outcome: ValidModel | str) -> None:
        with self._lock:
            self._kept[key] = outcome
            if len(self._kept) > _MOST_MODELS:
                del self._kept[next(iter(self._kept))]
