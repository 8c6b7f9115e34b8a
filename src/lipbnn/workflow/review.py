"""Which stored results are not what the plan asks for, going by what each says that it was made from."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from lipbnn import layout, migrations
from lipbnn.data.prepared import describe_dataset
from lipbnn.errors import LipbnnError
from lipbnn.files import FORMAT_VERSION, check_format, read_json
from lipbnn.origin import read_fingerprint
from lipbnn.results import seals
from lipbnn.results.provenance import Note, counted
from lipbnn.settings.run import RunSettings
from lipbnn.study.plan import Plan
from lipbnn.workflow import triggers
from lipbnn.workflow.corrections import corrections_for

_OTHER_IMAGES = "This release reads other images from the data files than earlier code did."


@dataclass
class Review:
    damaged: list[Path] = field(default_factory=list)
    data: list[Path] = field(default_factory=list)
    """Prepared files that no longer say rightly what is left out of a user's data."""
    runs: dict[str, str] = field(default_factory=dict)
    """Those that must be trained again, each with the reason."""
    evaluations: dict[Path, str] = field(default_factory=dict)
    """Those that must be made again, of runs that are kept. Each with its new fingerprint, if it has one."""
    kept: dict[str, dict[str, str]] = field(default_factory=dict)
    """The other stored runs, each with what it was made from."""
    earlier: list[str] = field(default_factory=list)
    """The kept runs that other code trained."""
    other_code: dict[str, str] = field(default_factory=dict)
    """That code, also of the runs that it has only begun."""
    doubts: Counter[str] = field(default_factory=Counter)
    """How many kept runs may have each corrected fault."""
    misread: int = 0
    """How many runs that are still to be trained are stored under another name, trained on misread data."""

    @property
    def reasons(self) -> Counter[str]:
        """How many runs are trained again for each reason."""
        return Counter(self.runs.values()) + Counter({_OTHER_IMAGES: self.misread})

    @property
    def notes(self) -> list[Note]:
        retrain = "To train them again, add --retrain to the command."
        texts = {
            f"Earlier code {fault}. The stored files do not show whether that happened here, so these runs were kept. "
            f"If it did, their numbers are wrong. {retrain}": count
            for fault, count in self.doubts.items()
        }
        if self.earlier:
            text = (
                "These runs were trained by earlier code: lipbnn's training code has been upgraded or edited since. "
                f"They were kept, so their numbers do not show that change. {retrain}"
            )
            texts = {text: len(self.earlier), **texts}
        return [Note(text=text, about=counted(count, "run")) for text, count in texts.items()]

    def remarks(self, as_stored: bool = False) -> Iterator[str]:
        yield from (f"{path} is cut off or damaged, and will be made again." for path in self.damaged)
        for reason, count in self.reasons.items() if not as_stored else ():
            yield f"{counted(count, 'run')} will be trained again. {reason}"
        yield from (f"Note on {note['about']}: {note['text']}" for note in self.notes)


def review(plan: Plan, results: Path, retrain: bool = False) -> Review:
    """Look at every stored file of the plan. With `retrain`, no run of earlier code is kept."""
    found, images = Review(), {}
    for source in triggers.data_sets(plan).values():
        file = layout.data_file(results, source)
        if (prepared := _header(file, found)) and source.path:
            images[source.digest] = prepared.get("sha256", "")
            if prepared.get("survey") != source.survey:
                found.data.append(file)
    weights = {
        name: _review_run(run, results, images.get(run.source.digest), retrain, found)
        for name, run in plan.runs.items()
    }
    for (name, evaluation), job in plan.evaluations.items():
        path = layout.evaluation_file(results, name, evaluation)
        if name in found.kept and (record := _json(path, found)) is not None:
            fingerprint = triggers.evaluation(plan.runs[name], job)
            if record.get("made_from") != read_fingerprint(fingerprint) | {"weights": weights[name]}:
                found.evaluations[path] = fingerprint
    return found


def outdated_stages(folder: Path, fingerprints: dict[str, str]) -> dict[str, str]:
    """Each with its new fingerprint, or with none if its files are missing or not as they were written."""
    outdated = {"collect": ""} if seals.is_outdated(folder) else {}
    for stage, planned in fingerprints.items():
        if seals.fault(folder, stage):
            outdated[stage] = ""
        elif seals.record(folder, stage)["fingerprint"] != planned:
            outdated.setdefault(stage, planned)
    return outdated


