"""The secret with which a device authenticates the compilation caches that clients keep."""

import hashlib
import hmac
import secrets
from collections.abc import Iterable

from nnhal.common.model.graph import Buffer

TOKEN_BYTES = 32
MAX_CACHE_FILES = 32


class CacheKey:
    """Signs and verifies cache files. Without a `secret`, they last as long as the process."""

    SECRET_BYTES = 32
    TAG_BYTES = hashlib.sha256().digest_size

    def __init__(self, secret: bytes | None = None) -> None:
        self._secret = secret or secrets.token_bytes(self.SECRET_BYTES)

    def sign(self, signed: Iterable[Buffer]) -> bytes:
        tag = hmac.new(self._secret, digestmod=hashlib.sha256)
        for part in signed:
            # With its length, so that bytes cannot move from one part to the next.
            tag.update(len(part).to_bytes(8, "little"))
            tag.update(part)
        return tag.digest()

    def verify(self, tag: bytes, signed: Iterable[Buffer]) -> bool:
        return hmac.compare_digest(tag, self.sign(signed))
