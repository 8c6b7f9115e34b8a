"""The keys of `config.yaml`, which holds their defaults and their documentation."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field, ValidationError, ValidationInfo, field_validator

from lipbnn.errors import LipbnnError
from lipbnn.settings.base import Count, Natural, NonNegative, Settings, Text, as_list, suggest
from lipbnn.shipped import ROOT
from lipbnn.study.reading.axes import OVERRIDES
from lipbnn.study.reading.places import Place
from lipbnn.study.reading.reader import STUDIES, find_file


class Config(Settings):
    study: Text = Field(min_length=1)
    results_dir: Path
    data_dir: Path | None
    mirrors: tuple[str, ...] = Field((), exclude=True)
    """Left out of dumps, which are published, because an address may hold a password."""
    device: str
    threads: Count
    checkpoint_seconds: NonNegative
    gpus: Natural
    gpu_partition: Text | None
    jobs_per_gpu: Count
    trial: bool
    earlier_runs: Literal["ask", "keep", "retrain"]
    # The planner checks these, as it does a study's own grid.
    datasets: Any
    prior_variances: Any
    sebr_lambdas: Any
    seeds: Any

    @property
    def study_file(self) -> Path:
        return find_file(self.study, Place(), STUDIES, "study")

    @property
    def overrides(self) -> dict[str, Any]:
        """The axes that are replaced."""
        return {axis: values for axis in OVERRIDES if (values := getattr(self, axis)) is not None}

    @property
    def asks_for_gpus(self) -> bool:
        return self.gpus > 0 and self.device != "cpu"

    @property
    def results(self) -> Path:
        """Where this command writes."""
        return self.results_dir / "trial" if self.trial else self.results_dir

    @field_validator("results_dir", "data_dir", mode="before")
    @classmethod
    def _folder(cls, value: Any, info: ValidationInfo) -> Any:
        if value is None and info.field_name == "data_dir":
            return None
        if isinstance(value, bool) or not isinstance(value, str | int | float | Path) or value == "":
            raise ValueError("should be the path of a folder")
        return os.path.expanduser(str(value))  # noqa: PTH111 (pathlib's raises for an unknown user)

    @field_validator("results_dir")
    @classmethod
    def _usable(cls, folder: Path) -> Path:
        if re.search(r"[{}]|<\w+>", str(folder)):
            raise ValueError("should have no braces and no <word>, which Snakemake takes for wildcards")
        if file := next((path for path in (folder, *folder.parents) if os.path.isfile(path)), None):  # noqa: PTH113
            raise ValueError(f"should be a folder, but {file} is a file")
        return folder

    @field_validator("mirrors", mode="before")
    @classmethod
    def _addresses(cls, value: Any) -> list[str]:
        given = re.findall(r"[^\s,]+", value.strip("[]")) if isinstance(value, str) else as_list(value)
        given = [address for address in given if address not in (None, "null")]
        if not all(isinstance(address, str) and re.fullmatch(r"https?://\S+", address, re.I) for address in given):
            raise ValueError("should list addresses that start with http:// or https://")
        return given

    @field_validator("device", mode="before")
    @classmethod
    def _device(cls, device: Any) -> str:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(device).lower()):
            raise ValueError("should be auto, cpu, cuda or cuda:N")
        return str(device).lower()


def read_config(given: Mapping[str, Any], shared: bool = False) -> Config:
    """`given`, whose values may be strings, over the shipped `config.yaml`. If `shared`, other keys are a host's."""
    given = {key: value for key, value in given.items() if key in Config.model_fields or not shared}
    values = {**yaml.safe_load((ROOT / "config.yaml").read_bytes()), **given}
    for key in values:
        if key not in Config.model_fields:
            raise LipbnnError(f"'{key}' is no config key. {suggest(key, Config.model_fields)}")
    # On the command line, `null` arrives as text.
    for key in ("data_dir", "gpu_partition", *OVERRIDES):
        if values.get(key) in (None, "", "null"):
            values[key] = None
    values["data_dir"] = values["data_dir"] or os.environ.get("LIPBNN_DATA") or None
    try:
        return Config(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0])
        if key not in values:
            raise LipbnnError(f"The config key '{key}' is missing from {ROOT / 'config.yaml'}. Put it back.") from None
        rule = re.sub(r"^(Value error,|Input|String) |, unable to parse.*", "", fault["msg"])
        raise LipbnnError(f"The config key '{key}' is {values[key]!r}, but it {rule}.") from None
