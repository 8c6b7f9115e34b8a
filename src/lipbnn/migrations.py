"""Opening what earlier releases stored. All of it has format 1. The first release is d6b31b0, the second 73c4628."""

import ast
import base64
import hashlib
import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lipbnn import layout
from lipbnn.errors import LipbnnError
from lipbnn.files import amend_json, read_json
from lipbnn.origin import read_fingerprint
from lipbnn.settings.base import digest
from lipbnn.settings.run import RunSettings

if TYPE_CHECKING:
    from pandas import DataFrame

_STUDY_FILES = (
    *("metrics.csv", "history.csv", "per_image.csv", "outcomes.npz", "claims.csv", "claim_cells.csv"),
    *("reference.csv", "examples.json", "study.json", "provenance.json"),
)
_EXHIBITS = {"tables": (".md", ".csv", ".tex", ".tabular.tex", ".html"), "figures": (".pdf", ".png")}
_MISREAD: dict[str, str] = {}
"""For each data set that `data_digest` has renamed, the digest under which the first release's runs are stored."""


def unrecorded_files(folder: Path, writer: str) -> list[str]:
    """What `writer` left in a study of the first release, or in a reference of the first two, which keep no record."""
    try:
        read_json(folder / "study.json")
    except LipbnnError:
        return []
    if writer == "reference":
        exhibits = [*_exhibits(folder, "tables", (".csv",)), *_exhibits(folder, "figures", (".png",))]
        return [*_STUDY_FILES, "README.md", "settings.md", *exhibits]
    if writer in _EXHIBITS:
        return _exhibits(folder, writer, _EXHIBITS[writer])
    return list(_STUDY_FILES) if writer == "collect" else ["report.html"]


def _exhibits(folder: Path, part: str, suffixes: tuple[str, ...]) -> list[str]:
    try:
        names = [item["name"] for item in read_json(folder / part / "index.json")["items"]]
    except (LipbnnError, KeyError):
        return []
    return [f"{part}/index.json", *(f"{part}/{name}{suffix}" for name in names for suffix in suffixes)]


def unsealed_fault(folder: Path) -> str | None:
    """Why a study without seals is not finished. The first release wrote none, and no outcomes either."""
    derived = ["tables/index.json", "figures/index.json", "report.html"]
    shown = [*_exhibits(folder, "tables", (".csv",)), *_exhibits(folder, "figures", (".png",))]
    for name in sorted({*_STUDY_FILES, *derived, *shown} - {"outcomes.npz"}):
        if not (folder / name).is_file():
            return f"{name} is missing"
    collected = (folder / "metrics.csv").stat().st_mtime - 2  # A copy has its time stamps in any order.
    stale = (name for name in derived if (folder / name).stat().st_mtime < collected)
    return next((f"{name} is older than metrics.csv" for name in stale), None)


def unrecorded_study_file(folder: Path) -> str | None:
    """The study file of a folder of the first two releases, or nothing for a shipped study, as far as it says."""
    with suppress(LipbnnError, KeyError):
        named = read_json(folder / "provenance.json")["config"]["study"]
        return str(Path(named).absolute()) if Path(named).is_file() else "" if named == folder.name else None
    return None


def data_digest(identity: list[object], length: int, corrected: bool) -> str:
    """Files of which the first release made other images get another digest, so that its runs do not count."""
    first = digest(identity, length)
    if not corrected:
        return first
    _MISREAD[later := digest([*identity, "corrected"], length)] = first
    return later


def was_trained_on_misread_data(run: RunSettings, results: Path) -> bool:
    """Whether the first release has stored this run, under the name that it had with the earlier digest."""
    if not (first := _MISREAD.get(run.source.digest)):
        return False
    earlier = RunSettings(**dict(run.model_dump(), source=run.source.model_copy(update={"digest": first})))
    return (layout.run_folder(results, earlier.name) / layout.POSTERIOR).exists()


