"""Reading and writing case files."""

import copy
import gzip
import json
import math
import re
from dataclasses import replace

import numpy as np
import pytest

from nnhal.client import Expected, Tolerance, load_cases, save_cases
from nnhal.client.cases.writer import write_case
from nnhal.common import BadFile, Version
from tests.sampling import sample
from tests.support import android_cases, built_in_cases, fault_of, needs_shared

TENSOR = {"type": "TENSOR_FLOAT32", "dimensions": [2, 2]}
NEG = {
    "name": "négation",
    "version": "1.2",
    "operands": [
        TENSOR | {"lifetime": "MODEL_INPUT", "data": [1, 2, 3, -4.5]},
        TENSOR | {"lifetime": "MODEL_OUTPUT", "data": [-1, -2, -3, 4.5]},
    ],
    "operations": [{"type": "NEG", "inputs": [0], "outputs": [1]}],
    "inputIndexes": [0],
    "outputIndexes": [1],
}
LINE = json.dumps(NEG, ensure_ascii=False)
OTHER = json.dumps(NEG | {"name": "other"})


def changed(case=None, x=None, y=None):
    """Returns NEG with fields of the case, its input and its output replaced; None removes one."""
    result = copy.deepcopy(NEG)
    for target, changes in zip((*result["operands"], result), (x, y, case), strict=True):
        target.update(changes or {})
        for key in [key for key, value in target.items() if value is None]:
            del target[key]
    return json.dumps(result)


