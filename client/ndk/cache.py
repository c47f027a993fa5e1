"""Keeps a device's compilation cache in the folder that a program names."""

import hashlib
import io
import zipfile
from pathlib import Path

from nnhal.client.ndk.errors import log
from nnhal.common.model.replies import CompilationCache
from nnhal.common.support.errors import BadFile
from nnhal.common.support.files import write_atomically


class CacheFile:
    """The file of one partition on one device. `facts` are all else that it depends on."""

    def __init__(self, folder: Path, token: bytes, *facts: object) -> None:
        self.token = hashlib.sha256(token + repr(facts).encode()).digest()
        self._path = folder / f"{self.token.hex()}.zip"

    def read(self) -> CompilationCache | None:
        """Returns the cache, or None if it is not there or is damaged."""
        try:
            with zipfile.ZipFile(self._path) as archive:
                model, data = (
                    [archive.read(name) for name in archive.namelist() if name.startswith(kind)]
                    for kind in ("model", "data")
                )
        except Exception:  # zipfile has an error for each way in which a file can be damaged.
            return None
        return CompilationCache(self.token, model, data)

    def write(self, cache: CompilationCache) -> None:
        """Saves the cache if it can. Caching is a hint, so a failure is only logged."""
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for kind, files in (("model", cache.model_cache), ("data", cache.data_cache)):
                for number, file in enumerate(files):
                    archive.writestr(f"{kind}{number}", file)
        try:
            write_atomically(self._path, content.getvalue())
        except BadFile as error:
            log.warning("the compilation is not cached: %s", error)
