"""What a server keeps across restarts: the key that authenticates compilation caches."""

import secrets
from pathlib import Path

from nnhal.common.hosting.cache_key import CacheKey
from nnhal.common.support.errors import BadFile
from nnhal.common.support.files import read_bytes, write_atomically


def load_cache_key(folder: Path) -> CacheKey:
    """Reads the key in `folder`. The first call creates it, readable only by its owner."""
    path = folder / "cache.key"
    if not path.exists():
        write_atomically(path, secrets.token_bytes(CacheKey.SECRET_BYTES), mode=0o600)
    secret = read_bytes(path)
    if len(secret) != CacheKey.SECRET_BYTES:
        raise BadFile(
            f"{path}: has {len(secret)} bytes, not {CacheKey.SECRET_BYTES}; "
            "delete it to make a new key, which voids the caches saved so far"
        )
    return CacheKey(secret)
