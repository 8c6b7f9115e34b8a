"""Where the numbers come from: the settings with their origins, and the machines."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lipbnn.report import labels
from lipbnn.report.measurements import OF_TRAINING, Measurement
from lipbnn.report.selection import Selection, grouped
from lipbnn.report.tables.table import Column, Table, listing
from lipbnn.settings.data import Reading
from lipbnn.settings.run import short_name
from lipbnn.settings.study import SWITCHES
from lipbnn.study.grid.filters import is_radius
from lipbnn.study.reading.origins import origin

_PER_RUN = ("model", "prior", "prior_variance", "penalty", "sebr_lambda", "inference", "training")
_PER_EXPERIMENT = ("data", "prediction", *SWITCHES)
_OF_JOBS = ("cpu", "device", "products", "threads", "python", "torch", "runs", "evaluations")
_JOBS = {"cpu": "Processor", "torch": "torch"}
_IN = Column("Experiments", kind="prose")
_ORIGINS = (
    "Origins: stated in the paper; read from the authors' code; assumed, which is our own choice; or reduced from "
    "the paper's scale."
)


def settings_table(section: Selection) -> Table:
    uses = [
        (key, value, origin(cells.experiment.settings["origins"], key), cells.experiment.name)
        for cells in section.cells.by("experiment")
        for key, value in _settings(cells).items()
    ]
    head = [Column("Setting", kind="word"), Column("Value", kind="prose"), Column("Origin", kind="word")]
    rows = [row for alike in grouped(uses, lambda use: use[0]).values() for row in _rows(head, alike, section)]
    caption = f"As the runs used them, with defaults filled in. {_ORIGINS * any(use[2] for use in uses)}".strip()
    made = listing("settings", labels.titled(section.experiment.section, "settings"), caption, rows)
    return replace(made, experiments=tuple(experiment.name for experiment in section.experiments))


def jobs_table(provenance: dict[str, Any]) -> Table:
    """Runs outlive commits and may come from other machines, so each job records its own."""
    rows = [
        {Column("Commit", kind="word"): (job.get("commit") or "unknown")[:10]}
        | {Column(_JOBS.get(key, key.title()), kind="word"): str(job.get(key, "")) for key in _OF_JOBS}
        | {Column("Time"): labels.duration(job["seconds"])}
        for job in provenance["environments"]
    ]
    return listing("jobs", "Where the jobs ran", "", rows)


def label_tables(study: Selection) -> Iterator[Table]:
    """What the labels of a study's own axes stand for: the settings in which they differ."""
    uses = []
    for cells in study.cells.by("experiment"):
        for axis, groups in cells.experiment.settings["labelled"].items():
            runs = {one[axis]: _of_run(one) for one in reversed(cells)}
            flat = {label: dict(_flatten(group)) for label, group in groups.items()}
            differing = [
                key for one in flat.values() for key in one if any(o.get(key) != one[key] for o in flat.values())
            ]
            for label, own in flat.items():
                # A penalty whose weight is 0, or a number of epochs that a sampler does not read, describes nothing.
                used = [
                    k for k in own if k in differing and (k.split(".")[0] not in _PER_RUN or k in runs.get(label, own))
                ]
                text = ", ".join(f"{key.removesuffix('.name')}: {short_name(own[key])}" for key in used)
                uses.append((axis, labels.value_label(axis, label), text or "defaults", cells.experiment.name))
    head = [Column("Axis", kind="word"), Column("Label", kind="word"), Column("Sets", kind="prose")]
    if rows := _rows(head, uses, study):
        yield listing("labels", "What the labels stand for", "The settings in which an axis's labels differ.", rows, 2)


def _rows(head: list[Column], uses: list[tuple[str, str, str, str]], of: Selection) -> list[dict[Column, str]]:
    """Each use ends in its experiment. Those that are otherwise alike share a row."""
    rows = []
    for use, alike in grouped(uses, lambda use: use[:3]).items():
        users = "all" * (len(alike) > 1) if len(alike) == len(of.experiments) else ", ".join(one[3] for one in alike)
        rows.append(dict(zip([*head, _IN], [*use, users], strict=True)))
    return rows


