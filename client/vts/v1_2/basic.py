"""What a 1.2 device says about itself."""

import re

from nnhal.client.vts.harness.checks import Checks
from nnhal.client.vts.harness.device import DeviceUnderTest, Prepared
from nnhal.client.vts.harness.outcomes import Basis, expect, held_to
from nnhal.client.vts.harness.probes import probe
from nnhal.client.vts.v1_2.proxy import proxy_of
from nnhal.common.hosting.cache_key import MAX_CACHE_FILES
from nnhal.common.operations.extension import MAX_CODE, NAME_RULE, is_extension_name
from nnhal.hal_v1_0.proxy import Proxy as OldestProxy

checks = Checks("basic")


@checks.once("version-string", Basis.VTS)
def version_string_is_not_empty(device: DeviceUnderTest) -> None:
    expect(proxy_of(device).version_string(), "getVersionString gave an empty string")


@checks.once("type", Basis.VTS)
def type_is_known(device: DeviceUnderTest) -> None:
    proxy_of(device).device_type()  # It raises for a value that is no DeviceType.


@checks.once("name", Basis.VTS)
def name_has_one_dash(device: DeviceUnderTest) -> None:
    name = device.proxy.name()
    expect(re.fullmatch("[^-]+-[^-]+", name), f"the name {name!r} must be VENDOR-DEVICE")


@checks.once("capabilities-sorted", Basis.VTS)
def performance_is_sorted_by_type(device: DeviceUnderTest) -> None:
    kinds = [int(kind) for kind, _ in device.proxy.capabilities().operand_performance]
    expect(kinds == sorted(kinds), f"operandPerformance lists types {kinds}, not in order")
    with held_to(Basis.PROTOCOL):
        expect(len(set(kinds)) == len(kinds), f"operandPerformance repeats a type among {kinds}")


@checks.once("extensions", Basis.VTS)
def extensions_are_well_formed(device: DeviceUnderTest) -> None:
    extensions = proxy_of(device).extensions()
    names = [extension.name for extension in extensions]
    with held_to(Basis.ADVICE):
        expect(len(set(names)) == len(names), f"an extension is listed twice among {names}")
    for extension in extensions:
        name, codes = extension.name, [kind.code for kind in extension.operand_types]
        expect(is_extension_name(name), f"the extension name {name!r} must be {NAME_RULE}")
        with held_to(Basis.HAL):
            expect(max(codes, default=0) <= MAX_CODE, f"{name} has types {codes}, beyond 16 bits")
        with held_to(Basis.ADVICE):
            expect(len(set(codes)) == len(codes), f"{name} lists a type twice among {codes}")


@checks.once("cache-files", Basis.VTS)
def cache_files_are_few(device: DeviceUnderTest) -> None:
    counts = proxy_of(device).cache_files_needed()
    expect(max(counts) <= MAX_CACHE_FILES, f"{counts} cache files exceed {MAX_CACHE_FILES}")


@checks.once("across-versions", Basis.PROTOCOL)
def any_version_executes_a_prepared_model(device: DeviceUnderTest) -> None:
    made = probe(device)
    oldest = DeviceUnderTest(OldestProxy(device.proxy.link))
    Prepared(oldest.proxy, made.model, made.prepared.id).verify(made.case())
    device.cleanup.callback(oldest.cleanup.close)
    older = Prepared(device.proxy, made.model, oldest.prepare(made.model).id)
    device.cleanup.callback(older.close_runners)
    for mode in device.proxy.modes:
        older.verify(made.case(), mode)