@pytest.fixture
def load(tmp_path):
    def load(content, name="cases.jsonl"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_cases(tmp_path / name)

    return load


def facts(case):
    inputs = [None if x is None else (x.shape, x.dtype, x.tobytes()) for x in case.inputs]
    outputs = [(y.shape, y.values.tobytes(), y.ignored, y.tolerance) for y in case.outputs]
    flags = (case.expect_failure, case.multinomial_tolerance)
    return case.name, case.version, case.model, inputs, outputs, flags


LAYOUTS = {
    "plain": LINE,
    "mark, CRLF and blank lines": f"\ufeff\r\n{LINE}\r\n\r\n",
    "pretty": json.dumps(NEG, indent=2),
    "list": json.dumps([NEG], indent=1),
    "UTF-16": LINE.encode("utf-16"),
    "gzip": gzip.compress(LINE.encode()),
    "notes": changed({"comment": "mine"}, {"name": "x"}),
    "unquoted version": changed({"version": 1.2}),
    "whole floats": changed(x={"dimensions": [2.0, 2.0]}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_files_as_people_save_them(load, layout):
    (case,) = load(LAYOUTS[layout])
    assert (case.name, case.version) == ("négation", Version.V1_2)
    assert case.inputs[0].tolist() == [[1, 2], [3, -4.5]]
    assert fault_of(case) is None


def test_a_folder_is_searched_without_hidden_or_other_files(tmp_path):
    (tmp_path / "deep").mkdir()
    for name, text in {
        "a.JSON": OTHER,
        "deep/b.jsonl": changed(),
        "._a.json": "x",
        "c": "",
    }.items():
        (tmp_path / name).write_text(text)
    cases = load_cases(tmp_path, tmp_path / "deep")
    assert [case.name for case in cases] == ["other", "négation"]


@pytest.mark.parametrize("words", [["inf", "-inf", "nan"], ["Infinity", "-Infinity", "NaN"]])
def test_non_finite_numbers(load, words):
    (case,) = load(changed(x={"data": [*words, 0]}))
    np.testing.assert_array_equal(case.inputs[0].ravel(), [math.inf, -math.inf, math.nan, 0])


@pytest.mark.parametrize(
    ("fields", "shape"),
    [
        ({"dimensions": [0, 1]}, (4, 1)),
        ({"dimensions": [0, 0]}, (None, None)),
        ({"dimensions": []}, None),
        ({"dimensions": [], "dataDimensions": [1, 4]}, (1, 4)),
        ({"dimensions": [0, 3], "data": []}, (0, 3)),
        ({"dimensions": [0, 0], "dataDimensions": [3, 0], "data": []}, (3, 0)),
        ({"ignored": True, "data": None}, (2, 2)),
    ],
)
def test_an_outputs_shape(load, tmp_path, fields, shape):
    (case,) = load(changed(y=fields))
    assert case.outputs[0].shape == shape
    save_cases(tmp_path / "again.jsonl", [case])
    assert facts(*load_cases(tmp_path / "again.jsonl")) == facts(case)


def test_an_input_with_empty_data_is_omitted(load):
    assert load(changed(x={"data": []}))[0].inputs == (None,)


def test_an_outputs_own_tolerance_replaces_that_of_its_type(load):
    (case,) = load(changed(y={"tolerance": {"atol": 0.5, "bias": 0.1}}))
    assert case.tolerance(0) == Tolerance(0.5, 0, 0.1, math.inf)


INT8 = {"type": "TENSOR_QUANT8_ASYMM", "scale": 1}
OPAQUE = {"type": "com.example.a:1", "extension": {"isTensor": True, "byteSize": 3}}
ERRORS = {
    "not valid JSON: Expecting value at column 10": '{"name": }',
    "not valid JSON: the case is cut short": LINE[:-1],
    "the key 'name' appears twice": '{"name": "a", "name": "b"}',
    "not valid utf-8; save it as UTF-8": LINE.encode("latin-1"),
    "a case must be an object, not 7": "7",
    "item 0: name is missing": "[{}]",
    "the name 'other' is taken by": OTHER,
    "name is empty": changed({"name": " "}),
    "version '2.0' is not a HAL version": changed({"version": "2.0"}),
    "version is 1000000000000": changed({"version": 10**400}),
    "expect_failure is not a field; did you mean expectFailure?": changed({"expect_failure": True}),
    "tolerance is not a field here; it belongs in an output's": changed({"tolerance": {"atol": 0}}),
    "operands[1].atol is not a field here": changed(y={"atol": 0}),
    'relaxed is "false", must be true or false': changed({"relaxed": "false"}),
    "multinomialTolerance is 1.0, must be between": changed({"multinomialTolerance": 1}),
    "RANDOM_MULTINOMIAL writes no output": changed({"multinomialTolerance": 0.1}),
    "outputIndexes[0] is 2; there are 2 operands": changed({"outputIndexes": [2]}),
    "inputIndexes[0] is -1, must be an unsigned": changed({"inputIndexes": [-1]}),
    'operations[0].type is "neg", which is no OperationType; did you mean NEG?': changed(
        {"operations": [{"type": "neg", "inputs": [0], "outputs": [1]}]}
    ),
    "operands[0].lifetime is missing": changed(x={"lifetime": None}),
    "operands[0].dimensions[0] is 1.5, must be a whole": changed(x={"dimensions": [1.5]}),
    "operands[0].data is missing": changed(x={"data": None}),
    "operands[1].data is missing": changed(y={"data": None}),
    "operands[0].data has 3 values, which do not fill shape [2, 2]": changed(x={"data": [1, 2, 3]}),
    "operands[1].data has 0 values": changed(y={"data": []}),
    "operands[1].data is empty, but no dimension is 0": changed(y={"data": [], "dimensions": []}),
    "operands[0].data[0] is [1, 2], must be a number": changed(x={"data": [[1, 2], [3, 4]]}),
    "data has a number too large": changed(x={"data": [10**400] * 4}),
    "data[3] is 256, which TENSOR_QUANT8_ASYMM": changed(x=INT8 | {"data": [0, 0, 0, 256]}),
    "data[3] is -4.5, which TENSOR_INT32 cannot hold": changed(x={"type": "TENSOR_INT32"}),
    "operands[0].dataDimensions is missing": changed(x={"dimensions": [0, 0]}),
    "operands[1].dataDimensions is missing": changed(
        y={"dimensions": [0, 2], "ignored": True, "data": None}
    ),
    "operands[0].dataDimensions contradict": changed(x={"dataDimensions": [4]}),
    "operands[1].dataDimensions contradict": changed(y={"dataDimensions": [0, 3], "data": []}),
    "have rank 70": changed(y={"dimensions": [1] * 68 + [2, 2]}),
    "are too large": changed(y={"dimensions": [0, *[2**31] * 3], "data": []}),
    "tolerance.atol is -1.0, must be finite": changed(y={"tolerance": {"atol": -1}}),
    "channelQuant.channelDim is missing": changed(x={"channelQuant": {"scales": [1]}}),
    "extension is missing": changed(x={"type": OPAQUE["type"]}),
    "byteSize is 0": changed(x=OPAQUE | {"extension": {"isTensor": True, "byteSize": 0}}),
    "params must be bytes in hexadecimal": changed(
        x=OPAQUE | {"extension": OPAQUE["extension"] | {"params": "xy"}}
    ),
    "has 4 bytes, not a multiple of byteSize": changed(x=OPAQUE | {"data": [1, 2, 3, 4]}),
}


@pytest.mark.parametrize("cause", ERRORS)
def test_an_error_names_the_file_the_line_and_the_cause(load, cause):
    bad = ERRORS[cause] if isinstance(ERRORS[cause], bytes) else ERRORS[cause].encode()
    with pytest.raises(BadFile, match=rf"cases\.jsonl:3: .*{re.escape(cause)}"):
        load(OTHER.encode() + b"\r\n\r\n" + bad + b"\r\n")


def test_errors_of_whole_files_and_folders(load, tmp_path):
    with pytest.raises(BadFile, match="holds no case file"):
        load_cases(tmp_path)
    with pytest.raises(BadFile, match=r"absent\.json: No such file"):
        load_cases(tmp_path / "absent.json")
    with pytest.raises(BadFile, match=r"cases\.jsonl:1: holds no case"):
        load("\n")
    with pytest.raises(BadFile, match=r"cases\.jsonl: damaged gzip"):
        load(gzip.compress(LINE.encode())[:-9])


def test_any_value_in_any_field_loads_or_is_a_bad_file(load):
    extras = {"dataDimensions": [2, 2], "tolerance": {}, "scale": 0, "ignored": True}
    oddities = [None, True, -1, 0, 2**64, 1e400, "", [], [[]], [0], [0, 0], [None], {}, [{}]]
    refused = 0
    for value in oddities:
        texts = [changed({key: value}) for key in (*NEG, "referenced")]
        for key in (*NEG["operands"][0], *extras):
            texts += [changed(x={key: value}), changed(y=extras | {key: value})]
        for text in texts:
            try:
                load(text)
            except BadFile:
                refused += 1
    assert refused > 200


@pytest.mark.parametrize(
    "cases", [built_in_cases, pytest.param(lambda: android_cases()[::17], marks=needs_shared)]
)
def test_cases_survive_saving(tmp_path, cases):
    small = [c for c in cases() if sum(len(o.value or b"") for o in c.model.operands) < 10**5]
    small = sample(sorted(small, key=lambda case: sum(o.values.size for o in case.outputs)))
    save_cases(tmp_path / "all.jsonl.gz", small)
    assert (tmp_path / "all.jsonl.gz").read_bytes().startswith(b"\x1f\x8b")
    assert list(map(facts, load_cases(tmp_path))) == list(map(facts, small))


@pytest.mark.parametrize(
    "values",
    [
        np.arange(2**16, dtype=np.uint16).view(np.float16),
        # The fewest digits for the last, 7.038531e-26, round to its neighbour by way of a double.
        np.uint32([0, 1, 2**31, 0x3DCCCCCD, 0x7F7FFFFF, 0xFF800000, 0x15AE43FD]).view(np.float32),
    ],
    ids=["float16", "float32"],
)
def test_floats_are_saved_exactly(load, values):
    values = values[~np.isnan(values)]
    kind = {"type": f"TENSOR_{values.dtype.name.upper()}", "dimensions": [0]}
    (case,) = load(changed(x=kind, y=kind))
    case = replace(case, inputs=(values,), outputs=(Expected.of(values),))
    (again,) = load(json.dumps(write_case(case), allow_nan=False))
    assert again.inputs[0].tobytes() == again.outputs[0].values.tobytes() == values.tobytes()


def test_cases_that_could_not_be_loaded_again_are_not_saved(load, tmp_path):
    with pytest.raises(BadFile, match="2 cases are named 'other'"):
        save_cases(tmp_path / "cases.jsonl", load(OTHER) * 2)
    assert (tmp_path / "cases.jsonl").read_text() == OTHER
