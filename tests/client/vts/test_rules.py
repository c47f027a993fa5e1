import pytest

from nnhal.client.vts.harness.rules import Rules
from nnhal.common.model.enums import Version
from nnhal.common.support.errors import BadFile
from tests.support import SHARED, needs_shared


@pytest.fixture
def rules(tmp_path):
    def load(content):
        path = tmp_path / "rules.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Rules(path)

    return load


def levels(rules, test_id):
    return [level for level in (27, 28, 29, 30) if rules.listing(test_id, level)]


def test_versions_map_to_sdk_levels():
    hidl = {"1.0": 27, "1.1": 28, "1.2": 29, "1.3": 30}
    aidl = {"aidl1": 31, "aidl2": 1000006, "aidl3": 1000007, "aidl4": 1000008}
    assert {str(version): version.feature_level for version in Version} == hidl | aidl


@pytest.mark.parametrize(
    ("text", "required_at"),
    [
        ("a/b", [27, 28, 29, 30]),
        ("a", []),
        ("b", []),
        ("a|x", []),
        ("a/.,29", [29, 30]),
        ("a/b , 29 ", [29, 30]),
        ("a/b,", [27, 28, 29, 30]),
        ("a/b,1000006", []),
        ("-a/b\na/.*", []),
        ("a/.*\n-a/b", [27, 28, 29, 30]),
        ("a/b,30\na/.*", [30]),
        ("a/b{1,2},28", [28, 29, 30]),
        ("a/[,b]", [27, 28, 29, 30]),
        ("# a/b\n// a/b\n\n  a/b,30  # why", [30]),
    ],
)
def test_the_first_whole_match_decides(rules, text, required_at):
    assert levels(rules(text), "a/b") == required_at


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_files_as_windows_saves_them(rules, encoding, newline):
    loaded = rules(f"a/é,29{newline}{newline}c{newline}".encode(encoding))
    assert (levels(loaded, "a/é"), levels(loaded, "c")) == ([29, 30], [27, 28, 29, 30])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a(", "not a regular expression"),
        ("a,twenty", "the SDK level is 'twenty'"),
        ("a,1.2", "27 is 1.0, 28 is 1.1"),
        ("a,26", "the SDK level is '26'"),
        ("-", "no regular expression"),
        (",29", "no regular expression"),
    ],
)
def test_a_bad_rule_names_its_line(rules, line, cause):
    with pytest.raises(BadFile, match=f"rules.txt:3: .*{cause}"):
        rules(f"# heading\nfine\n{line}\n")


@needs_shared
def test_tensorflows_list_loads_whole_and_means_what_its_header_says():
    path = SHARED / "acceleration-list.txt"
    rules = Rules(path)
    lines = [line.strip() for line in path.read_text().splitlines()]
    assert len(rules.rules) == sum(bool(x) and not x.startswith(("#", "//")) for x in lines) > 250
    for test_id, required_at in {
        "FloatActivationsOpTest/Softmax2D": [27, 28, 29, 30],
        "FloatActivationsOpTest/Softmax3D": [29, 30],  # An earlier, narrower rule wins.
        "FloatActivationsOpTest/Softmax2Dx": [],
        "FloatActivationsOpTest/Elu": [30],
        "QuantizedActivationsOpTest/Relu6Int16": [],  # Exempt, ahead of Relu.*.
        "QuantizedActivationsOpTest/Relu6Uint8": [27, 28, 29, 30],
        "QuantizedActivationsOpTest/LeakyReluInt16": [],  # Exempt, with a level.
        "ConvolutionOpTest/ConvolutionOpTest/SimpleTestHybridInt8/0": [29, 30],  # "29/".
        "MirrorPadTest/Any": [],  # A level beyond any HAL.
        "FloatSquaredDifferenceOpTest/Any": [28, 29, 30],
    }.items():
        assert levels(rules, test_id) == required_at, test_id