def made_from(record: dict[str, Any], folder: Path, plugins: str | None, files: list[Path]) -> dict[str, str]:
    """Of the run in `folder`, whose `settings.json` is `record`.

    The first release left it only in the file that Snakemake 9.27 wrote in the working directory. `plugins` is today's
    hash of the plug-in `files`. Without that file they count as unchanged, as they did then.
    """
    if "made_from" in record:
        return dict(record["made_from"])
    name, recorded = base64.urlsafe_b64encode(bytes(folder / layout.POSTERIOR)).decode(), {}
    with suppress(OSError, ValueError, LookupError, TypeError):
        recorded = read_fingerprint(json.loads(Path(".snakemake/metadata", name).read_bytes())["params"][0].strip("'"))
    found = {"code": recorded.get("code", "unknown")}
    if plugins:
        is_same = "plugins" not in recorded or recorded["plugins"] == _first_hash(files)
        found["plugins"] = plugins if is_same else recorded["plugins"]
    return found


def record_made_from(runs: dict[str, dict[str, str]], results: Path) -> None:
    """Write down what had to be worked out for these runs, while the plug-ins and data are still the same."""
    for name, found in runs.items():
        amend_json(layout.run_folder(results, name) / layout.SETTINGS, made_from=found)


def _first_hash(plugins: list[Path]) -> str:
    """Of the bytes of each plug-in and of the modules beside it that it imports by their full names."""
    hashes = []
    for found in ([plugin] for plugin in plugins):
        for file in found:
            source, names = file.read_bytes(), []
            with suppress(SyntaxError, ValueError):
                for node in ast.walk(ast.parse(source)):
                    if isinstance(node, ast.Import):
                        names += [alias.name for alias in node.names]
                    elif isinstance(node, ast.ImportFrom):
                        names += [node.module or "", *(f"{node.module or ''}.{alias.name}" for alias in node.names)]
            paths = (found[0].parent.joinpath(*name.split(".")) for name in names if name)
            modules = {module for path in paths for module in (path.with_suffix(".py"), path / "__init__.py")}
            found.extend(sorted(filter(Path.is_file, modules - set(found))))
            hashes.append(hashlib.sha256(source).hexdigest()[:8])
    return digest(hashes)


def first_threat(is_attack: bool) -> dict[str, str]:
    """Of a stored row that has a radius but lacks these tags: an attack did not know the samples, a certificate did."""
    return {"knows": "posterior" if is_attack else "samples", "norm": "inf"}


def with_threat(entry: dict[str, Any]) -> dict[str, Any]:
    """A row, the scores per image or an example of an evaluation."""
    return entry if entry.get("epsilon") is None else first_threat(bool(entry.get("attack"))) | entry


def add_threat_columns(rows: "DataFrame") -> None:
    """The same for a table with the columns `attack` and `epsilon`."""
    for tag in [tag for tag in first_threat(True) if tag not in rows]:
        values = {is_attack: first_threat(is_attack)[tag] for is_attack in (False, True)}
        rows[tag] = rows["attack"].notna().map(values).where(rows["epsilon"].notna())


def study_description(study: dict[str, Any]) -> dict[str, Any]:
    """With the keys that the first release lacked. An axis named like a tag had no `grid.` in front then."""
    names = {tag: f"grid.{tag}" for tag in first_threat(True)}

    def experiment(one: dict[str, Any]) -> dict[str, Any]:
        axes = [names.get(axis, axis) for axis in one["axes"]]
        return one | {"axes": axes, "settings": {**one["settings"], "labelled": one["settings"].get("labelled", {})}}

    absent = {"trial": False, "tables": {}, "figures": {}, "plugins": {}}
    return study | {
        **{key: value for key, value in absent.items() if key not in study},
        "coordinates": {names.get(axis, axis): kind for axis, kind in study["coordinates"].items()},
        "experiments": {name: experiment(one) for name, one in study["experiments"].items()},
        "runs": {
            name: run | {"inference": run.get("inference", {"name": "vi"})} for name, run in study["runs"].items()
        },
    }


def posterior_description(description: dict[str, Any], run_folder: Path) -> dict[str, Any]:
    """The first release had one kind of posterior, and neither it nor the second says how to take spectral norms."""
    if "exact_norms" in description:
        return description
    settings = run_folder / "settings.json"
    inference = read_json(settings)["run"].get("inference", {}) if settings.is_file() else {}
    is_imported = inference.get("name") == "trained" and description.get("kind") != "mean-field"
    return {"kind": "mean-field", "exact_norms": not is_imported, **description}


def warn_of_learned_frozen_parameters(model: str) -> None:
    """The first release learned every parameter."""
    logging.getLogger(__name__).warning(
        "The model %s has frozen parameters, but this run learned them. Train it again to keep their values.", model
    )
