"""Reading what the jobs stored in the runs' folders. A file that is missing or incomplete is an error."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from lipbnn.files import read_json, unreadable
from lipbnn.migrations import with_threat


class Job(BaseModel):
    """The part of a run's `settings.json`, or of an evaluation, that says where it was made."""

    environment: dict[str, Any]
    seconds: float
    notes: list[str] = []


class Trained(Job):
    diagnostics: dict[str, float | None] = {}


class History(BaseModel):
    epochs: list[dict[str, int | float | None]]


class Row(BaseModel):
    model_config = ConfigDict(extra="allow")

    metric: str
    value: float | None
    outcomes: str = ""


class PerImage(BaseModel):
    attack: str | None = None
    epsilon: float | None = None
    clip: bool | None = None
    knows: str | None = None
    norm: str | None = None
    columns: dict[str, list[Any]]

    @field_validator("columns")
    @classmethod
    def _equally_long(cls, columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
        if len({len(values) for values in columns.values()}) != 1:
            raise ValueError("they should be equally long")
        return columns


class Evaluated(Job):
    kind: str
    metrics: list[Row] = Field(min_length=1)
    per_image: list[PerImage]
    examples: list[dict[str, Any]]

    @field_validator("metrics", "per_image", "examples", mode="before")
    @classmethod
    def _with_threat(cls, entries: Any) -> Any:
        if not isinstance(entries, list):
            return entries
        return [with_threat(entry) if isinstance(entry, dict) else entry for entry in entries]


Content = TypeVar("Content", bound=BaseModel)


def read_stored(path: Path, shape: type[Content]) -> Content:
    try:
        return shape.model_validate(read_json(path))
    except ValidationError as error:
        fault = error.errors()[0]
        raise unreadable(path, ValueError(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}")) from error
