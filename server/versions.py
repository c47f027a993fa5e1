"""The one place that finds HAL versions: whichever packages are installed, imported when used."""

import functools
import importlib
import importlib.util
from types import ModuleType

from nnhal.common.model.enums import Version
from nnhal.common.support.errors import BadInput

_DEFAULT = Version.V1_2


def _package(version: Version) -> str:
    return f"nnhal.hal_{version.package}"


@functools.cache
def installed_versions() -> tuple[Version, ...]:
    """Returns the HAL versions whose packages are installed, oldest first."""
    specs = {version: importlib.util.find_spec(_package(version)) for version in Version}
    # A folder with nothing left in it but caches is found too, with no origin.
    return tuple(version for version, spec in specs.items() if spec and spec.origin)


def default_version() -> Version:
    return min(_DEFAULT, installed_versions()[-1])


def require_version(version: Version | str) -> Version:
    """Raises BadInput unless `version` is installed."""
    for installed in installed_versions():
        if str(installed) == str(version):
            return installed
    choices = ", ".join(map(str, installed_versions()))
    raise BadInput(f"HAL version {version} is not available; use one of {choices}")


def versions_up_to(version: Version) -> list[Version]:
    return [installed for installed in installed_versions() if installed <= version]


def packages_up_to(version: Version) -> list[Version]:
    """Returns the oldest version of each package, up to `version`. A package may have several."""
    oldest = {each.package: each for each in reversed(versions_up_to(version))}
    return sorted(oldest.values())


def served_versions(version: Version) -> list[Version]:
    """Returns the interfaces that a server of `version` has, oldest first."""
    return [version] if version.aidl else versions_up_to(version)


def version_module(version: Version, name: str) -> ModuleType:
    """Imports a module that every version's package has, such as "servicers" or "proxy"."""
    return importlib.import_module(f"{_package(version)}.{name}")
