"""No version needs a later one, and the wheel needs nothing from the checkout."""

import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest

from nnhal.server.versions import installed_versions, packages_up_to
from tests.programs import hal_vts, program
from tests.sampling import sized
from tests.support import ROOT

QUICK = ("--only", r"/basic/|/execute/|/burst/|/random/.*_add_|/validation/add_|/cache/add_")


def copy_of_tree(destination, without=()):
    """The files that git knows or would add, less those in folders named after `without`."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if listed.returncode:
        pytest.skip("needs a git checkout")
    for name in filter(None, listed.stdout.split("\0")):
        folder = name.rpartition("/")[0]
        if (ROOT / name).exists() and not any(part in folder for part in without):
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, destination / name)
    return destination


def installed(folder, source):
    """The scripts of a new environment that has nnhal only from `source`."""
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, source], check=True, capture_output=True)
    # This environment's libraries, but not its .pth files, which lead to the checkout.
    (site,) = folder.glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    where = [python, "-c", "import nnhal; print(*nnhal.__path__)"]
    assert subprocess.check_output(where, text=True).split() == [str(site / "nnhal")]
    return folder / "bin"


def test_a_proto_imports_only_its_own_and_older_versions():
    protos = list((ROOT / "protos").rglob("*.proto"))
    packages = [version.package for version in installed_versions()]
    assert len(protos) >= 8
    for proto in protos:
        text = proto.read_text()
        assert f"\npackage nnhal.{proto.parent.name};" in text
        named = set(re.findall(r"nnhal[./](\w+)", text)) & set(packages)
        assert (
            max(named | set(re.findall(r"\bv\d_\d\b", text)), key=packages.index)
            == proto.parent.name
        )


def test_no_older_version_knows_of_aidl():
    folders = ("hal_v1_*", "protos/nnhal/v1_*", "client/vts/v1_*")
    sources = [path for folder in folders for path in ROOT.glob(f"{folder}/**/*.p[yr]*")]
    assert len(sources) > 100
    assert not [
        path for path in sources if path.suffix != ".pyc" and "aidl" in path.read_text().lower()
    ]


@pytest.mark.parametrize("newest", packages_up_to(installed_versions()[-1])[:-1], ids=str)
def test_a_tree_without_later_versions_passes_its_targets(tmp_path, newest):
    kept = [version for version in installed_versions() if version <= newest]
    later = {version.package for version in installed_versions() if version > newest}
    scripts = installed(tmp_path / "env", copy_of_tree(tmp_path / "tree", later))
    command = [scripts / "hal-server", "--version", str(newest), "--listen", "127.0.0.1:0"]
    with subprocess.Popen(
        [*command, "--stop-with-stdin"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        target = ("--target", server.stdout.readline().split()[-1])
        ran = hal_vts(tmp_path, *target, *QUICK, "--shard", sized("1/37", "1/1"), bin=scripts)
    assert ran.status == 0, ran.out + ran.err
    executed = {r["target"] for r in ran.having("passed") if "/execute/" in r["id"]}
    assert len(executed) == len(kept) * (len(kept) + 1) // 2
    assert not ran.having("unsupported")


@pytest.mark.parametrize("kind", ["wheel", pytest.param("git", marks=pytest.mark.full)])
def test_it_works_installed_beside_a_users_own_modules(tmp_path, kind):
    tree = copy_of_tree(tmp_path / "tree")
    if kind == "wheel":
        # By way of the source distribution, so that it is checked too.
        subprocess.run([sys.executable, "-m", "build", tree], check=True, capture_output=True)
        (source,) = (tree / "dist").glob("*.whl")
        packaged = {name.removeprefix("nnhal/") for name in zipfile.ZipFile(source).namelist()}
        folders = [marker.parent for marker in tree.glob("*/py.typed")]
        files = {str(f.relative_to(tree)) for d in folders for f in d.rglob("*") if f.is_file()}
        assert files - packaged == set()
    else:
        who = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for command in (["init"], ["add", "."], [*who, "commit", "-m", "Copy"]):
            subprocess.run(["git", *command], cwd=tree, check=True, capture_output=True)
        source = f"git+{tree.as_uri()}"
    scripts = installed(tmp_path / "env", source)
    shutil.rmtree(tree)
    for name in ("client", "common", "server"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    shard = sized("1/37", "1/5")
    ran = hal_vts(tmp_path, *QUICK, "--shard", shard, "--html", "report.html", bin=scripts)
    assert ran.status == 0, ran.out + ran.err
    assert len({r["target"] for r in ran.having("passed") if "/execute/" in r["id"]}) == 6
    assert "nnhal-reference" in program("hal-client", "info", cwd=tmp_path, bin=scripts).out
    assert program("hal-client", "protos", "written", cwd=tmp_path, bin=scripts).status == 0
    written, ours = (
        {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.proto")}
        for folder in (tmp_path / "written", ROOT / "protos")
    )
    assert written == ours
    refused = program("hal-client", "protos", "client.py/x", cwd=tmp_path, bin=scripts)
    refused.assert_one_error(2, "client.py", "cannot be written")
