"""Studies that are planned and collected for real, from invented evaluations whose values the tests can work out."""

import csv
import subprocess
from functools import cached_property

import numpy as np
import pytest
import yaml
from matplotlib.figure import Figure

from lipbnn import layout
from lipbnn.data.prepared import Dataset, write_dataset
from lipbnn.files import read_json, write_json
from lipbnn.outcomes import pack
from lipbnn.report.selection import read_selection
from lipbnn.report.tables.formats import to_frame
from lipbnn.report.tables.writing import make_tables, write_tables
from lipbnn.results.collect import collect
from lipbnn.results.reading import read_within
from lipbnn.study.planning import make_plan

JOB = {
    "environment": {"commit": "c0ffee", "python": "3", "torch": "2", "device": "cpu", "cpu": "Abacus", "threads": 1},
    "seconds": 6,
}
HARM = {"fgsm": 1, "pgd_released": 2, "pgd_sign": 3, "pgd_gradient": 1, "pgd_mean": 2, "adaptive": 4}
CHECKS = ("one_step", "more_steps", "gradient_free", "zero_gradients", "huge_epsilon")
SCORES = ("brier", "ece", "total_uncertainty", "aleatoric_uncertainty", "epistemic_uncertainty")


def clean(run):
    """Over the seeds 1, 2 and 6 the mean is 93%, the standard deviation √7 and the maximum deviation 3 points."""
    return 0.9 + run.seed / 100 - run.sebr_lambda


def attack_rows(run, job):
    tags = {**job.prediction.model_dump(), "images": job.test_size}
    for metric in ("train_accuracy", "clean_accuracy", "nll", *SCORES, "negative_elbo", "margin", "logit_margin"):
        yield {"metric": metric, "value": clean(run), **tags}
    if run.seed != 6:
        yield {"metric": "misclassified_uncertainty", "value": run.seed, **tags}
    strongest = {}
    for attack in sorted(job.attacks, key=lambda attack: HARM[attack.method]):
        for epsilon in attack.epsilon:
            tags |= attack.model_dump(include={"clip", "gradient", "steps"}) | attack.prediction.model_dump()
            tags |= {"attack": attack.method, "epsilon": epsilon}
            value = 0.5 + run.seed / 100 + 5 * run.sebr_lambda - HARM[attack.method] * epsilon / 2
            names = ["net_adversarial_accuracy", *(f"adversarial_{name}" for name in ("accuracy", "loss", *SCORES))]
            rows = [{"metric": name, "value": value, **tags} for name in names]
            rows[1]["outcomes"] = pack(value + np.linspace(-1, 1, 50) * (epsilon + run.sebr_lambda))
            strongest[epsilon, attack.clip, attack.prediction] = rows
            yield from rows
            for check in CHECKS * attack.masking:
                flagged = check == "more_steps" and run.seed < 6
                yield {"metric": "masking_flagged", "value": float(flagged), "variant": check, **tags}
    yield from (row | {"attack": "strongest", "variant": row["attack"]} for rows in strongest.values() for row in rows)


def lipschitz_rows(run, job):
    names = [f"{source}_lipschitz_{norm}" for source in ("prior", "posterior") for norm in ("l2", "linf")]
    names += ["jacobian_norm"]
    names += [f"{source}{bound}_bound" for source in ("", "prior_") for bound in ("product", "frobenius")]
    for name in names:
        yield {"metric": name, "value": run.prior_variance * (7 + run.seed), "samples": job.lipschitz.samples}
    for samples in job.lipschitz.prior_samples:
        yield {"metric": "prior_lipschitz_l2_by_samples", "value": 100 / samples, "samples": samples}
    if job.lipschitz.bracket:
        for name, value in {"pairs": 1, "lower": 4, "upper": 10, "product": 30, "width": 2.5}.items():
            yield {"metric": f"bracket_{name}", "value": value, "samples": job.lipschitz.bracket_samples}


def certificate_rows(run, job):
    tags = {"average": "logits", "samples": job.certificate.samples, "images": job.certificate.images}
    for name in ("certificate_clean_accuracy", "certificate_logit_margin", "radius_lower", "radius_upper"):
        yield {"metric": name, "value": 0.5, **tags}
    for epsilon in job.certificate.epsilon:
        for name, slope in {"certified_accuracy": 8, "attacked_accuracy": 4}.items():
            yield {"metric": name, "value": 0.9 - slope * epsilon, "epsilon": epsilon, "clip": True, **tags}


def timing_rows(run, job):
    for variant, seconds in {"none": 1, "direct": 8, "sebr_literal": 2, "sebr": 1.25}.items():
        for name, steps in {"seconds_per_step": 1, "seconds_per_epoch": 50}.items():
            yield {"metric": name, "value": seconds * steps, "variant": variant, "steps": job.timing.steps}


ROWS = {"attack": attack_rows, "lipschitz": lipschitz_rows, "certificate": certificate_rows, "timing": timing_rows}


