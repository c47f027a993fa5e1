"""A model's inputs: checking arrays, making some up, and reading them, or labels, from files."""

import io
import lzma
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING

import numpy as np
import numpy.typing as npt

from nnhal.client.delegate.source import recast
from nnhal.client.tflite.graph import Tensor, TfliteModel
from nnhal.common.model.graph import Array
from nnhal.common.model.quantization import quantize
from nnhal.common.support.errors import BadFile, BadInput
from nnhal.common.support.extras import need
from nnhal.common.support.files import read_bytes, read_text

# Plain integers may be indexes or divisors, so narrower ranges follow if LiteRT refuses one.
INTEGER_RANGES = ((1, 9), (0, 1), (0, 0))
if TYPE_CHECKING:
    from PIL.Image import Image

_HALF_RANGE = 127.5
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_BAD_ARRAY = (ValueError, TypeError, OverflowError, OSError, MemoryError, SyntaxError, TokenError)
# RuntimeError is for encryption, and for a compression that Python lacks.
_BAD_ARCHIVE = (zipfile.BadZipFile, EOFError, RuntimeError, zlib.error, lzma.LZMAError)
_TIFF_BITS, _TIFF_PHOTOMETRIC, _TIFF_SAMPLE_FORMAT = 258, 262, 339
_NUMBERED_LABEL = re.compile(r"(\d+)(?:\s*[:,]\s*|\s+)(.+)")


def fit_inputs(model: TfliteModel, given: Sequence[npt.ArrayLike]) -> list[Array]:
    """Converts each of `given` to the type and shape of its input. Raises BadInput."""
    if isinstance(given, np.ndarray):
        raise BadInput("inputs must be a list with one array for each input of the model")
    _require_count(model, len(given))
    return [_fit_input(model, position, values) for position, values in enumerate(given)]


def _require_count(model: TfliteModel, count: int) -> None:
    if count != len(model.inputs):
        wanted = "; ".join(map(_describe_tensor, model.inputs)) or "none"
        fact = f"takes {len(model.inputs)} input(s), but {count} are given"
        raise BadInput(f"{model.name} {fact}: it takes {wanted}")


def _describe_tensor(tensor: Tensor) -> str:
    return f"{tensor.name!r}, {tensor.type_name.lower()} {list(tensor.shape or ())}"


def _fit_input(model: TfliteModel, position: int, values: npt.ArrayLike) -> Array:
    """Converts `values`, which may lack the batch axis, for one input. Raises BadInput."""
    tensor = model.inputs[position]
    try:
        return _in_shape(_in_type(np.asarray(values), tensor), tensor)
    except ValueError as error:
        raise BadInput(f"input {position} ({tensor.name}) {error}") from None


def _in_type(array: Array, tensor: Tensor) -> Array:
    """Converts only between widths of one kind, since any other conversion hides a mistake."""
    dtype = tensor.dtype
    if dtype.kind == "S" and array.dtype.kind in "SU":
        return np.char.encode(array) if array.dtype.kind == "U" else array
    same_kind = array.dtype.kind == dtype.kind and not tensor.is_opaque
    if not same_kind or (dtype.itemsize == 1 and array.dtype != dtype):
        hint = ""
        if tensor.is_quantized and array.dtype.kind == "f":
            hint = "; quantize it with scale {:.9g} and zero point {}".format(*tensor.quantization)
        raise ValueError(f"is {array.dtype.name}, must be {tensor.type_name.lower()}{hint}")
    with np.errstate(over="ignore"):
        stored = array.astype(dtype, order="C", copy=False)
    lost = np.isinf(stored) & np.isfinite(array) if dtype.kind in "fc" else stored != array
    if lost.any():
        raise ValueError(f"has the value {array[lost].flat[0]}, which {dtype.name} cannot hold")
    return stored


def _in_shape(array: Array, tensor: Tensor) -> Array:
    shape = tensor.shape or ()
    if shape in (array.shape, (1, *array.shape)) or (not shape and array.shape == (1,)):
        return array.reshape(shape)
    free = len(tensor.signature) == array.ndim and all(
        declared in (-1, extent)
        for declared, extent in zip(tensor.signature, array.shape, strict=True)
    )
    hint = f"; the model allows --input-shape {','.join(map(str, array.shape))}" if free else ""
    raise ValueError(
        f"has shape {list(array.shape)}, must be {list(shape)}{hint * bool(array.size)}"
    )