def trained_run(folder: Path, data: Path) -> RunSettings:
    """For an evaluation, whose data may have been prepared again since the review."""
    record = read_json(folder / layout.SETTINGS)
    run, content = RunSettings(**record["run"]), describe_dataset(data)["sha256"]
    if run.source.path and record.get("made_from", {}).get("data", content) != content:
        raise LipbnnError(f"{_OTHER_IMAGES} Give the command again, which will train this run again.")
    return run


def read_header(path: Path) -> dict[str, Any]:
    """It says how long the file must be, so this fails for one that is cut off."""
    with safe_open(path, framework="numpy") as file:
        return dict(json.loads((file.metadata() or {}).get("lipbnn", "{}")))


def _review_run(run: RunSettings, results: Path, images: str | None, retrain: bool, found: Review) -> str | None:
    """Enter the run in `found`, and return the checksum of its weights if it is kept.

    `images` is that of a user's prepared data. The run's name has the hash of the files, but a later release may read
    other images from them.
    """
    folder = layout.run_folder(results, run.name)
    header = _header(folder / layout.POSTERIOR, found)
    record, history = (_json(folder / file, found) for file in (layout.SETTINGS, layout.HISTORY))
    if header is None or record is None or history is None:
        found.misread += migrations.was_trained_on_misread_data(run, results)
        if (code := _begun_by(folder)) and code != triggers.training_code(run):
            found.other_code[run.name] = code
        return None
    data = {} if images is None else {"data": images}
    planned = read_fingerprint(triggers.training(run)) | data
    made_from = data | migrations.made_from(record, folder, planned.get("plugins"), triggers.named_plugins(run))
    doubts = [c.fault for c in corrections_for(run) if not _is_free_of(c.name, made_from)]
    has_other_code = made_from.get("code") != planned["code"]
    is_earlier = bool(doubts) or has_other_code
    if (reason := _reason_to_train(run, record, planned, made_from)) or (retrain and is_earlier):
        found.runs[run.name] = reason or "Earlier code trained them."
        return None
    found.kept[run.name] = made_from
    found.doubts.update(doubts)
    if is_earlier:
        found.earlier.append(run.name)
    if has_other_code:
        found.other_code[run.name] = made_from.get("code", "unknown")
    return str(header.get("sha256", ""))


def _reason_to_train(
    run: RunSettings, record: dict[str, Any], planned: dict[str, str], made_from: dict[str, str]
) -> str | None:
    if made_from.get("plugins") != planned.get("plugins"):
        return "The code of a plug-in has changed, or the weights that it loads."
    if "data" in planned and made_from["data"] != planned["data"]:
        return _OTHER_IMAGES
    with suppress(ValidationError, KeyError):  # The job that needs these settings says what is wrong with them.
        if RunSettings(**record["run"]).model_copy(update={"source": run.source}).model_dump() != run.model_dump():
            return "The default of a setting has changed."
    for correction in corrections_for(run):
        if correction.certain and not _is_free_of(correction.name, made_from):
            return f"Earlier code {correction.fault}, which this release corrects."
    return None


def _is_free_of(correction: str, made_from: dict[str, str]) -> bool:
    return correction in made_from.get("corrections", "").split(",")


def _begun_by(folder: Path) -> str | None:
    with suppress(OSError, SafetensorError, ValueError, KeyError):
        return read_fingerprint(read_header(folder / layout.CHECKPOINT)["owner"]["code"])["code"]
    return None


def _header(path: Path, found: Review) -> dict[str, Any] | None:
    try:
        return read_header(path) if path.is_file() else None
    except (SafetensorError, ValueError):
        found.damaged.append(path)
        return None


def _json(path: Path, found: Review) -> dict[str, Any] | None:
    """A file that cannot be opened, or that a later release wrote, is an error: it may well be whole."""
    if not path.is_file():
        return None
    with suppress(ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            check_format(path, content.get("format", FORMAT_VERSION))
            return content
    found.damaged.append(path)
    return None
