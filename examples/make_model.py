"""Writes a small .tflite model, with an image and labels to try it on.

    python examples/make_model.py demo
    hal-client run demo/stripes.tflite --input demo/stripes.png --labels demo/labels.txt

The model tells which way the stripes in a picture run. It is int8 with per-channel filters, as a
converter would write it, and its weights are set here, not trained.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from nnhal.client.tflite import TfliteWriter

SIZE = 32
LABELS = ["vertical stripes", "horizontal stripes", "falling stripes", "rising stripes"]
# For each label, how a 3x3 filter weighs the change across such stripes.
EDGES = np.array(
    [
        [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]],
        [[-1, -2, -1], [0, 0, 0], [1, 2, 1]],
        [[0, 1, 2], [-1, 0, 1], [-2, -1, 0]],
        [[-2, -1, 0], [-1, 0, 1], [0, 1, 2]],
    ]
)
VALID, RELU = 1, 1


def stripes_model() -> bytes:
    file = TfliteWriter()
    classes, inner = len(LABELS), SIZE - 2

    def weights(real: np.ndarray, axis: int) -> int:
        """int8, with the scale of each channel set by its largest weight."""
        others = tuple(each for each in range(real.ndim) if each != axis)
        scales = np.abs(real).max(axis=others, keepdims=True) / 127
        return file.constant(np.round(real / scales).astype(np.int8), scales.ravel(), 0, axis)

    def layer(name: str, inputs: list[int], shape: tuple[int, ...], top: float, **options) -> int:
        """An operation whose result lies between 0 and `top`."""
        output = file.tensor(shape, np.int8, top / 256, -128, name=name.lower())
        file.operator(name, inputs, [output], **options)
        return output

    image = file.tensor((1, SIZE, SIZE, 3), np.float32, name="image")
    pixels = file.tensor((1, SIZE, SIZE, 3), np.int8, 1 / 127, 0)
    file.operator("QUANTIZE", [image], [pixels])
    window = {"padding": VALID, "strideW": 1, "strideH": 1, "fusedActivationFunction": RELU}
    bias = file.constant(np.zeros(classes, np.int32))
    edges = weights(np.repeat(EDGES[..., None], 3, axis=3) / 3, axis=0)
    x = layer("CONV_2D", [pixels, edges, bias], (1, inner, inner, classes), 8, **window)
    # Averages each pixel with those to its right and below it.
    blur = weights(np.full((1, 2, 2, classes), 1 / 4), axis=3)
    x = layer("DEPTHWISE_CONV_2D", [x, blur, bias], (1, inner - 1, inner - 1, classes), 8, **window)
    x = layer("MEAN", [x, file.constant(np.array([1, 2], np.int32))], (1, classes), 4)
    x = layer("FULLY_CONNECTED", [x, weights(6 * np.eye(classes), 0), bias], (1, classes), 24)
    x = layer("SOFTMAX", [x], (1, classes), 1, beta=1.0)
    scores = file.tensor((1, classes), np.float32, name="scores")
    file.operator("DEQUANTIZE", [x], [scores])
    return file.finish([image], [scores])


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "stripes.tflite").write_bytes(stripes_model())
    (folder / "labels.txt").write_text("\n".join(LABELS) + "\n")
    rows = np.arange(4 * SIZE) // 12 % 2 * 255
    Image.fromarray(np.tile(rows[:, None], 5 * SIZE).astype(np.uint8)).save(folder / "stripes.png")
    print(f"wrote stripes.tflite, stripes.png and labels.txt to {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "demo"))
