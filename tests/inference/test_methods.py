"""What holds for every method, a user's included: planning, resuming, storing, and the evaluations."""

from math import isfinite
from pathlib import Path

import pytest
import torch

from lipbnn.data.prepared import Dataset, write_dataset
from lipbnn.errors import LipbnnError
from lipbnn.evaluation.job import evaluate_run
from lipbnn.files import read_json
from lipbnn.inference.job import fit, train_run
from lipbnn.inference.progress import Progress
from lipbnn.layout import HISTORY, POSTERIOR, SETTINGS
from lipbnn.model.stored import load, save
from lipbnn.settings.attack import AttackSettings
from lipbnn.settings.evaluation import AttackEvaluation, CertificateEvaluation, LipschitzEvaluation
from lipbnn.settings.inference import METHODS
from lipbnn.settings.run import RunSettings
from lipbnn.study.planning import make_plan
from lipbnn.study.trial import as_trial
from lipbnn.workflow.costs import training_cost
from lipbnn.workflow.fingerprints import code_files

OWN = """
import torch
from torch import nn

def langevin(problem, steps=5, rate=1e-3):
    state = problem.progress.resume()
    weights = state["weights"].to(problem.device) if state else torch.stack([problem.start(0), problem.start(1)])
    for step in range(problem.progress.finished + 1, steps + 1):
        weights.requires_grad_()
        (gradient,) = torch.autograd.grad(problem.log_posterior(weights).sum(), weights)
        noise = torch.randn(weights.shape, generator=problem.generator("noise", step), device=problem.device)
        weights = weights.detach() + rate * gradient + (2 * rate) ** 0.5 * noise
        problem.progress.record({"epoch": step}, {"weights": weights})
    problem.diagnostics["acceptance"] = 1
    return weights[:, None]

def returns(problem, what):
    size = problem.network.size
    return {"none": None, "short": torch.ones(2, 5), "nan": torch.ones(size) / 0, "chain": torch.ones(4, size)}[what]

def normed(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 6), nn.BatchNorm1d(6), nn.Dropout(0.3), nn.Linear(6, classes))

class KlOnly:
    def kl(self, mean, std, generator):
        return mean.sum()
"""
SMALL = {name: {"name": name, "options": dict(METHODS[name].trial)} for name in METHODS.keys() - {"vi", "trained"}}
SMALL["own"] = {"name": "own.py:langevin"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text(OWN)


@pytest.fixture
def train(blobs):
    images, labels = (part.numpy() for part in blobs(32))

    def train(name, folder, model):
        run = RunSettings(
            source={"name": "blobs", "digest": "0"}, model=model, inference=SMALL[name], training={"epochs": 3}
        )
        write_dataset(Path("data"), Dataset(images, labels, images[:6], labels[:6], ("a", "b", "c")), run.source)
        train_run(run, Path("data"), Path(folder), "cpu", checkpoint_seconds=0)
        stored = [Path(folder, name).read_bytes() for name in (POSTERIOR, HISTORY)]
        return *stored, read_json(Path(folder, SETTINGS))["diagnostics"]

    return train


@pytest.mark.parametrize("name", sorted(SMALL))
def test_a_run_that_is_killed_after_every_epoch_has_the_bytes_of_an_undisturbed_one(train, monkeypatch, name):
    whole, record = train(name, "whole", "own.py:normed"), Progress.record

    def killed(*arguments):
        record(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "record", killed)
    for _ in read_json(Path("whole", HISTORY))["epochs"]:
        with pytest.raises(KeyboardInterrupt):
            train(name, "cut", "own.py:normed")
    assert train(name, "cut", "own.py:normed") == whole


def test_chains_start_again_from_a_checkpoint_without_their_memory(train, monkeypatch):
    whole, record = train("hmc", "whole", "own.py:normed"), Progress.record

    def killed(progress, row, state):
        record(progress, row, {name: tensor for name, tensor in state.items() if not name.startswith("memory.")})
        if "kept" in state:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Progress, "record", killed)
        train("hmc", "cut", "own.py:normed")
    assert train("hmc", "cut", "own.py:normed") == whole


