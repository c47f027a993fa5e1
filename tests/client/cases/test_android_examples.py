"""Reading *.example.cpp tables, on fixtures in the layout that Android's generator writes."""

import re
from dataclasses import astuple
from math import inf, nan

import numpy as np
import pytest

from nnhal.client import load_cases
from nnhal.common import BadFile, ChannelQuant, OperandLifeTime, Version
from tests.support import fault_of


def operand(lifetime, data, kind="TENSOR_FLOAT32", shape="2", quant="", ignored="false"):
    return f"""{{ // a name, with {{ "marks" }}
        .type = TestOperandType::{kind},
        .dimensions = {{{shape}}},
        .numberOfConsumers = 1,
        .scale = 0.0f,
        .zeroPoint = 0,
        .lifetime = TestOperandLifeTime::{lifetime},
        .channelQuant = {{{quant}}},
        .isIgnored = {ignored},
        .data = TestBuffer::createFromVector<float>({{{data}}})
    }}"""


def graph(*operands, op="FLOOR"):
    """Returns a graph of one operation, whose output is the last of the operands."""
    operands = operands or (
        operand("SUBGRAPH_INPUT", "1.5f, -1e-07f"),
        operand("SUBGRAPH_OUTPUT", "1.0f, -1.0f"),
    )
    *inputs, output = map(str, range(len(operands)))
    return f""".operands = {{{", ".join(operands)}}},
    .operations = {{{{
        .type = TestOperationType::{op},
        .inputs = {{{", ".join(inputs)}}},
        .outputs = {{{output}}}
    }}}},
    .inputIndexes = {{0}},
    .outputIndexes = {{{output}}}"""


def table(name="one", main=None, label="V1_0", referenced="", relaxed=False, fails=False, share=0):
    return f"""// Generated from {name}.mod.py
#include "TestHarness.h"
namespace generated_tests::{name} {{

const TestModel& get_test_model_{name}() {{
    static TestModel model = {{
    .main = {{ /* over
    two lines */ {main or graph()}
    }},
    .referenced = {{{referenced}}},
    .isRelaxed = {str(relaxed).lower()},
    .expectedMultinomialDistributionTolerance = {share},
    .expectFailure = {str(fails).lower()},
    .minSupportedVersion = TestHalVersion::{label}
    }};
    return model;
}}

const auto dummy = TestModelManager::get().add("test_{name}", get_test_model_{name}());

}}  // namespace generated_tests::{name}
"""


@pytest.fixture
def write(tmp_path):
    def write(text, name="mine.example.cpp"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def test_tables_become_cases_under_their_registered_names(write):
    first, second = load_cases(write((table() + table("two")).replace("\n", "\r\n")))
    assert (first.name, second.name, first.version) == ("test_one", "test_two", Version.V1_0)
    assert first.source.endswith("mine.example.cpp:5")
    assert first.inputs[0].tolist() == np.float32([1.5, -1e-7]).tolist()
    assert (first.multinomial_tolerance, fault_of(first)) == (None, None)
    (wrong,) = load_cases(write(table().replace("-1.0f", "0.0f")))
    assert "is -1.0, expected 0.0" in fault_of(wrong)


def test_the_layout_from_before_subgraphs_and_a_table_with_no_registration(write):
    text = f"const TestModel& get_test_model_2() {{ static TestModel model = {{{graph()}}}; }}"
    (case,) = load_cases(write(text.replace("SUBGRAPH_", "MODEL_")))
    assert (case.name, case.version, fault_of(case)) == ("mine_2", Version.V1_0, None)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("inf.0f, -inf.0f, nan.0f, 1e+20f", [inf, -inf, nan, 1e20]),
        ("INFINITY, -std::numeric_limits<float>::infinity(), NAN, 2", [inf, -inf, nan, 2]),
        ("1.f, .5F, /* , 9 */ -0.25f,\n +3,", [1, 0.5, -0.25, 3]),
    ],
)
def test_spellings_of_floats(write, text, values):
    main = graph(operand("SUBGRAPH_INPUT", text, shape="4"), operand("SUBGRAPH_OUTPUT", "0, 0"))
    (case,) = load_cases(write(table(main=main)))
    np.testing.assert_array_equal(case.inputs[0], np.float32(values))


def test_operands_of_every_kind(write):
    quant = "\n.scales = {1, 0.5f},\n.channelDim = 0\n"
    main = graph(
        operand("SUBGRAPH_INPUT", ""),
        operand("CONSTANT_COPY", "true, false", "TENSOR_BOOL8"),
        operand("CONSTANT_REFERENCE", "-127, 5", "TENSOR_QUANT8_SYMM_PER_CHANNEL", quant=quant),
        operand("NO_VALUE", "", shape="0"),
        operand("SUBGRAPH", "0", "SUBGRAPH", shape=""),
        operand("SUBGRAPH_OUTPUT", "0.0f, 0.0f", ignored="true"),
        op="IF",
    )
    (case,) = load_cases(write(table(main=main, label="V1_3", referenced=f"{{{graph()}}}")))
    _, flags, weights, omitted, branch, _ = case.model.operands
    assert (flags.value, weights.value, branch.value) == (b"\1\0", b"\x81\5", bytes(4))
    assert (weights.channel_quant, omitted.value) == (ChannelQuant((1, 0.5), 0), None)
    assert (case.inputs, case.outputs[0].ignored) == ((None,), True)
    assert case.model.referenced[0].operands[0].lifetime is OperandLifeTime.MODEL_INPUT


def test_a_multinomial_tolerance(write):
    main = graph(op="RANDOM_MULTINOMIAL")
    assert load_cases(write(table(main=main, share="0.025f")))[0].multinomial_tolerance == 0.025


