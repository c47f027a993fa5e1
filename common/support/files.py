"""Reading text as people save it, and writing files atomically."""

import codecs
import os
import secrets
import tempfile
from pathlib import Path

from nnhal.common.support.errors import BadFile

# UTF-32's marks start with UTF-16's, so they go first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def read_bytes(path: Path) -> bytes:
    """Returns the contents of `path`. Raises BadFile."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise BadFile(f"{path}: {error.strerror}") from None
    if content.startswith(_LFS_POINTER):
        raise BadFile(f"{path}: is only a Git LFS pointer; fetch the file with `git lfs pull`")
    return content


def without_marks(content: bytes) -> bytes:
    """Returns ASCII text as plain bytes, though it or each of its parts has a byte-order mark."""
    if encoding := next((name for mark, name in _MARKS if content.startswith(mark)), None):
        content = content.decode(encoding, "replace").encode()
    return content.replace(codecs.BOM_UTF8, b"")


def decode_text(content: bytes, path: Path) -> str:
    """Decodes UTF-8, or what a byte-order mark names, and normalizes newlines. Raises BadFile."""
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), "utf-8-sig")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadFile(f"{path}:{line}: not valid {error.encoding}; save it as UTF-8") from None
    if "\0" in text[:4]:
        raise BadFile(f"{path}:1: binary, or UTF-16 with no byte-order mark; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    """Reads `path`, and decodes it with `decode_text`. Raises BadFile."""
    return decode_text(read_bytes(path), path)


def _resolved(path: Path) -> Path:
    """Follows links. Raises OSError for a loop of them, where Path.resolve has RuntimeError."""
    try:
        return Path(os.path.realpath(path, strict=True))
    except FileNotFoundError:
        return Path(os.path.realpath(path))


def require_writable(path: Path) -> None:
    """Raises BadFile now if `write_atomically` plainly could not write `path` later."""
    try:
        if path.exists() and not path.is_file():
            return
        folder = next(parent for parent in _resolved(path).parents if parent.exists())
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise BadFile(f"{path}: cannot be written: {error.strerror}") from None


def write_atomically(path: Path, content: bytes | str, mode: int = 0o666) -> None:
    """Replaces `path` with all of `content`, or leaves it as it was. Raises BadFile."""
    if isinstance(content, str):
        content = content.encode("utf-8", "backslashreplace")
    try:
        if path.exists() and not path.is_file():  # Such as /dev/stdout, which must stay itself.
            path.write_bytes(content)
            return
        target = _resolved(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise BadFile(f"{path}: cannot be written: {error.strerror}") from None