@pytest.mark.parametrize("name", sorted(SMALL))
def test_every_method_gets_every_evaluation_that_is_valid_for_it(train, name):
    train(name, "run", {"widths": [5]})
    attacks = AttackSettings(method=["pgd_sign", "pgd_mean"], knows=["samples", "posterior"], steps=1).resolve()
    rows = []
    for evaluation in (
        AttackEvaluation(attacks=attacks),
        LipschitzEvaluation(lipschitz={"samples": 4, "norm_samples": 2}),
        CertificateEvaluation(certificate={"epsilon": 1e-5, "samples": 2, "radius": False}),
    ):
        evaluate_run(evaluation, Path("run"), Path("data"), Path("out.json"), "cpu")
        rows += read_json(Path("out.json"))["metrics"]
    metrics, has_mean = {row["metric"] for row in rows}, name in ("map", "dropout", "laplace")
    assert all(isfinite(row["value"]) for row in rows)
    assert metrics >= {"nll", "posterior_lipschitz_l2", "product_bound", "certified_accuracy"}
    assert ("frobenius_bound" in metrics) == any(row.get("attack") == "pgd_mean" for row in rows) == has_mean
    assert {row["knows"] for row in rows if row.get("attack") == "pgd_sign"} == {"samples", "posterior"}
    assert "negative_elbo" not in metrics


@pytest.mark.parametrize("name", sorted(SMALL))
def test_a_stored_posterior_gives_the_same_draws(new_problem, name):
    problem = new_problem(SMALL[name])
    save(Path("run"), fitted := fit(problem), problem.run.model, "abc")
    stored = load("run")
    first, second = (p.draw(3, torch.Generator().manual_seed(0)).weights for p in (fitted, stored.posterior))
    torch.testing.assert_close(first, second)
    assert getattr(stored.posterior, "chains", None) == {"map": 1, "ensemble": 4, "dropout": None, "laplace": None}.get(
        name, 2
    )


@pytest.mark.parametrize(
    ("what", "message"), [("none", "not NoneType"), ("short", r"not a tensor \[2, 5\]"), ("nan", "not finite")]
)
def test_what_a_users_fit_returns_is_checked(new_problem, what, message):
    with pytest.raises(LipbnnError, match=message):
        fit(new_problem({"name": "own.py:returns", "options": {"what": what}}))


def test_a_users_draws_count_as_one_chain_unless_they_say_otherwise(new_problem):
    assert fit(new_problem({"name": "own.py:returns", "options": {"what": "chain"}})).chains == 1


def plan(keys, file="study.yaml"):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(f"experiments:\n  e: {{{keys}}}")
    return make_plan(Path(file), {})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("inference: hmc, sebr_lambda: 0.1", "sebr_lambda: cannot be combined with `inference: hmc`"),
        ("inference: laplace, training: {augment: true}", "augment: cannot be combined"),
        ("inference: hmc, training: {adversarial_epsilon: 0.1}", "adversarial_epsilon: cannot be combined"),
        ("training: {adversarial_method: pgd}", "adversarial_method: pgd needs a radius"),
        ("training: {adversarial_method: trade}", "Did you mean 'trades'"),
        ("training: {adversarial_epsilon: 0.1, adversarial_steps: 7}", "`pgd` or `trades`, not `fgsm`"),
        ("training: {adversarial_method: pgd, adversarial_beta: 1}", "`adversarial_beta` needs .* `trades`, not"),
        ("training: {adversarial_method: interval, adversarial_ramp: 2}", "adversarial_ramp: should be .*at most 1"),
        ("penalty: {name: jacobian, layers: 1}", "leave out `layers`"),
        ("penalty: {name: jacobian, options: {projections: 0}}", "projections: should be at least 1"),
        ("inference: sghmc, training: {kl_weight: 0}", "kl_weight: should be above 0"),
        ("inference: map, timing: true", "times the steps of `inference: vi`"),
        ("inference: map, prior: own.py:KlOnly", "needs the prior's density"),
        ("inference: ensemble, attacks: pgd_mean", "attacks the mean network"),
        ("inference: {name: hmc, options: {chains: 1}}", "chains: should be at least 2"),
        ("inference: {name: sghmc, options: {draws: 3}}", "draws: should be at least 4"),
        ("inference: {name: dropout, options: {rate: 1}}", "rate: should be above 0 and below 1"),
        ("inference: {name: map, options: {rate: 1}}", "takes no options"),
        ("inference: {name: own.py:langevin, options: {step: 1}}", "Did you mean 'steps'"),
        ("inference: trained", "'weights' is missing"),
        ("inference: {name: trained, options: {weights: w*.pt}}", r"weights: there is no file w\*.pt"),
        ("inference: {name: trained, options: {weights: own.py, sha256: a1}}", "sha256: differs"),
    ],
)
def test_what_makes_no_sense_is_refused_at_planning(keys, message):
    with pytest.raises(LipbnnError, match=message):
        plan(keys)


