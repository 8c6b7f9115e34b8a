"""What each job's result depends on, besides its input files. A result is stored with this fingerprint."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lipbnn import layout
from lipbnn.errors import LipbnnError
from lipbnn.origin import read_fingerprint, spell_fingerprint
from lipbnn.settings.attack import AttackSettings
from lipbnn.settings.base import Settings, digest
from lipbnn.settings.component import plugin_parts
from lipbnn.settings.data import Source
from lipbnn.settings.evaluation import KINDS, Evaluation
from lipbnn.settings.run import RunSettings
from lipbnn.shipped import ROOT, reference_metrics
from lipbnn.study.plan import Plan
from lipbnn.workflow.corrections import corrections_for
from lipbnn.workflow.fingerprints import (
    code_files,
    code_fingerprint,
    content_hash,
    file_fingerprint,
    plugin_files,
    source_of,
)
from lipbnn.workflow.plugin_data import loaded_files

# These decide no number. The settings count by their values, so that editing a message there changes no fingerprint.
_PLUMBING = ("settings", "errors", "files", "layout", "machine", "migrations", "origin", "shipped")


def training(run: RunSettings) -> str:
    """A run's settings and data are in its name."""
    return spell_fingerprint(
        code=training_code(run),
        plugins=_plugin_code(training_plugins(run)),
        corrections=",".join(correction.name for correction in corrections_for(run)),
    )


def training_code(run: RunSettings) -> str:
    code = _code(*_training_modules(run))
    return digest([code, _preset("fgsm")]) if run.training.adversarial_epsilon else code


def training_files(run: RunSettings) -> set[Path]:
    roots, unused = _training_modules(run)
    return code_files(roots, (*_PLUMBING, *unused))


def training_rule(conda: bool) -> str:
    return _contents([ROOT / "rules" / "train.smk", *[ROOT / "envs" / "lipbnn.yaml"] * conda])


def evaluation(run: RunSettings, job: Evaluation) -> str:
    unused = [f"evaluation.{kind}" for kind in KINDS if kind != job.kind]
    return spell_fingerprint(
        code=_code(["evaluation.job", f"evaluation.{job.kind}"], [*unused, *job.unused_modules()]),
        settings=digest(job.decisive_settings()),
        plugins=_plugin_code(evaluation_plugins(run, job)),
    )


def fitness(run: RunSettings) -> str:
    return spell_fingerprint(code=_code(["evaluation.fitness"]), plugins=_plugin_code(training_plugins(run)))


def stages(plan: Plan) -> dict[str, str]:
    """Of the jobs that write the study's folder."""
    return {
        "collect": collection(plan),
        "tables": spell_fingerprint(code=_code(["report.tables"]), published=_contents(_published(plan))),
        "figures": spell_fingerprint(code=_code(["report.figures"])),
        "report": spell_fingerprint(code=_code(["report"]), notebooks=_contents(notebooks(plan))),
    }


def collection(plan: Plan) -> str:
    experiments = [
        [name, experiment.axes, experiment.settings, [cell.coordinates for cell in experiment.cells]]
        for name, experiment in plan.experiments.items()
    ]
    claims = [claim.model_dump(mode="json") for claim in plan.claims]
    shown = [plan.title, plan.description, plan.presentation, [str(path) for path in plan.chapters]]
    jobs = [list(plan.evaluations), [training(run) for run in plan.runs.values()]]
    return spell_fingerprint(
        code=_code(["results.collect", "workflow.review"], ["study", "data"]),
        study=digest([shown, experiments, claims, jobs]),
        reference=content_hash(reference_metrics(plan.name, plan.experiments)),
    )


def data_sets(plan: Plan) -> dict[str, Source]:
    """By the name of the prepared file. `plan.sources` has only one of two data sets with the same content."""
    others = [source for job in plan.evaluations.values() for source in job.other_data]
    return {layout.data_name(source): source for source in [*others, *(run.source for run in plan.runs.values())]}


def notebooks(plan: Plan) -> list[Path]:
    return [*sorted((ROOT / "notebooks").glob("[!.]*.*")), *plan.chapters]


def named_plugins(run: RunSettings) -> list[Path]:
    return _plugins(part.name for part in (run.model, run.prior, run.penalty, run.inference))


def training_plugins(run: RunSettings) -> list[Path]:
    """The plug-ins' own files, and the weights that they load."""
    return _with_weights(named_plugins(run), run)


def evaluation_plugins(run: RunSettings, job: Evaluation) -> list[Path]:
    return _with_weights(_plugins([run.model.name, run.prior.name, *job.components()]), run.model, run.prior, job)


def planned_sources(plugins: list[Path], fingerprint: str) -> dict[Path, bytes]:
    """For a job: the text of the plug-ins and their modules, if it is still the one under which the job was planned."""
    if fingerprint and _plugin_code(plugins) != read_fingerprint(fingerprint).get("plugins", ""):
        raise LipbnnError(
            f"{' or '.join(dict.fromkeys(map(str, plugins)))}, or a module imported there, was changed after the "
            "command started. Give the command again."
        )
    return {file.resolve(): source_of(file) for file in _modules(plugins)}


def _training_modules(run: RunSettings) -> tuple[list[str], list[str]]:
    """Those that it starts from, and those that they import but it does not run."""
    method = [] if plugin_parts(run.inference.name) else [f"inference.{run.inference.name}"]
    unused = [] if run.training.adversarial_epsilon else ["attacks"]
    unused += [] if run.training.defence == "interval" else ["bounds", "inference.vi.interval"]
    return ["inference.job", *method], unused


def _published(plan: Plan) -> list[Path]:
    named = (experiment.settings["report"].get("published") for experiment in plan.experiments.values())
    own = [Path(name) for name in named if isinstance(name, str) and Path(name).is_file()]
    return [*sorted((ROOT / "studies" / "published").glob("*.csv")), *own]


def _preset(method: str) -> dict[str, Any]:
    """Of an attack that a job runs by itself, and that is thus not among its settings."""
    return AttackSettings(method=(method,)).resolve()[0].model_dump(mode="json")


def _code(roots: Iterable[str], unused: Iterable[str] = ()) -> str:
    return code_fingerprint(tuple(roots), (*_PLUMBING, *unused))


def _plugins(names: Iterable[str]) -> list[Path]:
    return [Path(parts[0]) for name in names if (parts := plugin_parts(name))]


def _with_weights(plugins: list[Path], *settings: Settings) -> list[Path]:
    return plugins and plugins + loaded_files(plugins, [part.model_dump() for part in settings])


def _modules(plugins: Iterable[Path]) -> list[Path]:
    return [file for plugin in plugins if plugin.suffix == ".py" for file in plugin_files(plugin)]


def _plugin_code(plugins: list[Path]) -> str:
    weights = [file for file in plugins if file.suffix != ".py"]
    hashes = [file_fingerprint(file) for file in [*_modules(plugins), *weights]]
    return digest(hashes) if hashes else ""


def _contents(files: Iterable[Path]) -> str:
    hashes = [content_hash(file) for file in files]
    return digest(hashes) if hashes else ""
