"""pyproject.toml says which packages are needed. The pins and the conda environment are held against it."""

import tomllib

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lipbnn.shipped import ROOT

DECLARED = list(map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]))
ON_CONDA = {
    "torch": "pytorch-cpu",
    "matplotlib": "matplotlib-base",
    "seaborn": "seaborn-base",
    "jupyter-client": "jupyter_client",
}
NOT_IN_JOBS = ("snakemake", "psutil")


def test_the_conda_environment_has_all_that_a_job_needs_in_versions_that_the_package_allows():
    lines = yaml.safe_load((ROOT / "envs/lipbnn.yaml").read_text())["dependencies"]
    listed = {item.name: item.specifier for item in map(Requirement, lines)}
    needed = {ON_CONDA.get(r.name, r.name): r.specifier for r in DECLARED if not r.name.startswith(NOT_IN_JOBS)}
    assert listed.keys() - {"python"} == needed.keys()
    for name, allowed in needed.items():
        (version,) = listed[name]
        assert listed[name] == allowed or (version.operator == "==" and version.version in allowed), name


def test_every_package_is_pinned_to_a_version_that_it_allows():
    lines = (line.split("==") for line in (ROOT / "envs/constraints.txt").read_text().splitlines() if "==" in line)
    pins = {canonicalize_name(name): version for name, version in lines}
    assert [str(r) for r in DECLARED if pins[canonicalize_name(r.name)] not in r.specifier] == []
