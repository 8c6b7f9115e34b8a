from types import SimpleNamespace

import pytest

from lipbnn.model.build import build_network
from lipbnn.settings.model import ModelSettings
from lipbnn.workflow.config import read_config
from lipbnn.workflow.costs import network_size
from lipbnn.workflow.jobs import Jobs
from lipbnn.workflow.resources import Requests


@pytest.fixture
def planned(tmp_path):
    """The requests of a study with one run, and the wildcards of its training and of each evaluation."""

    def plan(experiment, **config):
        study = tmp_path / "study.yaml"
        study.write_text(f"experiments: {{only: {{dataset: mnist, {experiment}}}}}")
        jobs = Jobs.planned(read_config({"study": str(study), **config}), submits=lambda: True)
        wildcards = [SimpleNamespace(run=run, evaluation=name) for run, name in jobs.plan.evaluations]
        return Requests(jobs), {job.evaluation.split("-")[0]: job for job in wildcards}

    return plan


@pytest.mark.parametrize(
    ("model", "shape"),
    [("mlp-small", (1, 28, 28)), ("mlp-1200", (1, 28, 28)), ("lenet", (3, 32, 32)), ("vgg16", (3, 32, 32))],
)
def test_parameters_are_counted_as_torch_counts_them(model, shape):
    settings = ModelSettings(name=model)
    built = build_network(settings, shape, 10).size
    assert network_size(model, settings.widths, shape).parameters == pytest.approx(built, rel=1e-3)


@pytest.mark.parametrize("model", ["mlp-small", "mlp-1200", "lenet"])
def test_no_job_of_an_mlp_or_lenet_asks_for_over_2_gb(planned, model):
    requests, jobs = planned(f"model: {model}, training: {{samples: 15, sampling: local}}, timing: true")
    asked = [requests.training.mem_mb(jobs["attack"], 1), *(requests.evaluation.mem_mb(j, 1) for j in jobs.values())]
    assert all(600 < megabytes <= 2000 for megabytes in asked)


def test_time_grows_with_the_work(planned):
    def minutes(epochs=20, samples=1, images=20_000, steps=20):
        requests, jobs = planned(
            f"model: mlp-1200, data: {{train_size: {images}}}, training: {{epochs: {epochs}, samples: {samples}}}, "
            f"attacks: [{{method: pgd_sign, steps: {steps}}}]"
        )
        return requests.training.runtime(jobs["attack"], 1), requests.evaluation.runtime(jobs["attack"], 1)

    training, attack = minutes()
    for more in ({"epochs": 60}, {"samples": 3}, {"images": 60_000}):
        assert 1.5 * training < minutes(**more)[0] <= 3 * training
    assert minutes(steps=60)[0] == training
    assert 2 * attack < minutes(steps=60)[1] <= 3 * attack


def test_only_a_step_without_autograd_is_counted_as_fast(planned, tmp_path):
    def seconds(settings):
        requests, jobs = planned(settings)
        return requests.training.cost(jobs["attack"]).seconds

    (tmp_path / "own.py").write_text("part = 1")
    assert seconds("seed: 0") < seconds("sebr_lambda: 1") < seconds("sebr_lambda: 1, penalty: own.py:part")
    assert 2 * seconds("seed: 0") < seconds("prior: own.py:part")


def test_each_attempt_doubles_the_request(planned):
    requests, jobs = planned("timing: true")
    for resource in (requests.evaluation.mem_mb, requests.evaluation.runtime, requests.reporting.mem_mb):
        first, second, third = (resource(jobs["timing"], attempt) for attempt in (1, 2, 3))
        assert (second, third) == (2 * first, 4 * first)


@pytest.mark.parametrize(
    ("config", "gpu"),
    [
        ({"device": "cuda", "gpu_partition": "cards"}, {}),
        ({"gpus": "1"}, {"gpu": 1}),
        ({"gpus": 1, "gpu_partition": "cards"}, {"gpu": 1, "slurm_partition": "cards"}),
        ({"gpus": 1, "device": "cpu"}, {}),
    ],
)
def test_gpus_are_asked_for_only_if_configured_and_used(planned, config, gpu):
    assert planned("seed: 0", **config)[0].gpu == gpu


def test_only_short_jobs_are_grouped(planned):
    requests, jobs = planned("model: mlp-1200, data: {test_size: 100}")
    assert requests.training.group(jobs["attack"]) is None
    assert requests.evaluation.group(jobs["lipschitz"]) == "run"


def test_a_request_for_days_is_said_with_its_remedy(planned):
    assert "If the partition" not in planned("seed: 0")[0].longest()
    assert "days. If the partition" in planned("model: mlp-1200, training: {epochs: 5000, samples: 15}")[0].longest()
