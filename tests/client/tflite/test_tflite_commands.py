"""The commands as users run them, and what they make of bad input."""

import io
import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nnhal.client.cases import load_cases
from nnhal.client.tflite import explain, load_model, read_inputs
from nnhal.client.tflite.inputs import read_labels, top_classes
from nnhal.common.support.errors import BadInput
from tests.client.tflite.small_models import (
    F32,
    I8,
    U8,
    Net,
    edited,
    in_litert,
    noise,
    one,
    small_cnn,
)
from tests.pages import blocks
from tests.support import ROOT

CNN = small_cnn()


@pytest.fixture
def client(reference, tmp_path, hal_client):
    """`hal_client` on the reference device, in a folder that has cnn.tflite and x.npy."""
    (tmp_path / "cnn.tflite").write_bytes(CNN)
    np.save("x.npy", noise(8, 8, 3))
    return lambda line: hal_client(f"{line} --target {reference}")


def test_the_commands_in_the_manual_work_on_the_example(client, tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/make_model.py", "demo"], check=True)
    lines = re.findall(r"^hal-client (.*demo/.*)", (ROOT / "docs/tflite.md").read_text(), re.M)
    results = {line.split()[0]: client(line) for line in lines}
    assert [status for status, _, _ in results.values()] == [0] * 4
    assert "7 of 7 operations on the device" in results["run"][1]
    assert re.search(r"top classes.*\n.* horizontal stripes\n", results["run"][1])
    assert results["parity"][1].endswith("parity passed\n")
    assert len(load_cases("demo/cases")) == 7
    (code,) = blocks("tflite.md", "python")
    exec(code, names := {})
    assert names["scores"].argmax() == 1


def test_run_saves_outputs_and_says_what_ran_where(client, tmp_path):
    status, printed, _ = client("run cnn.tflite --input x.npy --output y.npy --json r.json")
    assert status == 0
    assert "5 of 6 operations on the device (HAL 1.2) in 2 partitions" in printed
    assert "2 COS: no HAL form" in printed
    np.testing.assert_allclose(np.load("y.npy"), *in_litert(CNN, [noise(8, 8, 3)[None]]), atol=1e-5)
    assert json.loads((tmp_path / "r.json").read_text())["delegated"] == 5


def test_several_inputs_by_name_or_order_and_several_outputs(client, tmp_path):
    net = Net()
    a, b = net.input(F32(2, name="a")), net.input(F32(2, name="b:0"))
    (tmp_path / "two.tflite").write_bytes(net.finish(net.op("SUB", [a, b]), net.op("NEG", [a])))
    np.savez("named.npz", **{"b:0": [1.0, 2.0], "a": [5.0, 5.0]})
    np.savez("ordered.npz", [5.0, 5.0], [1.0, 2.0])
    np.savez("misnamed.npz", a=[5.0, 5.0], c=[1.0, 2.0])
    assert client("run two.tflite --input named.npz --output y.npy")[0] == 0
    assert client("run two.tflite --input ordered.npz --output folder")[0] == 0
    assert client("run two.tflite --input ordered.npz --output y.npz")[0] == 0
    for saved in (np.load("y_0.npy"), np.load("folder/output_0.npy"), np.load("y.npz")["arr_0"]):
        assert saved.tolist() == [4, 3]
    assert np.load("y_1.npy").tolist() == [-5, -5]
    assert "an array named 'c'" in client("run two.tflite --input misnamed.npz")[2]


@pytest.mark.parametrize("shape", ["3,8,8,3", "image=3x8x8x3", "'0=[3, 8, 8, 3]'"])
def test_input_shape(shape, client):
    np.save("batch.npy", noise(3, 8, 8, 3))
    assert client(f"run cnn.tflite --input batch.npy --input-shape {shape} --out y.npy")[0] == 0
    assert np.load("y.npy").shape == (3, 4)


@pytest.mark.parametrize("command", ["run --input x.npy", "explain", "parity"])
def test_require_full_fails_on_a_fallback(command, client):
    assert client(f"{command} cnn.tflite")[0] == 0
    status, printed, errors = client(f"{command} cnn.tflite --require-full")
    assert status == 1
    assert "the first is 2 (COS)" in printed + errors


def test_json_reports_have_their_fixed_keys(client, tmp_path):
    client("explain cnn.tflite --version 1.0 --json e.json")
    client("parity cnn.tflite --ramp --json p.json")
    explained, compared = (json.loads((tmp_path / n).read_text()) for n in ("e.json", "p.json"))
    keys = ("format", "operations", "delegated", "folded", "partitions")
    assert [explained[key] for key in keys] == [1, 6, 4, 0, 3]
    assert [(f["index"], f["op"]) for f in explained["fallbacks"]] == [(2, "COS"), (4, "MEAN")]
    assert explained["fallbacks"][1]["reason"] == "HAL version: MEAN needs HAL 1.1"
    assert (compared["format"], compared["verdict"], compared["first_wrong"]) == (1, "passed", None)


@pytest.mark.parametrize("command", ["parity", "export-cases --out cases"])
def test_nothing_delegated_is_a_failure(command, client, tmp_path):
    (tmp_path / "cos.tflite").write_bytes(one("COS", [F32(3)]))
    assert client(f"{command} cos.tflite")[0] == 1


def saved(values, **options):
    np.save(content := io.BytesIO(), values, **options)
    return content.getvalue()


def png():
    Image.fromarray((noise(40, 40) * 99).astype(np.uint8)).save(content := io.BytesIO(), "png")
    return content.getvalue()


def tiff(dtype):
    Image.fromarray(np.ones((8, 8), dtype)).save(content := io.BytesIO(), "tiff")
    return content.getvalue()


def archive_with(offset, value):
    """An .npz with another byte in its directory entry: 8 has the flags, and 10 the compression."""
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("x.npy", bytes(4) + saved(noise(8, 8, 3)))
    changed = bytearray(content.getvalue())
    changed[changed.rindex(b"PK\x01\x02") + offset] = value
    return bytes(changed)


LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
LONG = "x" * 300
RUN = "run cnn.tflite --input bad"
BAD = [
    ("explain bad", b"", "the file is empty"),
    ("explain bad", b"just some text", "not a TFLite model"),
    ("explain bad", b"\n\n<!DOCTYPE html>", "it is a web page"),
    ("explain bad", archive_with(8, 0), "it is an archive"),
    ("parity bad", CNN[: len(CNN) // 2], "truncated or damaged"),
    ("export-cases bad --out x", CNN[:8], "truncated or damaged"),
    ("explain bad", edited(CNN, lambda f: f.subgraphs[0].operators.reverse()), "nothing earlier"),
    ("explain bad", edited(CNN, lambda f: setattr(f.subgraphs[0], "outputs", [99])), "tensor 99"),
    ("explain bad", edited(CNN, lambda f: setattr(f.buffers[1], "data", [1, 2])), "has 2 bytes"),
    ("explain missing", b"", "No such file"),
    ("explain .", b"", "Is a directory"),
    ("run cnn.tflite", b"", "give --input"),
    (RUN, saved(noise(8, 7, 3)), "has shape [8, 7, 3], must be [1, 8, 8, 3]"),
    (RUN, saved(noise(2, 8, 8, 3)), "allows --input-shape 2,8,8,3"),
    (RUN, saved(np.zeros((8, 8, 3), np.uint8)), "is uint8, must be float32"),
    (RUN, saved(np.full((8, 8, 3), 1e300)), "cannot hold"),
    (RUN, saved(noise(8, 8, 3))[:200], "not a readable .npy"),
    (RUN, saved(np.array([{}]), allow_pickle=True), "not a readable .npy"),
    (RUN, b"PK\x03\x04", "not a readable .npy"),
    (RUN, archive_with(8, 1), "is encrypted"),
    (RUN, archive_with(10, 99), "compression method is not supported"),
    (RUN, archive_with(10, zipfile.ZIP_LZMA), "not a readable .npy"),
    (RUN, tiff(np.float32), "its pixels are floats"),
    (RUN, tiff(np.int32), "signed or 32-bit integers"),
    (RUN, LFS, "git lfs pull"),
    ("explain bad", LFS, "Git LFS pointer"),
    ("bench bad", LFS, "Git LFS pointer"),
    (RUN, b"1,2,3", "not a .npy file, an .npz file or an image"),
    (RUN, png()[:300], "the image cannot be read"),
    (f"{RUN} --std 0", png(), "std must not be 0"),
    (f"{RUN} --input x.npy", png(), "takes 1 input(s), but 2 are given"),
    ("run bad --input x.npy", one("RELU", [U8(8, 8, 3)], U8), "quantize it with scale"),
    ("run cnn.tflite --input x.npy --labels bad", b"\n", "holds no labels"),
    ("run cnn.tflite --input x.npy --output bad/y.npy", b"", "cannot be written"),
    ("export-cases cnn.tflite --out bad", b"", "is not a folder"),
    ("parity cnn.tflite --input x.npy --ramp", b"", "cannot be used with --input"),
    ("explain cnn.tflite --input-shape four", b"", "must be like"),
    ("explain cnn.tflite --input-shape 1,9,8,3", b"", "declares [?, 8, 8, 3]"),
    ("explain cnn.tflite --input-shape 0,8,8,3", b"", "from 1 to"),
    ("explain cnn.tflite --input-shape picture=1,8,8,3", b"", "no input 'picture'"),
    ("explain bad --input-shape 5", one("ADD", [F32(3), F32.random(3)]), "these input shapes"),
    ("explain cnn.tflite --litert-timeout nan", b"", "timeout is nan"),
]


@pytest.mark.parametrize(("line", "content", "words"), BAD, ids=[row[2] for row in BAD])
def test_bad_input_gets_one_line_and_status_2(line, content, words, client, tmp_path):
    (tmp_path / "bad").write_bytes(content)
    status, _, errors = client(line)
    assert (status, errors.count("\n")) == (2, 1)
    assert words in errors


@pytest.mark.parametrize(
    "path", [f"{LONG}.npy", "loop/y.npy", "x.npy/y"], ids=["long", "loop", "in"]
)
@pytest.mark.parametrize(
    "line",
    ["run --input x.npy --output", "explain --json", "parity --html", "export-cases --out"],
)
def test_a_bad_output_path_is_refused_before_any_work(line, path, client, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    status, printed, errors = client(f"{line} {path} cnn.tflite")
    assert (status, printed, errors.count("\n")) == (2, "", 1)
    assert f"{path}: cannot be written" in errors


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_standard_output_gets_one_line_and_loses_no_file(client, reference, tmp_path):
    command = [sys.executable, "-c", "from nnhal.client.cli.hal_client import main; main()"]
    command += (
        f"run cnn.tflite --input x.npy --out y.npy --json r.json --target {reference}".split()
    )
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 2
    assert done.stderr == "hal-client: the output cannot be written: No space left on device\n"
    assert np.load("y.npy").shape == (1, 4)
    assert json.loads((tmp_path / "r.json").read_text())["delegated"] == 5


def test_a_damaged_file_is_explained_or_refused(device):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(60):
        content = bytearray(CNN)
        for at in rng.integers(8, len(content), 3):
            content[at] = rng.integers(256)
        try:
            explain(load_model(bytes(content)), device)
        except BadInput:
            refused += 1
    assert 0 < refused < 60


@pytest.mark.parametrize("missing", ["ai_edge_litert", "PIL"])
def test_a_missing_extra_gets_one_line(missing, tmp_path):
    (tmp_path / "cnn.tflite").write_bytes(CNN)
    (tmp_path / "x.png").write_bytes(png())
    code = f"import sys; sys.modules['{missing}'] = None; "
    code += "from nnhal.client.cli.hal_client import main; main()"
    command = [sys.executable, "-c", code, "run", "cnn.tflite", "--input", "x.png"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "nnhal[tflite]" in result.stderr


@pytest.mark.parametrize(
    ("mode", "colour", "slot", "options", "pixel"),
    [
        ("RGB", (0, 51, 255), F32(1, 4, 6, 3), {}, [-1, -0.6, 1]),
        ("RGB", (0, 51, 255), F32(2, 4, 6, 3), {"mean": 0, "std": 255}, [0, 0.2, 1]),
        ("RGBA", (0, 51, 255, 99), U8(1, 4, 6, 3), {}, [0, 51, 255]),
        ("CMYK", (255, 204, 0, 0), I8(1, 4, 6, 3), {}, [-128, -77, 127]),
        ("L", 51, U8(1, 4, 6, 3), {}, [51] * 3),
        ("L", 51, U8(1, 4, 6, 3), {"mean": 1, "std": 50}, [140] * 3),
        ("I;16", 51 * 257, U8(1, 4, 6, 3), {}, [51] * 3),
        ("RGB", (51, 51, 51), U8(1, 6, 7, 1), {}, [51]),
        ("RGB", (51, 51, 51), U8(1, 6, 7), {}, [51] * 7),
        ("RGB", (9, 51, 255), U8(1, 3, 5, 2), {}, [9, 9]),
    ],
)
def test_images_of_any_mode_and_size(mode, colour, slot, options, pixel, tmp_path):
    Image.new(mode, (11, 5), colour).save(path := tmp_path / "x.tiff")
    (array,) = read_inputs(load_model(one("RELU", [slot], slot.kind)), [path], **options)
    assert (array.shape, array.dtype) == (slot.shape, slot.kind.dtype)
    np.testing.assert_allclose(array.reshape(-1, slot.shape[-1])[0], pixel, rtol=1e-6)


@pytest.mark.parametrize("white", [15, 255, 1020, 4095, 65535])
def test_a_pgm_of_any_depth_is_scaled(white, tmp_path):
    samples = np.array([0, white // 5, white, white], ">u2" if white > 255 else "u1")
    (path := tmp_path / "x.pgm").write_bytes(b"P5 2 2 %d\n" % white + samples.tobytes())
    (array,) = read_inputs(load_model(one("RELU", [U8(1, 2, 2, 1)], U8)), [path])
    assert array.ravel().tolist() == [0, 51, 255, 255]


def test_a_photo_is_turned_as_its_exif_says(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3  # Upside down.
    pixels = np.arange(6, dtype=np.uint8).reshape(2, 3)
    Image.fromarray(pixels).save(path := tmp_path / "x.png", exif=exif)
    (array,) = read_inputs(load_model(one("RELU", [U8(1, 2, 3, 1)], U8)), [path])
    assert array.ravel().tolist() == [5, 4, 3, 2, 1, 0]


@pytest.mark.parametrize("text", ["\ufeffa\r\nb\r\nc\r\n\r\n", "0  a\n2: c\n1 b", "none\na\nb\nc"])
def test_labels_plain_numbered_or_with_a_background_class(text, tmp_path):
    (tmp_path / "labels.txt").write_bytes(text.encode())
    best = top_classes(np.array([0.2, 0.1, 0.7]), read_labels(tmp_path / "labels.txt"), 2)
    assert best == [(2, "c", 0.7), (0, "a", 0.2)]
