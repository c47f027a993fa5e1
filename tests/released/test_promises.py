"""Nothing that a release offered has gone, and each kind of loss would be noticed."""

import json
import sys
import textwrap
from importlib import util

import click
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from nnhal.hal_v1_0.stubs import device_pb2, types_pb2
from tools.promises import READERS, ids, programs, python_names, reports, wire
from tools.promises import __main__ as recorder
from tools.promises.surface import SNAPSHOT, broken, load


@pytest.mark.parametrize("kind", READERS)
def test_what_was_released_is_still_there(kind):
    promised = load(SNAPSHOT / f"{kind}.json")
    assert len(promised) > 100
    problems = list(broken(promised, READERS[kind]()))
    assert not problems, "\n".join(["see docs/releases.md:", *problems])


def test_the_default_run_still_has_every_released_test_id():
    promised = ids.loads(ids.FILE.read_text())
    assert len(promised) >= 70_003
    problems = list(ids.broken(promised, ids.read()))
    assert not problems, problems[0]


LIBRARY = """
    import abc, dataclasses, enum
    __all__ = ["Base", "Colour", "Failure", "Point", "Server", "connect"]
    TIMEOUT = 30
    def connect(target, version=None, *, timeout=TIMEOUT): ...
    class Colour(enum.IntEnum):
        RED = 1
    class Failure(ValueError): ...
    @dataclasses.dataclass
    class Point:
        x: int
    class Base(abc.ABC):
        def stop(self, grace=0): ...
    class Server(Base):
        def __init__(self):
            self.address = self._socket = None
        def __enter__(self): ...
"""


@pytest.fixture
def python_losses(tmp_path, monkeypatch):
    def surface_of(source):
        path = tmp_path / f"library{len(list(tmp_path.iterdir()))}.py"
        path.write_text(textwrap.dedent(source))
        spec = util.spec_from_file_location("lib", path)
        monkeypatch.setitem(sys.modules, "lib", module := util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return python_names.read(("lib",))

    def losses(old, new):
        assert old in LIBRARY
        return list(broken(surface_of(LIBRARY), surface_of(LIBRARY.replace(old, new))))

    return losses


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (', "connect"', "", "lib.connect is gone"),
        ("version=None", "release=None", "lib.connect(version) is gone"),
        ("(target, ", "(target, host=None, ", "lib.connect(version) has lost: position 1 (now"),
        ("(target, ", "(target, /, ", "lib.connect(target) has lost: keyword"),
        ("version=None, *", "*, version=None", "lib.connect(version) has lost: position 1"),
        ("version=None", "version", "lib.connect(version) is newly required"),
        ("*, ", "*, token, ", "lib.connect(token) is newly required"),
        ("= 30", "= 5", "lib.connect(timeout) has lost: default 30 (now default 5)"),
        ("RED = 1", "RED = 2", "lib.Colour.RED has lost: value 1 (now value 2)"),
        ("RED", "BLUE", "lib.Colour.RED is gone"),
        ("(ValueError)", "(Exception)", "lib.Failure has lost: is a ValueError"),
        ("x: int", "x: int; y: int", "lib.Point(y) is newly required"),
        ("self.address = ", "", "lib.Server.address is gone"),
        ("Server(Base)", "Server", "lib.Server.stop is gone"),
        ("__enter__", "_enter", "lib.Server.__enter__ is gone"),
        ("def stop", "@abc.abstractmethod\n        def stop", "lib.Base.stop is newly required"),
    ],
)
def test_a_break_in_python_is_named(python_losses, old, new, message):
    assert any(line.startswith(message) for line in python_losses(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("version=None", "version=None, token=None"),
        ("(target, ", "(target=None, "),
        ("*, ", ""),
        ("TIMEOUT", "_SECONDS"),
        ("RED = 1", "RED = 1; BLUE = 2"),
        ("self._socket = ", ""),
        ("def __enter__", "def start(self, port): ...\n        def __enter__"),
    ],
)
def test_an_addition_or_a_private_change_in_python_passes(python_losses, old, new):
    assert python_losses(old, new) == []


