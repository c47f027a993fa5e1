"""Enough of a container engine to build and run deploy/Dockerfile from its own text.

This machine's /usr, /etc and Python stand in for the base image. Each command gets a root and
mounts of its own, and each container a network namespace that reaches only the test's others.
"""

import json
import os
import re
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from string import Template

from tests.programs import Ran
from tests.support import ROOT

_BASE = [Path("/usr"), Path("/etc"), Path(sys.base_prefix)]
_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def why_unavailable():
    if sys.platform != "linux" or os.geteuid() != 0:
        return "needs root on Linux, for namespaces"
    for name in ("ip", "unshare", "mount", "chroot", "openssl"):
        if not shutil.which(name):
            return f"needs {name} on PATH"
    probe = "mount -t tmpfs none /tmp && ip link add name near type veth peer name far"
    command = ["unshare", "--mount", "--net", "--pid", "--fork", "sh", "-c", probe]
    done = subprocess.run(command, capture_output=True, text=True)
    return f"needs namespaces and veth: {done.stderr.strip()}" if done.returncode else None


def instructions():
    text = re.sub(r"(?m)^\s*#.*\n", "", (ROOT / "deploy/Dockerfile").read_text())
    return [line.split(None, 1) for line in text.replace("\\\n", "").splitlines() if line.strip()]


def _ignored(folder, names):
    """.dockerignore: the last pattern that matches a path or one of its parents decides."""
    rules = re.findall(r"(?m)^(!?)(\*\*/)?([^#/\n]+)$", (ROOT / ".dockerignore").read_text())

    def is_ignored(name):
        parts = (Path(folder) / name).relative_to(ROOT).parts
        verdicts = [
            not keeps
            for keeps, anywhere, pattern in rules
            if any(fnmatch(part, pattern) for part in (parts if anywhere else parts[:1]))
        ]
        return verdicts and verdicts[-1]

    return list(filter(is_ignored, names))


class Image:
    """One stage: its files in `root`, and its settings."""

    def __init__(self, root):
        self.root, self.user, self.workdir = root, "0:0", "/"
        self.env = {"PATH": f"/base:{_SYSTEM_PATH}"}
        self.command = self.health_command = self.port = None
        for folder in ("base", "dev", "proc", "tmp"):
            (root / folder).mkdir(parents=True)
        (root / "tmp").chmod(0o1777)
        (root / "base/python").symlink_to(Path(sys.executable).resolve())
        self._base = list(_BASE)
        for path in map(Path, ("/bin", "/sbin", "/lib", "/lib64")):
            if path.is_symlink():
                self.path(path).symlink_to(path.readlink())
            elif path.exists():
                self._base.append(path)
        for path in self._base:
            self.path(path).mkdir(parents=True, exist_ok=True)

    def path(self, inside):
        return self.root / Path(inside).relative_to("/")

    def entering(self, command, env, mounts=(), writable=False):
        """The command line that runs `command` as process 1. Mounts are (from, to, mode)."""
        base = [(path, path, "ro") for path in self._base]
        steps = []
        for source, inside, mode in [(self.root, "/", "rw" if writable else "ro"), *base, *mounts]:
            if not self.path(inside).exists() and source.is_dir():
                self.path(inside).mkdir(parents=True)
            steps.append(["mount", "--rbind", source, self.path(inside)])
            steps.append(["mount", "-o", f"remount,bind,{mode}", self.path(inside)])
        steps.append(["mount", "--rbind", "/dev", self.path("/dev")])
        steps.append(["mount", "-t", "proc", "proc", self.path("/proc")])
        variables = [f"{name}={value}" for name, value in (self.env | env).items()]
        enter = ["exec", "chroot", f"--userspec={self.user}", "--groups=", self.root]
        steps.append([*enter, "env", "-i", "-C", self.workdir, *variables, *command])
        script = "\n".join(shlex.join(map(str, step)) for step in steps)
        return ["unshare", "--mount", "--pid", "--kill-child", "sh", "-e", "-c", script]


