"""deploy/, as far as it goes with no container engine. docs/deploy.md says what that leaves out."""

import json
import re
import shutil
import subprocess
from contextlib import ExitStack

import pytest
import yaml
from kubernetes_validate import validate

from nnhal.server.versions import installed_versions
from tests.deploy import engine
from tests.pages import blocks
from tests.sampling import sized
from tests.support import ROOT

DEPLOY = ROOT / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
DEVICES = {name: service for name, service in COMPOSE.items() if name != "vts"}
MANIFESTS = {
    document["kind"]: document
    for name in ("device.yaml", "test-job.yaml")
    for document in yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text())
}
ONLY = sized("basic|/floor", "basic|/(add|floor)")
NARROW = ["--suite", "basic", "--suite", "execute", "--only", ONLY]
SIX_TARGETS = {"1.0", "1.1", "1.2", "1.1 compat 1.0", "1.2 compat 1.0", "1.2 compat 1.1"}
TOKEN = "a-token-for-this-test"


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    if reason := engine.why_unavailable():
        pytest.skip(reason)
    return engine.build(tmp_path_factory.mktemp("image"))


@pytest.fixture
def network(image, tmp_path):
    with engine.Network(image, tmp_path) as network:
        yield network


def assert_passed_six_targets(*runs):
    assert [ran.status for ran in runs] == [0] * len(runs), [ran.out + ran.err for ran in runs]
    passed = [each for ran in runs for each in ran.having("passed") if "/execute/" in each["id"]]
    assert {each["target"] for each in passed} == SIX_TARGETS
    assert not any(ran.having("unsupported") for ran in runs)


def test_the_image_serves_another_namespace_without_root_on_a_read_only_root(image, network):
    device = network.device("device")
    assert int(device.run(["id", "-u"]).out) > 0
    assert "Read-only file system" in device.run(["touch", "/tmp/file"]).err
    assert device.run(image.health_command).status != 0
    with device.serving() as ready:
        assert ready.endswith(f"(HAL 1.2) listening on 0.0.0.0:{image.port}")
        assert device.run(image.health_command).status == 0
        assert_passed_six_targets(network.vts(["hal-vts", "--target", "device:50051", *NARROW]))
    with device.serving({"HAL_PROFILE": "npu"}) as ready:  # The wheel has the TOML files.
        assert ready.startswith("nnhal-npu")


def test_with_tls_and_a_token_hal_vts_passes_with_them_and_is_refused_without(image, network):
    make, serve, test = blocks("deploy.md", "sh", "TLS and a token")
    subprocess.run(["sh", "-e", "-c", make], cwd=network.data, check=True, capture_output=True)
    env = dict(re.findall(r"-e (\w+)=(\S+)", serve))
    device = network.device("device.example.com", [(network.data / "tls", "/tls", "ro")])
    *start, ca_flag, ca, token_flag, token = test.split()
    tls = [ca_flag, ca]
    with device.serving(env):
        assert device.run(image.health_command, env).status == 0
        assert_passed_six_targets(network.vts([*test.split(), *NARROW]))
        for flags, variables in [(tls, {}), (tls, {"HAL_TOKEN": TOKEN}), ([token_flag, token], {})]:
            refused = network.vts([*start, *flags, *NARROW], variables)
            assert (refused.status, refused.report) == (3, None)
            assert ("token" if flags == tls else "TLS") in refused.err


def test_compose_has_a_device_for_each_version():
    versions = [device["environment"]["HAL_VERSION"] for device in DEVICES.values()]
    assert versions == [
        *{version.package: str(version) for version in installed_versions()}.values()
    ]
    assert set(COMPOSE["vts"]["depends_on"]) == set(DEVICES)


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose on PATH")
def test_docker_compose_accepts_the_file():
    command = ["docker-compose", "-f", DEPLOY / "compose.yaml", "--profile", "test", "config"]
    printed = subprocess.check_output([*command, "--format", "json"])
    services = json.loads(printed)["services"]
    assert set(services) == set(COMPOSE)
    assert all(service["read_only"] for service in services.values())


def test_composes_client_tests_every_device_and_fails_if_one_does(network):
    def env(service):
        return service["environment"] | {"HAL_TOKEN": ""}

    command = [word.replace("$$", "$") for word in COMPOSE["vts"]["entrypoint"]]
    with ExitStack() as running:
        for number, (name, service) in enumerate(DEVICES.items()):
            fault = {} if number else {"HAL_FAULT": "relu6-as-relu"}
            running.enter_context(network.device(name).serving(env(service) | fault))
        flags = ["--compat", "1.0", "--suite", "execute", "--only", "/add"]
        ran = network.client.run([*command, *flags], env(COMPOSE["vts"]))
    verdicts = re.findall(r"(?m)^(PASSED|FAILED) in", ran.out)
    assert (ran.status, verdicts) == (1, ["FAILED", *["PASSED"] * (len(DEVICES) - 1)]), ran.out


@pytest.mark.parametrize("kind", MANIFESTS)
def test_a_manifest_follows_kubernetes_schema(kind):
    validate(MANIFESTS[kind], "1.33", strict=True)


@pytest.mark.skipif(not shutil.which("kubectl"), reason="needs kubectl on PATH")
def test_kustomize_names_the_image_everywhere():
    printed = subprocess.check_output(["kubectl", "kustomize", DEPLOY / "kubernetes"], text=True)
    assert {document["kind"] for document in yaml.safe_load_all(printed)} == set(MANIFESTS)
    assert re.findall(r"image: (\S+):", printed) == ["registry.example.com/nnhal"] * 2


def container_of(kind):
    """A workload's container, and its variables with the Secret filled in."""
    (container,) = MANIFESTS[kind]["spec"]["template"]["spec"]["containers"]
    return container, {entry["name"]: entry.get("value", TOKEN) for entry in container["env"]}


def test_the_probes_answer_and_the_jobs_shards_run_each_test_once(network):
    (device, device_env), (job, job_env) = container_of("Deployment"), container_of("Job")
    name = MANIFESTS["Service"]["metadata"]["name"]
    with network.device(name).serving(device_env):
        for port in {value["grpc"]["port"] for key, value in device.items() if "Probe" in key}:
            probe = network.client.run(["hal-client", "health", "--target", f"{name}:{port}"])
            assert probe.out == "SERVING\n"
        shards = [
            network.vts([*job["command"], *NARROW], job_env | {"JOB_COMPLETION_INDEX": index})
            for index in range(MANIFESTS["Job"]["spec"]["completions"])
        ]
        whole = network.client.run(
            ["hal-vts", "--target", job_env["TARGET"], "--list", *NARROW], job_env
        )
    assert_passed_six_targets(*shards)
    assert sorted(id for ran in shards for id in ran.outcomes()) == sorted(whole.out.split())