def test_a_break_in_a_command_is_named():
    def program(*more, flags=("--mode", "-m"), choices="ab", variable="MODE"):
        option = click.Option(flags, type=click.Choice(list(choices)), envvar=variable)
        group = click.Group(commands=[click.Command("run", params=[option, *more])])
        return dict(programs.describe("hal", group))

    def losses(*more, **changes):
        return list(broken(program(), program(*more, **changes)))

    assert losses(click.Option(["--new"]), choices="abc") == []
    assert losses(flags=["--mode"]) == ["hal run -m is gone"]
    assert losses(choices="a")[0] == "hal run --mode has lost: choice b"
    assert losses(variable=None)[0] == "hal run --mode has lost: variable MODE"
    assert losses(click.Option(["--new"], required=True)) == ["hal run --new is newly required"]
    assert losses(click.Argument(["path"])) == ["hal run ARGUMENT0 is newly required"]
    assert list(broken(program(), dict(programs.describe("hal", click.Group())))) == [
        "hal run is gone"
    ]


def named(items, name):
    return next(item for item in items if item.name == name)


def test_a_break_in_the_protocol_is_named():
    files = [
        FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for module in (types_pb2, device_pb2)
    ]
    before = {name: traits for file in files for name, traits in wire.describe(file)}
    fields = named(files[0].message_type, "Operand").field
    fields.add(name="added", number=99)
    fields.remove(named(fields, "lifetime"))
    named(fields, "type").number = 98
    named(fields, "scale").type = fields[0].TYPE_DOUBLE
    named(fields, "dimensions").label = fields[0].LABEL_OPTIONAL
    named(files[0].enum_type, "OperandType").value[0].number = 97
    named(named(files[1].service, "IDevice").method, "getStatus").server_streaming = True
    after = {name: traits for file in files for name, traits in wire.describe(file)}
    assert sorted(line.partition(" (now")[0] for line in broken(before, after)) == [
        "nnhal.v1_0.IDevice.getStatus has lost: returns .nnhal.v1_0.GetStatusReply",
        "nnhal.v1_0.Operand.dimensions has lost: repeated",
        "nnhal.v1_0.Operand.lifetime is gone",
        "nnhal.v1_0.Operand.scale has lost: type TYPE_FLOAT",
        "nnhal.v1_0.Operand.type has lost: number 1",
        "nnhal.v1_0.OperandType.FLOAT32 has lost: number 0",
    ]


def test_a_break_in_a_report_is_named():
    before = dict(reports.keys_of("vts", {"seconds": 1, "results": [{"id": "a", "case": None}]}))
    after = dict(reports.keys_of("vts", {"seconds": "1", "results": [{"id": "a", "new": 1}]}))
    assert list(broken(before, after)) == [
        "vts.seconds has lost: number (now text)",
        "vts.results[].case is gone",
    ]


def test_ids_are_stored_exactly_and_one_that_goes_is_named():
    some = {"1.0/basic/status", "1.0/execute/a/async", "1.2/execute/a/async", "1.2/execute/b/x/y"}
    some |= {"1.2/execute/a/sync", "1.2/execute/b"}
    assert ids.loads(ids.dumps(some)) == some
    assert not list(ids.broken(some, some | {"1.3/basic/new"}))
    assert list(ids.broken(some, some - {"1.2/execute/a/sync"})) == [
        "1 test ids are gone:\n{1.2}/execute/*/{sync}\n  a\n"
    ]


def test_recording_adds_to_the_snapshot_and_forgets_nothing(tmp_path, monkeypatch):
    def record(surface, found_ids):
        monkeypatch.setattr(recorder, "READERS", {"python": lambda: surface})
        monkeypatch.setattr(ids, "read", lambda: found_ids)
        recorder.record(tmp_path)

    (names := tmp_path / "python.json").write_text('{"old": ["callable"]}')
    (tests := tmp_path / ids.FILE.name).write_text(ids.dumps({"1.0/basic/old"}))
    both = {"1.0/basic/old", "1.0/basic/new"}
    record({"old": {"callable"}, "new": set()}, both)
    with pytest.raises(SystemExit, match="old is gone"):
        record({"new": set()}, both)
    with pytest.raises(SystemExit, match="1 test ids are gone"):
        record({"old": {"callable"}, "new": set(), "newer": set()}, {"1.0/basic/new"})
    assert json.loads(names.read_text()) == {"old": ["callable"], "new": []}
    assert ids.loads(tests.read_text()) == both
