"""The suite passes every quirk."""

import pytest

from nnhal.server import Server
from nnhal.server.quirks import all_quirks
from tests.programs import hal_vts
from tests.sampling import sized

# The fewest devices that have every quirk, since each can have only one order of sums.
DEVICES = {
    "gpu": [
        *("sequential-sums", "winograd-6x6", "float-requantization", "table-activations"),
        *("gpu-functions", "flushed-denormals", "relaxed-float16", "cache-reorders-sums"),
        *("cast-to-nearest", "last-of-equals", "dirty-scratch", "undefined-pad-border"),
        *("callback-first", "persistent-deadlines", "fence-survives-loop-timeout"),
        *("spoils-short-outputs", "short-output-without-dimensions", "omits-known-shapes"),
        *("input-only-buffers", "empty-depthwise-refused", "refuses-at-execution"),
    ],
    "terse": [
        *("varying-sums", "winograd-4x4", "single-rounding", "relaxed-float16-sums"),
        *("never-loads-cache", "output-only-buffers", "no-returned-fence", "no-timing"),
        *("no-deadlines", "no-messages", "cautious-support", "needs-an-input"),
        "open-shapes-refused",
    ],
    "bare": [
        *("reversed-sums", "winograd-2x2", "no-caching", "no-device-buffers", "no-local-burst"),
        *("no-control-flow", "no-open-inputs", "refuses-in-callback"),
    ],
    "pairwise": ["pairwise-sums", "never-saves-cache"],
    "fused": ["fused-multiply-add"],
}
# What an AIDL device has on top of those.
AIDL = {
    ("aidl4", "gpu"): ["scribbles-in-padding", "keeps-memory-mapped", "never-reads-hints"],
    ("aidl4", "terse"): ["refuses-reusable-late", "refuses-unknown-tokens"],
    ("aidl1", "bare"): ["declines-newer-operations"],
}


def test_the_devices_have_every_quirk_once():
    names = [name for quirks in (*DEVICES.values(), *AIDL.values()) for name in quirks]
    assert sorted(names) == [quirk.name for quirk in all_quirks()]


@pytest.mark.parametrize("device", sized(["terse"], DEVICES))
def test_a_share_of_the_default_run_passes(device, tmp_path):
    few = ["--version", "1.3", "--suite=cache", "--suite=deadline", "--suite=memory-domain"]
    shard = f"{list(DEVICES).index(device) + 1}/9"
    with Server(version="1.3", quirks=DEVICES[device]) as server:
        ran = hal_vts(tmp_path, "--target", server.address, "--shard", shard, *sized(few, []))
    assert [(each["id"], each["message"]) for each in ran.having("failed")] == []
    assert ran.having("passed")


@pytest.mark.full
@pytest.mark.parametrize(("version", "device"), AIDL)
def test_the_checks_of_an_aidl_device_pass(version, device, tmp_path):
    """Runs those that need no case or few, and every check on the cases of one operation."""
    only = r"^[^_]*$|/add_(float32|quant8)_same_shape/|/newer-operation$|/request/(sig|pad|len|ev)"
    with Server(version=version, quirks=DEVICES[device] + AIDL[version, device]) as server:
        ran = hal_vts(tmp_path, "--target", server.address, "--only", only)
    assert [(each["id"], each["message"]) for each in ran.having("failed")] == []
    warned = any("released tokens" in str(each.get("warnings")) for each in ran.having("passed"))
    assert warned == ("keeps-memory-mapped" in AIDL[version, device])
    assert ran.having("passed")