@pytest.mark.parametrize(
    ("folder", "options", "version"),
    [
        ("spec_V1_3", {"label": "V1_1"}, "1.3"),
        ("spec_V1_3", {"label": "UNKNOWN"}, "1.3"),
        ("mine", {"label": "V1_1"}, "1.1"),
        ("mine", {"label": "AIDL_V1"}, "aidl1"),
        ("spec_AIDL_V2", {"label": "AIDL_V2"}, "aidl2"),
        ("spec_AIDL_V3", {"label": "UNKNOWN", "relaxed": True}, "aidl3"),
        ("mine", {"label": "UNKNOWN"}, "1.0"),
        ("spec_V1_0", {"label": "V1_0", "relaxed": True}, "1.1"),
        ("spec_V1_2", {"label": "UNKNOWN", "relaxed": True}, "1.2"),
        ("spec_V1_2", {"label": "UNKNOWN", "fails": True}, "1.2"),
        ("spec_V1_2", {"label": "UNKNOWN", "main": graph(op="ADD")}, "1.2"),
        ("mine", {"label": "UNKNOWN", "main": graph(op="NEG")}, "1.2"),
        ("mine", {"label": "UNKNOWN", "main": graph(op="SUB"), "fails": True}, "1.1"),
    ],
)
def test_the_version(write, folder, options, version):
    (case,) = load_cases(write(table(**options), f"{folder}/mine.example.cpp"))
    assert str(case.version) == version
    assert case.model.relaxed == ("relaxed" in options)
    assert case.expect_failure == ("fails" in options)


def test_a_table_has_androids_tolerances(write):
    kind = "TENSOR_QUANT8_ASYMM"
    main = graph(operand("SUBGRAPH_INPUT", "1, 2", kind), operand("SUBGRAPH_OUTPUT", "1, 2", kind))
    text = table() + table("two", relaxed=True) + table("relu", main) + table("mobilenet", main)
    limits = [astuple(case.tolerance(0))[:2] for case in load_cases(write(text))]
    assert limits == [(1e-5, 5 * 2**-23), (5 / 1024, 5 / 1024), (1, 0), (3, 0)]


def test_a_table_of_an_aidl_operation_runs(write):
    main = graph(
        operand("SUBGRAPH_INPUT", "1.0f, 2.0f, 3.0f", shape="3"),
        operand("CONSTANT_COPY", "0, 2", "TENSOR_INT32", "1, 2"),
        operand("CONSTANT_COPY", "1", "INT32", ""),
        operand("SUBGRAPH_OUTPUT", "1.0f, 2.0f, 3.0f, 3.0f, 2.0f", shape="5"),
        op="MIRROR_PAD",
    )
    (case,) = load_cases(write(table(main=main, label="AIDL_V3")))
    assert (case.version, fault_of(case)) == (Version.AIDL3, None)


@pytest.mark.parametrize(
    ("start", "names"),
    [
        ("", "dab"),
        ("nn", "dab"),
        ("nn/runtime/test/generated", "dab"),
        ("nn/runtime/test/generated/spec_V1_3", "b"),
        ("nn/runtime/test/generated/spec_V1_3_cts_only", "c"),
    ],
)
def test_a_checkout_gives_its_tables_and_nothing_else(write, tmp_path, monkeypatch, start, names):
    folders = {"a": "V1_0", "b": "V1_3", "c": "V1_3_cts_only", "d": "AIDL_V2", "e": "experimental"}
    for name, folder in folders.items():
        write(table(name), f"nn/runtime/test/generated/spec_{folder}/{name}.example.cpp")
    write("{}", "nn/apex/manifest.json")
    write("not a table", "nn/tools/test_generator/tests/other.example.cpp")
    monkeypatch.chdir(tmp_path / start)
    assert [case.name for case in load_cases(".")] == [f"test_{name}" for name in names]


def test_case_files_beside_a_checkout_are_not_passed_over(write, tmp_path):
    write(table(), "nn/runtime/test/generated/spec_V1_0/a.example.cpp")
    write("{}", "mine.json")
    with pytest.raises(BadFile, match=r"mine\.json:1: name is missing"):
        load_cases(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("-1e-07f", "\n1f2", 18, '"1f2" is not a number'),
        ("-1e-07f", ", 1", 17, '"" is not a number'),
        ("-1e-07f", "{" * 99, 17, "nested too deeply"),
        ("1.0f, -1.0f", "1.0f", 18, "test_one: operands[1].data has 1 values"),
        ("::FLOOR", "::FLOR", 29, "did you mean FLOOR?"),
        (".inputs = {0},", ".inputs = {0}", 32, 'expected "," or "}", found ".outputs'),
        (".inputs = {0},", "{0},", 31, 'expected ".name ="'),
        (".inputs = {0},", ".inputs = {0}, .inputs = {1},", 31, ".inputs appears twice"),
        ("::V1_0", "::V2_0", 5, "which is no HAL version"),
        ("static TestModel", "TestModel", 46, "is registered, but holds no TestModel table"),
        ("TestModel", "Example", 1, "holds no TestModel table"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_cause(write, old, new, line, cause):
    with pytest.raises(BadFile, match=rf"mine\.example\.cpp:{line}: .*{re.escape(cause)}"):
        load_cases(write(table().replace(old, new)))


def test_a_table_that_is_cut_off_anywhere_is_an_error(write):
    text = table()
    for end in range(0, text.index("V1_0\n"), 7):
        with pytest.raises(BadFile, match=r"mine\.example\.cpp:\d+: "):
            load_cases(write(text[:end]))
