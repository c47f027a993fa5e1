"""Maps each top-level folder to a package under `nnhal`; pyproject.toml has the rest.

The list is computed so that adding or deleting a HAL version's folder needs no change here.
"""

from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent
FOLDERS = [marker.parent.name for marker in sorted(ROOT.glob("*/py.typed"))]
PACKAGES = [
    ".".join(filter(None, ("nnhal", folder, inner)))
    for folder in FOLDERS
    for inner in ("", *find_packages(str(ROOT / folder)))
]

setup(
    package_dir={f"nnhal.{folder}": folder for folder in (*FOLDERS, "protos")},
    packages=[*PACKAGES, "nnhal.protos"],
    include_package_data=False,
)
