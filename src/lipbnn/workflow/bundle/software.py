"""This very lipbnn as a folder that pip installs, and the versions that it runs on. lipbnn is not on PyPI."""

import json
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

import yaml

from lipbnn.shipped import PACKAGE, ROOT, own_files
from lipbnn.workflow.bundle.sources import Arrangement, without_outputs
from lipbnn.workflow.fingerprints import parse_source

_SUFFIXES = ("", ".smk", ".rst", ".py", ".ipynb", ".yaml", ".json", ".txt")
"""Of the workflow's files. Users keep data beside the shipped studies and notebooks too."""
_THIS_MACHINES = {"results_dir": "results", "data_dir": None, "mirrors": None, "device": "auto", "gpus": 0}
"""A checkout's config.yaml may have been edited, and a mirror's address may hold a password."""
_PROJECT = """\
[build-system]
requires = ["hatchling>=1.27"]
build-backend = "hatchling.build"

[project]
name = "lipbnn"
version = "{version}"
license = "MIT"
dependencies = {dependencies}
scripts = {{lipbnn = "lipbnn.cli:main"}}

[tool.hatch.build]
ignore-vcs = true
packages = ["lipbnn", "snakemake_logger_plugin_lipbnn"]
"""


def write_software(target: Path, study: Arrangement) -> None:
    """What the `study`'s plug-ins import becomes a dependency too."""
    shipped = target / "lipbnn" / "_shipped"
    for file in own_files():
        is_code = file.is_relative_to(PACKAGE.parent) and not file.is_relative_to(PACKAGE / "_shipped")
        is_ours = is_code or file.suffix in _SUFFIXES or file.parent == ROOT / "studies" / "published"
        if is_ours and not study.is_data(file):
            copy = target / file.relative_to(PACKAGE.parent) if is_code else shipped / file.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(without_outputs(file) if file.suffix == ".ipynb" else file.read_bytes())
    config = yaml.safe_load((ROOT / "config.yaml").read_bytes()) | _THIS_MACHINES
    (shipped / "config.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")

    needed = [line for line in metadata.requires("lipbnn") or () if "extra ==" not in line] + _imported_by(study.files)
    project = _PROJECT.format(version=metadata.version("lipbnn"), dependencies=json.dumps(needed, indent=4))
    (target / "pyproject.toml").write_text(project, encoding="utf-8")


def pins() -> str:
    """Constraints for pip. Without a build's local part, such as `+cpu`, which only one index has."""
    versions = {package.name: package.version.partition("+")[0] for package in metadata.distributions() if package.name}
    return "".join(f"{name}=={versions[name]}\n" for name in sorted(versions.keys() - {"lipbnn"}, key=str.lower))


def _imported_by(files: Iterable[Path]) -> list[str]:
    modules = (file for file in files if file.suffix == ".py")
    names = {name.partition(".")[0] for module in modules for name in parse_source(module.read_bytes())[1]}
    providers = metadata.packages_distributions() if names else {}
    return sorted(
        {package for name in names - sys.stdlib_module_names for package in providers.get(name, ())} - {"lipbnn"}
    )