def build(folder):
    """Follows the Dockerfile, and gives its last stage."""
    stages, image = {}, None
    for word, rest in instructions():
        if word == "FROM":
            assert rest.startswith("python:"), "only Python's image has a stand-in"
            image = stages[rest.partition(" AS ")[2]] = Image(folder / f"stage{len(stages)}")
        elif word == "COPY":
            *stage, source, target = rest.split()
            if stage:
                source = stages[stage[0].removeprefix("--from=")].path(source)
                image.path(target).parent.mkdir(parents=True, exist_ok=True)
                source.rename(image.path(target))
            else:
                shutil.copytree(ROOT / source, image.path(target), ignore=_ignored)
        elif word == "RUN":
            # pip reaches its index as it does outside.
            wanted = re.compile(r"PIP_.*|SSL_CERT_.*|.*_PROXY", re.IGNORECASE)
            env = {name: value for name, value in os.environ.items() if wanted.fullmatch(name)}
            ran = _run(image.entering(["sh", "-c", rest], env, writable=True))
            assert ran.status == 0, ran.out + ran.err
        elif word == "ENV":
            pairs = shlex.split(Template(rest).substitute(image.env))
            image.env |= dict(pair.split("=", 1) for pair in pairs)
        elif word == "WORKDIR":
            image.workdir = rest
            image.path(rest).mkdir(parents=True)
        elif word == "USER":
            image.user = rest
        elif word == "EXPOSE":
            image.port = int(rest)
        elif word == "HEALTHCHECK":
            image.health_command = json.loads(rest.partition(" CMD ")[2])
        elif word == "CMD":
            image.command = json.loads(rest)
        else:
            raise NotImplementedError(f"the Dockerfile's {word} is not followed here")
    return image


def _run(command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=3000)
    return Ran(done.returncode, done.stdout, done.stderr)


def _ip(words):
    subprocess.run(["ip", *words.split()], check=True)


@dataclass
class Host:
    """Runs commands of the image in one network namespace."""

    image: Image
    namespace: str
    mounts: list

    def _command(self, command, env):
        inner = self.image.entering(command, env or {}, self.mounts)
        return ["ip", "netns", "exec", self.namespace, *inner]

    def run(self, command, env=None):
        return _run(self._command(command, env))

    @contextmanager
    def serving(self, env=None):
        """Runs the image's own command, and requires SIGTERM to end it with status 0."""
        command = self._command(self.image.command, env)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                ready = process.stdout.readline()
                assert "listening on" in ready
                server = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
                yield ready.strip()
                os.kill(int(server), signal.SIGTERM)
                assert process.wait(60) == 0
            finally:
                process.kill()


class Network(ExitStack):
    """A client, and devices that it knows by name. Each device is a veth pair away."""

    def __init__(self, image, folder):
        super().__init__()
        self._image, self._devices = image, 0
        self._hosts, self.data = folder / "hosts", folder / "data"
        self._hosts.write_text("127.0.0.1 localhost\n")
        self.data.mkdir()
        self.data.chmod(0o777)
        self.client = self._host([(self.data, image.workdir, "rw")])

    def _host(self, mounts):
        name = f"nnhal-test-{secrets.token_hex(4)}"
        _ip(f"netns add {name}")
        self.callback(_ip, f"netns delete {name}")
        _ip(f"-n {name} link set lo up")
        return Host(self._image, name, [(self._hosts, "/etc/hosts", "ro"), *mounts])

    def device(self, name, mounts=()):
        device, number = self._host(mounts), self._devices
        self._devices += 1
        near, far, link = self.client.namespace, device.namespace, f"veth{number}"
        _ip(f"-n {near} link add name {link} type veth peer name {link} netns {far}")
        for end, namespace in enumerate((near, far), 1):
            _ip(f"-n {namespace} address add 192.0.2.{4 * number + end}/30 dev {link}")
            _ip(f"-n {namespace} link set {link} up")
        with self._hosts.open("a") as hosts:
            hosts.write(f"192.0.2.{4 * number + 2} {name}\n")
        return device

    def vts(self, command, env=None):
        """Runs a command that ends in hal-vts on the client, and reads the report."""
        report = self.data / "report.json"
        report.unlink(missing_ok=True)
        ran = self.client.run([*command, "--json", report.name], env)
        ran.report = json.loads(report.read_text()) if report.exists() else None
        return ran