def test_trained_runs_are_named_by_their_files_which_are_found_from_the_study_file():
    def names():
        return list(plan('seed: [1, 2], inference: {name: trained, options: {weights: "{seed}-*"}}', "[a]/s.yaml").runs)

    Path("[a]").mkdir()
    for name in ("1-a", "2-a"):
        Path("[a]", name).write_text("weights")
    first = names()
    Path("[a]/1-a").touch()
    assert names() == first
    Path("[a]/2-a").write_text("edited")
    edited = names()
    assert edited[0] == first[0] and edited[1] != first[1]
    Path("[a]/1-b").write_text("one more")
    assert names()[0] != first[0]


def test_a_setting_that_a_method_does_not_read_names_no_new_run():
    assert len(plan("grid: {inference: [vi, map], training.initial_std: [0.1, 0.2]}").runs) == 3


def test_all_defences_share_the_ordinary_run_at_a_radius_of_0():
    runs = plan("grid: {adversarial_method: [fgsm, pgd, trades, interval], adversarial_epsilon: [0, 0.1]}").runs
    assert len(runs) == 5 and plan("").runs.keys() < runs.keys()


@pytest.mark.parametrize("inference", ["vi", "laplace"])
def test_a_defence_costs_what_its_steps_do_and_a_trial_cuts_them(inference):
    def seconds(keys):
        (run,) = plan(f"inference: {inference}, {keys}").runs.values()
        return training_cost(run).seconds

    defended = "training: {adversarial_epsilon: 0.1, adversarial_method: "
    assert seconds("") < seconds(defended + "fgsm}") < seconds(defended + "interval}")
    assert seconds("") < seconds("penalty: weight_decay, sebr_lambda: 1") < seconds("penalty: jacobian, sebr_lambda: 1")
    for method in ("pgd", "trades"):
        long = f"{defended}{method}, adversarial_steps: 70}}"
        assert 5 * seconds(f"{defended}{method}}}") < seconds(long)
        (run,) = as_trial(plan(long), lambda name: True).runs.values()
        assert (run.training.defence, run.training.adversarial_steps) == (method, 2)


def test_costs_follow_the_work_and_a_trial_cuts_it():
    full = plan("grid: {inference: [map, ensemble, sghmc, hmc]}")
    seconds = [training_cost(run).seconds for run in full.runs.values()]
    assert seconds[0] < seconds[1] < min(seconds[2:])
    assert max(training_cost(run).seconds for run in as_trial(full, lambda name: True).runs.values()) < 5


def test_a_method_is_fingerprinted_without_the_others():
    files = {file.stem for file in code_files(["inference.job", "inference.ensemble"], ["settings"])}
    assert "map" in files and not files & {"hmc", "sghmc", "laplace", "trained"}