def made_up(
    tensor: Tensor, rng: np.random.Generator | None, integers: tuple[int, int] = INTEGER_RANGES[0]
) -> Array:
    """Makes uniform values, or a ramp if no `rng`: floats in [-1, 1], bytes over their range."""
    kind = tensor.dtype.kind
    if kind not in "fciub":
        raise BadInput(f"no values can be made up for {_describe_tensor(tensor)}; give an input")
    if rng is None:
        unit = (np.arange(tensor.size) + 0.5) / max(tensor.size, 1)
    else:
        unit = rng.random(tensor.size)
    if kind in "fc":
        values = 2 * unit - 1
    else:
        low, high = (0, 1) if kind == "b" else integers
        if kind != "b" and tensor.is_signal:
            low, high = np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max
        values = np.floor(low + unit * (high - low + 1))
    return np.asarray(values.astype(tensor.dtype).reshape(tensor.shape or ()))


def read_inputs(
    model: TfliteModel,
    paths: Sequence[str | os.PathLike[str]],
    mean: float | None = None,
    std: float | None = None,
) -> list[Array]:
    """Reads an array for each input of `model`, from files in the inputs' order. Raises BadInput.

    An .npz file may hold several, by the inputs' names or in order. An image is resized; its
    pixels become (pixel - mean) / std for a float input, where both default to 127.5. A quantized
    input takes the pixels as they are, unless either is given.
    """
    if std == 0 or not np.isfinite([mean or 0, std or 1]).all():
        raise BadInput("the mean and std must be finite, and std must not be 0")
    found = [(path, *entry) for path in map(Path, paths) for entry in _contents(path)]
    _require_count(model, len(found))
    names, keys = [tensor.name for tensor in model.inputs], [key for _, key, _ in found]
    if sorted(keys) == sorted(names) and len(set(names)) == len(names):
        found = [found[keys.index(name)] for name in names]
    elif len(found) > 1 and (stray := [k for k in keys if k and not re.fullmatch(r"arr_\d+", k)]):
        wrong = next((key for key in stray if key not in names), stray[0])
        raise BadFile(
            f"{found[keys.index(wrong)][0]}: has an array named {wrong!r}; name each after one of "
            f"the inputs ({', '.join(names)}), or name none"
        )
    arrays = []
    for position, (path, _, item) in enumerate(found):
        try:
            if not isinstance(item, np.ndarray):
                item = _from_image(item, model.inputs[position], mean, std)
            arrays.append(_fit_input(model, position, item))
        except BadInput as error:
            raise BadFile(f"{path}: {error}") from None
    return arrays


def _contents(path: Path) -> list[tuple[str, "Array | Image"]]:
    """Reads the arrays or the image in a file, each with its name or else ""."""
    content = read_bytes(path)
    if not content.startswith((b"\x93NUMPY", b"PK")) and path.suffix not in (".npy", ".npz"):
        return [("", _image(content, path))]
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        entries = [("", loaded)] if isinstance(loaded, np.ndarray) else list(loaded.items())
        if not all(isinstance(array, np.ndarray) for _, array in entries):
            raise ValueError("it holds files that are not arrays")
    except (*_BAD_ARRAY, *_BAD_ARCHIVE) as error:
        cause = "it holds no plain array" if "pickle" in str(error) else error
        raise BadFile(f"{path}: not a readable .npy or .npz file: {cause}") from None
    return entries


