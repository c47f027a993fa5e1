"""The device's side of compilation caching.

The model cache is a tag and then the graph as a wire message; the data cache is the pooled
constants. The tag covers both, the token and the driver's identity, and is checked before a byte
is parsed. What is cached is the model, so a driver needs no code of its own for caching.
"""

from collections.abc import Sequence
from typing import Any

from nnhal.common.hosting.cache_key import TOKEN_BYTES
from nnhal.common.hosting.host import Host
from nnhal.common.model.enums import ExecutionPreference, Priority
from nnhal.common.model.errors import GeneralFailure, InvalidArgument
from nnhal.common.model.graph import Buffer
from nnhal.common.validation.valid_model import ValidModel
from nnhal.hal_v1_0.convert import Codec, Wire

NUM_MODEL_CACHE = NUM_DATA_CACHE = 1
_FORMAT = b"nnhal model cache 1"


def why_not_cacheable(model_files: int, data_files: int, token: bytes) -> str | None:
    if (model_files, data_files) != (NUM_MODEL_CACHE, NUM_DATA_CACHE):
        return (
            f"there are {model_files} model and {data_files} data cache files, "
            f"but the device needs {NUM_MODEL_CACHE} and {NUM_DATA_CACHE}"
        )
    if len(token) != TOKEN_BYTES:
        return f"the token has {len(token)} bytes, must have {TOKEN_BYTES}"
    return None


def save(host: Host, codec: Codec, model: ValidModel, token: bytes) -> tuple[Buffer, Buffer]:
    """Returns the signed model cache and the data cache for a model."""
    wire, pools = codec.write_model(model.model)
    body = bytes([model.preference, model.priority]) + wire.SerializeToString()
    data = pools[0] if pools else b""
    return host.cache_key.sign(_signed(host, codec, token, body, data)) + body, data


def load(
    host: Host, codec: Codec, model_cache: Sequence[Buffer], data: Sequence[Buffer], token: bytes
) -> tuple[Wire, list[Buffer], dict[str, Any]]:
    """Verifies cache files, and returns their model, pools and settings. Raises HalError."""
    if fault := why_not_cacheable(len(model_cache), len(data), token):
        raise InvalidArgument(fault)
    # Copies, since a client could rewrite a registered pool between the check and the use.
    contents, constants = bytes(model_cache[0]), bytes(data[0])
    tag, body = contents[: host.cache_key.TAG_BYTES], contents[host.cache_key.TAG_BYTES :]
    if not host.cache_key.verify(tag, _signed(host, codec, token, body, constants)):
        raise GeneralFailure(
            "the cache cannot be used: it is altered, or was saved under another token, "
            "by another driver or with another key; prepare the model again"
        )
    settings = {"preference": ExecutionPreference(body[0]), "priority": Priority(body[1])}
    return codec.messages.Model.FromString(body[2:]), [constants], settings


def _signed(host: Host, codec: Codec, token: bytes, body: bytes, data: Buffer) -> list[Buffer]:
    driver = host.device.driver
    identity = f"{codec.version} {driver.name} {driver.version_string}".encode()
    return [_FORMAT, identity, token, body, data]