class Study:
    def __init__(self, root, experiments, **top):
        common = {"dataset": "mnist", "seed": [1, 2, 6], "data": {"train_size": 5000, "test_size": 1000}}
        experiments = {
            name: {key: value for key, value in common.items() if key not in own.get("grid", {})} | own
            for name, own in experiments.items()
        }
        (root / "mine.yaml").write_text(yaml.safe_dump({**top, "experiments": experiments}, sort_keys=False))
        plan = make_plan(str(root / "mine.yaml"))
        images, labels = np.zeros((2, 1, 2, 2), np.uint8), np.arange(2)
        for source in plan.sources.values():
            write_dataset(layout.data_file(root, source), Dataset(images, labels, images, labels, ("a", "b")), source)
        self.plan = plan
        for name, run in plan.runs.items():
            epochs = [{"epoch": i, "norm_1": norm, "bound_1": 2 * norm} for i, norm in enumerate([6.0, 9.0, 3.0])]
            write_json(layout.run_folder(root, name) / layout.SETTINGS, JOB)
            write_json(layout.run_folder(root, name) / layout.HISTORY, {"epochs": epochs * run.training.track_norms})
        for (name, evaluation), job in plan.evaluations.items():
            content = {"kind": job.kind, "metrics": list(ROWS[job.kind](plan.runs[name], job))}
            write_json(
                layout.evaluation_file(root, name, evaluation), JOB | content | {"per_image": [], "examples": []}
            )
        collect(plan, root, {})
        self.folder = root / "mine"
        self.write()

    def write(self):
        write_tables(self.folder)
        self.items = {item["name"]: item for item in read_json(self.folder / "tables" / "index.json")["items"]}

    @cached_property
    def tables(self):
        """Also those that only the report has."""
        return make_tables(read_selection(read_within(self.folder)))

    def names(self, kind):
        return [name for name, item in self.items.items() if item["kind"] == kind]

    def text(self, name, suffix):
        return (self.folder / "tables" / f"{name}.{suffix}").read_text(encoding="utf-8")

    def rows(self, name):
        if name not in self.items:
            return to_frame(self.tables[name]).to_dict("records")
        return list(csv.DictReader(self.text(name, "csv").splitlines()))

    def row(self, name, *labels):
        (found,) = [row for row in self.rows(name) if tuple(row.values())[: len(labels)] == labels]
        return found


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    def make(experiments, **top):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("os.fsync", lambda _: None)  # Waiting for the disk would take most of these tests' time.
            return Study(tmp_path_factory.mktemp("study"), experiments, **top)

    return make


@pytest.fixture(scope="session")
def everything(study):
    """Has a table of every kind but `reference`."""
    released = {
        "model": "mlp-1200",
        "sebr_lambda": [0, 0.02],
        "lipschitz": False,
        "prediction": {"samples": 5, "average": "logits"},
        "attacks": [{"method": ["fgsm", "pgd_released"], "epsilon": [0.04, 0.16]}],
        "report": {"layout": "attacks", "section": "Table 2", "spread": "max_deviation", "published": "sebr"},
    }
    bare = {"model": "mlp-1200", "seed": 1, "lipschitz": False, "attacks": []}
    test = {"experiment": "mlp", "metric": "adversarial_accuracy", "where": {"attack": "fgsm"}, "each": "epsilon"}
    test |= {"treatment": {"sebr_lambda": 0.02}, "control": {"sebr_lambda": 0}}
    tests = [test | {"above": 0.05}, test | {"protocol": "audit", "above": 0.2, "note": "A large gain"}]
    return study(
        {
            "priors": {
                "title": "Prior variance",
                "grid": {"dataset": ["mnist", "fashion-mnist"], "prior_variance": [0.01, 0.1, 1, 10]},
                "report": {"published": "blaas"},
                "attacks": [{"method": ["pgd_sign", "pgd_gradient", "pgd_mean"]}],
                "origins": {"training": "assumed", "training.epochs": "stated"},
            },
            "mlp": released,
            "cnn": released | {"model": "lenet", "sebr_lambda": [0.01, 0]},
            "timing": bare
            | {"timing": {"steps": 7}, "training": {"epochs": 0}, "report": {"published": "sebr-timing"}},
            "norms": bare | {"training": {"track_norms": True}, "report": {"published": "sebr-norms"}},
            "audit": {
                "grid": {"recipe": {"short": {"training": {"epochs": 3}}, "long": {"training": {"epochs": 30}}}},
                "attacks": [{"method": "adaptive", "masking": True}, {"method": "adaptive", "clip": False}],
                "lipschitz": {"bracket": True, "prior_samples": [10, 1000]},
                "certificate": {"samples": 7},
            },
        },
        title="All <of> it",
        claims=[{"id": "gain", "words": "SEBR helps.", "source": "Zhang et al.", "tests": tests}],
    )


@pytest.fixture
def pdflatex(tmp_path):
    """Compiles tables into `tables.pdf` under `tmp_path`, and returns the log."""

    def compile_tables(tables, packages="booktabs,graphicx", layout="onecolumn"):
        body = "\\clearpage\n".join(tables)
        preamble = f"\\documentclass[{layout}]{{article}}\\usepackage{{{packages}}}"
        source = f"{preamble}\\begin{{document}}\n{body}\\end{{document}}"
        (tmp_path / "tables.tex").write_text(source, encoding="utf-8")
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "tables.tex"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
        return done.stdout

    return compile_tables


@pytest.fixture
def no_pixels(monkeypatch):
    """Rendering is tested elsewhere, and takes long."""
    monkeypatch.setattr("os.fsync", lambda _: None)
    monkeypatch.setattr("lipbnn.report.publish._small_png", lambda _: b"")
    monkeypatch.setattr("lipbnn.report.figures.plot.plot", lambda *_, **__: Figure())
