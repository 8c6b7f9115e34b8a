"""What each job's result depends on, besides its input files. Snakemake reruns a job whose text here has changed."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lipbnn.settings.attack import AttackSettings
from lipbnn.settings.base import digest
from lipbnn.settings.component import plugin_parts
from lipbnn.settings.data import Reading
from lipbnn.settings.evaluation import AttackEvaluation, CertificateEvaluation, Evaluation, TimingEvaluation
from lipbnn.settings.run import RunSettings
from lipbnn.shipped import ROOT, reference_metrics
from lipbnn.study.plan import Plan
from lipbnn.workflow.fingerprints import code_fingerprint, content_hash, plugin_files

KINDS = ("attack", "lipschitz", "certificate", "timing")

# These decide no number. The settings count by their values, so that editing a message there retrains nothing.
_PLUMBING = ("settings", "errors", "files", "layout", "machine", "shipped")


def training(run: RunSettings) -> str:
    unused = () if run.training.adversarial_epsilon else ("attacks",)
    # The data counts by its content, which is in the run's name, and not by where it lies.
    settings = run.model_dump(mode="json", exclude={"source": True, "data": set(Reading.model_fields)})
    if run.training.adversarial_epsilon:
        settings["attack"] = _preset("fgsm")
    return _describe(
        code=_code(["inference.job"], unused),
        settings=digest(settings),
        plugins=_plugins([run.model.name, run.prior.name, run.penalty.name]),
    )


def evaluation(run: RunSettings, job: Evaluation) -> str:
    unused = [f"evaluation.{kind}" for kind in KINDS if kind != job.kind]
    names, settings = [], job.model_dump(mode="json")
    if isinstance(job, AttackEvaluation):
        names = [attack.method for attack in job.attacks]
        if not any(attack.masking for attack in job.attacks):
            unused += ["attacks.masking"] if "adaptive" in names else ["attacks.masking", "attacks.adaptive"]
    elif isinstance(job, TimingEvaluation):
        names = [penalty.name for penalty in job.timing.penalties]
    elif isinstance(job, CertificateEvaluation):
        settings["attack"] = _preset("adaptive")
    return _describe(
        code=_code(["evaluation.job", f"evaluation.{job.kind}"], unused),
        settings=digest(settings),
        plugins=_plugins([run.model.name, run.prior.name, *names]),
    )


def collection(plan: Plan) -> str:
    experiments = [
        [name, experiment.axes, experiment.settings, [cell.coordinates for cell in experiment.cells]]
        for name, experiment in plan.experiments.items()
    ]
    claims = [claim.model_dump(mode="json") for claim in plan.claims]
    return _describe(
        code=_code(["results.collect"], ["study"]),
        study=digest([plan.title, plan.description, experiments, claims, [str(path) for path in plan.chapters]]),
        reference=content_hash(reference_metrics(plan.name, plan.experiments)),
    )


def tables(plan: Plan) -> str:
    return _describe(code=_code(["report.tables"]), published=_published(plan))


def figures() -> str:
    return _describe(code=_code(["report.figures"]))


def report(plan: Plan) -> str:
    notebooks = [*sorted((ROOT / "notebooks").glob("[!.]*.*")), *plan.chapters]
    return _describe(code=_code(["report"]), notebooks=_contents(notebooks))


def _preset(method: str) -> dict[str, Any]:
    """Of an attack that a job runs by itself, and that is thus not among its settings."""
    return AttackSettings(method=(method,)).resolve()[0].model_dump(mode="json")


def _code(roots: Iterable[str], unused: Iterable[str] = ()) -> str:
    return code_fingerprint(tuple(roots), (*_PLUMBING, *unused))


def _plugins(names: Iterable[str]) -> str:
    plugins = (Path(parts[0]) for name in names if (parts := plugin_parts(name)))
    return _contents(file for plugin in plugins for file in plugin_files(plugin))


def _published(plan: Plan) -> str:
    named = (experiment.settings["report"].get("published") for experiment in plan.experiments.values())
    own = [Path(name) for name in named if isinstance(name, str) and Path(name).is_file()]
    return _contents([*sorted((ROOT / "studies" / "published").glob("*.csv")), *own])


def _contents(files: Iterable[Path]) -> str:
    hashes = [content_hash(file) for file in files]
    return digest(hashes) if hashes else ""


def _describe(**parts: str) -> str:
    """Snakemake prints the old and the new text, which shows the user which part changed."""
    return " ".join(f"{name}={value}" for name, value in parts.items() if value)