def _image(content: bytes, path: Path) -> "Image":
    pillow = need("PIL.Image")
    try:
        with warnings.catch_warnings(action="ignore"):
            image = pillow.open(io.BytesIO(content))
            image.load()
            bits = _bits_per_sample(image)
            is_negative = getattr(image, "tag_v2", {}).get(_TIFF_PHOTOMETRIC) == 0
            upright: Image = need("PIL.ImageOps").exif_transpose(image)
            if bits > 8:  # Pillow would clip these to 255 rather than scale them.
                pixels = (np.asarray(upright) >> (bits - 8)).astype(np.uint8)
                upright = pillow.fromarray(~pixels if is_negative else pixels)
            return upright.convert({"P": "RGBA", "LAB": "RGB"}.get(upright.mode, upright.mode))
    except pillow.UnidentifiedImageError:
        raise BadFile(f"{path}: not a .npy file, an .npz file or an image") from None
    except (OSError, ValueError, SyntaxError, pillow.DecompressionBombError) as error:
        raise BadFile(f"{path}: the image cannot be read: {error}") from None


def _bits_per_sample(image: "Image") -> int:
    """Returns the bits that a loaded image's samples fill. Raises ValueError if none is white."""
    tags = getattr(image, "tag_v2", {})
    is_unsigned = set(tags.get(_TIFF_SAMPLE_FORMAT, ())) <= {1}
    if is_unsigned and image.mode.startswith("I;16"):
        return int(tags.get(_TIFF_BITS, [16])[0])
    if image.mode == "I" and image.format in ("PNG", "PPM"):
        return 16
    if is_unsigned and image.mode not in ("I", "F"):
        return 8
    kind = "floats" if image.mode == "F" else "signed or 32-bit integers"
    raise ValueError(f"its pixels are {kind}, which have no fixed range; give them as an .npy file")


def _layout(tensor: Tensor) -> tuple[int, int, int, bool]:
    """Returns an input's height, width and channels, and whether the channels come first."""
    match tensor.shape:
        case (_, height, width, channels) if channels in _MODES:
            return height, width, channels, False
        case (_, channels, height, width) if channels in _MODES:
            return height, width, channels, True
        case (1, height, width) | (height, width) if min(height, width) > 1:
            return height, width, 1, False
        case (height, width, channels) if channels in _MODES and min(height, width) > 1:
            return height, width, channels, False
    raise BadInput(
        f"is an image, but the input does not have an image's shape: {_describe_tensor(tensor)}"
    )


def _from_image(image: "Image", tensor: Tensor, mean: float | None, std: float | None) -> Array:
    height, width, channels, planar = _layout(tensor)
    pillow = need("PIL.Image")
    image = image.convert(_MODES[channels]).resize((width, height), pillow.Resampling.BILINEAR)
    pixels = np.asarray(image).reshape(height, width, channels)
    pixels = pixels.transpose(2, 0, 1) if planar else pixels
    shape = tensor.shape or ()
    pixels = np.broadcast_to(pixels, shape) if len(shape) == 4 else pixels.reshape(shape)
    as_they_are = tensor.dtype.kind != "f" and mean is None and std is None
    if as_they_are and not (tensor.is_quantized and tensor.dtype.itemsize > 1):
        return recast(pixels, tensor.dtype if tensor.dtype.kind in "iu" else np.uint8)
    real = (pixels - float(_HALF_RANGE if mean is None else mean)) / (std or _HALF_RANGE)
    if tensor.dtype.kind not in "iu":
        return np.asarray(real)
    return quantize(real, *tensor.quantization, tensor.dtype)


def read_labels(path: Path) -> dict[int, str]:
    """Reads class names by number, from a name a line or lines such as "3 cat". Raises BadFile."""
    lines = [line.strip() for line in read_text(path).rstrip().split("\n")]
    if not any(lines):
        raise BadFile(f"{path}: holds no labels")
    numbered = [_NUMBERED_LABEL.fullmatch(line) for line in lines if line]
    if all(numbered):
        return {int(match[1]): match[2] for match in numbered if match}
    return dict(enumerate(lines))


def top_classes(
    scores: Array, labels: Mapping[int, str], count: int
) -> list[tuple[int, str, float]] | None:
    """Returns the number, label and score of the best classes, or None if `labels` do not fit."""
    # ImageNet's models and lists come both with and without a background class in front.
    offset = max(labels) + 1 - len(scores)
    if abs(offset) > 1:
        return None
    best = np.argsort(-scores, kind="stable")[:count].tolist()
    return [(at, labels.get(at + offset, "(no label)"), float(scores[at])) for at in best]
