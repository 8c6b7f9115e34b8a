"""Finding and reading study files, with all that they include and extend."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lipbnn import shipped
from lipbnn.settings import limits
from lipbnn.settings.base import as_list, suggest
from lipbnn.settings.study import ExperimentSettings, StudySettings
from lipbnn.study.reading.draft import Draft, read_draft
from lipbnn.study.reading.places import Place, is_file, locate
from lipbnn.study.reading.validation import mapping, shown, validate
from lipbnn.study.reading.yaml_file import read_yaml

STUDIES = shipped.ROOT / "studies"
YAML_SUFFIXES = (".yaml", ".yml")
RETIRED = {
    "sebr": ("sebr-table2", "sebr-cifar", "sebr-cifar-small", "audit-table2"),
    "sebr-long": ("sebr-small", "sebr-mnist"),
    "audit": ("audit-blaas", "audit-sebr", "audit-long", "audit-exact", "audit-recipes"),
    "defences": ("audit-frontier",),
    "tuning": ("blaas-tuning", "sebr-tuning", "sebr-long-tuning"),
}
"""Each study, and those of earlier releases that it replaces."""


@dataclass(frozen=True, eq=False)
class StudyFile:
    path: Path
    head: StudySettings
    """Without its experiments, claims and tables, each of which is checked by itself."""
    content: dict[str, Any]
    experiments: dict[str, Any]
    tables: dict[str, Any]

    def entries(self, key: str) -> list[tuple[Any, Place]]:
        """The items of a top-level list, each with its place."""
        items = [] if self.content.get(key) is None else as_list(self.content[key])
        return [(item, locate(self.content, [key, index], Place(self.path))) for index, item in enumerate(items)]


def find_file(name: str, place: Place, library: Path, kind: str, suffixes: tuple[str, ...] = YAML_SUFFIXES) -> Path:
    """The file in the shipped `library` that has this name, or else the one at this path, or else a shipped part.

    A part such as `parts/cifar` comes last, since its name is also the path of a copy that a user may have edited.
    """
    names = sorted(path.stem for path in library.glob(f"*{suffixes[0]}"))
    if name in names:
        return library / f"{name}{suffixes[0]}"
    path = place.path(name)
    # `lipbnn new NAME` makes NAME/NAME.yaml.
    guesses = [Path(f"{stem}{suffix}") for stem in (path, path / path.resolve().name) for suffix in suffixes]
    parts = [part for part in library.glob(f"parts/*{suffixes[0]}") if name == f"parts/{part.stem}"]
    if found := next(filter(is_file, [path, *guesses, *parts]), None):
        return found
    if path.suffix or "/" in name or not names:
        raise place.error(f"There is no {kind} file {path}.")
    for successor, retired in RETIRED.items():
        if library == STUDIES and name in retired:
            raise place.error(f"The study '{name}' has given way to '{successor}'. Name that one instead.")
    raise place.error(f"There is no {kind} '{name}'. {suggest(name, names)} Or give the path of your own file.")


class Reader:
    """Reads each file once."""

    def __init__(self) -> None:
        self._files: dict[Path, StudyFile] = {}

    def study(self, name: str, place: Place) -> StudyFile:
        path = find_file(name, place, STUDIES, "study")
        if path.resolve() not in self._files:
            self._files[path.resolve()] = _read(path)
        return self._files[path.resolve()]

    def with_included(self, study: StudyFile, trail: tuple[StudyFile, ...] = ()) -> list[StudyFile]:
        """The studies that `study` includes, at any depth, then `study` itself."""
        trail, found = (*trail, study), []
        for name, place in study.entries("include"):
            other = self.study(str(name), place)
            if other in trail:
                circle = " → ".join(file.path.name for file in (*trail[trail.index(other) :], other))
                raise place.error(f"the studies include each other: {circle}. Remove one of these.")
            if other not in found:
                found += self.with_included(other, trail)
        return list(dict.fromkeys([*found, study]))

    def drafts(self, study: StudyFile) -> dict[str, Draft]:
        """The experiments of `study` and of those that it includes."""
        drafts: dict[str, Draft] = {}
        for file in self.with_included(study):
            for name in file.experiments:
                draft = self._draft(file, name, ())
                if name in drafts:
                    raise draft.place.error(f"{drafts[name].place.file} has an experiment of this name. Rename one.")
                drafts[str(name)] = draft
        if not drafts:
            raise Place(study.path).error("the study has no experiments. Name at least one under `experiments:`.")
        return drafts

    def _draft(self, study: StudyFile, name: str, trail: tuple[tuple[StudyFile, str], ...]) -> Draft:
        place = locate(study.experiments, [name], Place(study.path))
        if not name.strip():
            raise place.error("an experiment needs a name.")
        if name in ExperimentSettings.model_fields and not isinstance(study.experiments[name], dict | None):
            raise place.error("is a setting. Put a name for the experiment under `experiments:`, and this under it.")
        content = mapping(study.experiments[name], place, "model: mlp-small")
        if content.get("extends") is None:
            return read_draft(content, place)
        trail, extends = (*trail, (study, name)), locate(content, ["extends"], place)
        parent = self._parent(study, content["extends"], extends)
        if parent in trail:
            circle = " → ".join(name for _, name in (*trail[trail.index(parent) :], parent))
            raise extends.error(f"the experiments extend each other: {circle}. Remove one `extends`.")
        if len(trail) > limits.EXTENSIONS:
            raise extends.error(f"more experiments extend each other in a row than the limit of {limits.EXTENSIONS}.")
        return read_draft(content, place, self._draft(*parent, trail))

    def _parent(self, study: StudyFile, name: Any, place: Place) -> tuple[StudyFile, str]:
        if not isinstance(name, str):
            raise place.error(f"should name one experiment, not {shown(name)}.")
        if name in study.experiments:
            return study, name
        known = {own: file for file in self.with_included(study) for own in file.experiments}
        if name not in known and "." in name:
            other, _, name = name.rpartition(".")
            known = {own: file for file in self.with_included(self.study(other, place)) for own in file.experiments}
        if name not in known:
            raise place.error(
                f"there is no experiment '{name}'. {suggest(name, known)} Another study's is named study.experiment."
            )
        return known[name], name


def _read(path: Path) -> StudyFile:
    place = Place(path)
    content = mapping(read_yaml(path), place, "experiments: {...}")
    head = {key: value for key, value in content.items() if key not in ("experiments", "claims", "tables")}

    def by_name(key: str, example: str) -> dict[str, Any]:
        return mapping(content.get(key), locate(content, [key], place), f"{example}: {{...}}")

    settings = validate(StudySettings, head, place)
    return StudyFile(path, settings, content, by_name("experiments", "my-experiment"), by_name("tables", "my-table"))