def _settings(cells: Selection) -> dict[str, str]:
    """Each dotted setting that is in use, with all the values that it takes."""
    settings, grid = cells.experiment.settings, cells.experiment.settings["grid"]
    found = {axis: _spell(grid[axis]) for axis in ("dataset", "seed")}

    # The runs know what a labelled axis sets, which the experiment's own settings do not show.
    runs = [(one.keys, _of_run(one)) for one in cells]
    for key in dict.fromkeys(key for _, run in runs for key in run):
        found[key] = _by_axis(cells.axes, [(at, run[key]) for at, run in runs if key in run])

    labelled = settings["labelled"]
    unread = dict(_flatten({"data": Reading().model_dump(mode="json")}))
    found |= {key: value for key, value in _shared(settings).items() if unread.get(key) != value}
    for groups in labelled.values():
        resolved = {label: _shared(group) for label, group in groups.items()}
        for key in dict.fromkeys(key for group in resolved.values() for key in group):
            pairs = [(label, group.get(key, "none")) for label, group in resolved.items()]
            if len({value for _, value in pairs}) > 1:
                found[key] = _by_label(pairs, labelled=True)

    methods = [attack["method"] for attack in settings["attacks"]]
    names = [f"{m} no. {methods[:i].count(m) + 1}" if methods.count(m) > 1 else m for i, m in enumerate(methods)]
    attacks = [
        (name, dict(_flatten({"attacks": attack}))) for name, attack in zip(names, settings["attacks"], strict=True)
    ]
    for key in dict.fromkeys(key for _, attack in attacks for key in attack):
        pairs = [(method, attack.get(key, "default")) for method, attack in attacks]
        found[key] = _by_label(pairs, labelled=key != "attacks.method")

    for axis, values in grid.items():
        keys = [key for key in found if f".{key}".endswith(f".{axis}") or key == f"{axis}.name"]
        if axis in labelled:  # Its labels are the values of no setting, whatever it is called.
            found[f"grid.{axis}" if axis in found else axis] = _spell(values)
        elif axis not in labels.AXES and len(keys) < 2:
            found[keys[0] if keys else axis] = _spell(values, is_radius(axis))
    return found


def _of_run(one: Measurement) -> dict[str, str]:
    """The settings that it used."""
    run, inference = one.run, labels.inference(one.run)
    unused = OF_TRAINING if one.imported else () if run["sebr_lambda"] else ("penalty",)
    used = {name: run[name] for name in _PER_RUN if name in run and name not in unused}
    used["inference"] = {"name": inference.name, "options": inference.arguments}
    used["training"] = {key: value for key, value in run["training"].items() if key in inference.method.training}
    return dict(_flatten(used))


def _shared(settings: dict[str, Any]) -> dict[str, str]:
    return dict(_flatten({name: settings[name] for name in _PER_EXPERIMENT if settings.get(name)}))


def _by_axis(axes: list[str], pairs: list[tuple[dict[str, Any], str]]) -> str:
    """A setting's values, each after the labels of the axis that sets it, unless it is an axis itself."""
    for axis in axes:
        named = list(dict.fromkeys((_spell(at[axis]), value) for at, value in pairs))
        if len(named) == len(dict(named)):
            return _by_label(named, labelled=any(label != value for label, value in named))
    return _by_label([("", value) for _, value in pairs], labelled=False)


def _by_label(pairs: list[tuple[str, str]], labelled: bool) -> str:
    values = grouped(dict.fromkeys(pairs), lambda pair: pair[1])
    if len(values) == 1 or not labelled:
        return ", ".join(values)
    return "; ".join(f"{', '.join(label for label, _ in alike)}: {value}" for value, alike in values.items())


def _flatten(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        elif value is not None and value != []:
            yield f"{prefix}{name}", _spell(value, is_radius(name))


def _spell(value: Any, radius: bool = False) -> str:
    if isinstance(value, list):
        return ", ".join(_spell(item, radius) for item in value)
    if isinstance(value, dict):
        return " ".join(text if key == "name" else f"{key}={text}" for key, text in _flatten(value))
    return str(value).lower() if isinstance(value, bool) else labels.value_label("epsilon" * radius, value)
