"""The CUDA path against the CPU. Skipped without a GPU."""

import pytest
import torch

from lipbnn.attacks.catalogue import run_attack
from lipbnn.data.prepared import Dataset, write_dataset
from lipbnn.evaluation.job import evaluate_run
from lipbnn.files import read_json
from lipbnn.inference import job
from lipbnn.inference.potential import Potential
from lipbnn.inference.problem import Problem
from lipbnn.inference.vi.graph import recorded_step
from lipbnn.layout import POSTERIOR, SETTINGS
from lipbnn.model.device import prepare_device
from lipbnn.model.plugins import load_plugin
from lipbnn.model.posterior import MeanField
from lipbnn.model.stored import load
from lipbnn.settings.attack import METHODS, AttackSettings
from lipbnn.settings.evaluation import AttackEvaluation, CertificateEvaluation, LipschitzEvaluation, TimingEvaluation
from lipbnn.settings.inference import InferenceSettings
from lipbnn.settings.run import RunSettings

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

SHAPE = (3, 16, 16)
VARIANTS = [
    {"training": {"optimizer": "sgd", "momentum": 0.9, "samples": 3}},
    {"sebr_lambda": 0.02, "training": {"optimizer": "sgd", "samples": 3, "sampling": "local"}},
    {"sebr_lambda": 0.02, "penalty": "sebr_literal", "prior": "laplace"},
    {"sebr_lambda": 0.02, "penalty": "direct", "prior": "scale_mixture"},
    {"sebr_lambda": 0.02, "model": "lenet", "training": {"adversarial_epsilon": 0.1, "sampling": "local"}},
    {"sebr_lambda": 0.1, "model": "vgg16", "training": {"augment": True, "initial_mean": "fan_in"}},
]
CHAINS = {"chains": 2, "warmup": 10, "draws": 10, "steps": 10}
INFERENCES = [
    *("map", "dropout", "laplace"),
    {"name": "ensemble", "options": {"members": 2}},
    *({"name": name, "options": CHAINS} for name in ("sghmc", "hmc")),
]


@pytest.fixture(autouse=True)
def gpu():
    return prepare_device("cuda", 1)


@pytest.fixture
def data(blobs, tmp_path):
    images, labels = (part.numpy() for part in blobs(300, SHAPE))
    run = RunSettings(
        source={"name": "blobs", "digest": "0"},
        sebr_lambda=0.02,
        training={"epochs": 4, "batch_size": 32, "learning_rate": 0.01, "track_norms": True},
    )
    write_dataset(tmp_path / "data", Dataset(images[:200], labels[:200], images[200:], labels[200:], "abc"), run.source)
    return run, tmp_path / "data"


@pytest.mark.parametrize("model", ["mlp-small", "mlp-1200", "lenet"])
def test_the_objective_and_its_gradient_equal_the_cpus_when_there_is_no_noise(new_trainer, model):
    def gradients(device):
        trainer = new_trainer(SHAPE, device=device, model=model, sebr_lambda=0.02, training={"initial_std": 1e-7})
        terms = trainer.objective(trainer.images, trainer.labels)
        return torch.stack(terms).cpu(), torch.autograd.grad(terms[0], trainer.mean)[0].cpu()

    (terms, gradient), (expected_terms, expected) = gradients("cuda"), gradients("cpu")
    torch.testing.assert_close(terms, expected_terms, rtol=1e-3, atol=1e-4)
    assert (gradient - expected).norm() < 5e-3 * expected.norm()


def test_the_penalty_and_its_gradient_in_the_stds_equal_the_cpus(new_trainer):
    def penalty(device):
        trainer = new_trainer(
            SHAPE, device=device, model="mlp-1200", sebr_lambda=1, training={"initial_std": [0.05, 0.13]}
        )
        value = trainer.penalty(trainer.posterior(), trainer.images, trainer.labels)
        return value.item(), torch.autograd.grad(value, trainer.std_parameter)[0].cpu()

    (value, gradient), (expected_value, expected) = penalty("cuda"), penalty("cpu")
    assert value == pytest.approx(expected_value, rel=1e-4)
    assert (gradient - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_graph_does_what_the_steps_do_and_neither_waits_for_the_device(new_trainer, variant):
    plain, recorded = (new_trainer(SHAPE, device="cuda", **variant) for _ in range(2))
    batches = torch.arange(60, device="cuda").split(20)
    for trainer, step in ((plain, plain.step), (recorded, recorded_step(recorded))):
        torch.cuda.set_sync_debug_mode("error")
        try:
            for epoch in (1, 2):
                trainer.reseed(epoch)
                trainer.optimizer.rate.fill_(1e-3 / epoch)
                for indices in batches:
                    step(indices)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(recorded.state(), plain.state(), rtol=0, atol=0)


def with_inference(run, inference):
    return RunSettings(**run.model_dump() | {"sebr_lambda": 0.02 if inference == "vi" else 0, "inference": inference})


@pytest.mark.parametrize(
    "inference", ["vi", *INFERENCES], ids=lambda given: InferenceSettings.model_validate(given).name
)
def test_a_resumed_run_has_the_same_bytes(data, tmp_path, monkeypatch, inference):
    data = with_inference(data[0], inference), data[1]
    job.train_run(*data, tmp_path / "whole", "cuda")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(job, "save", lambda *arguments: 1 / 0)
        job.train_run(*data, tmp_path / "cut", "cuda", checkpoint_seconds=0)
    job.train_run(*data, tmp_path / "cut", "cuda")
    assert (tmp_path / "cut" / POSTERIOR).read_bytes() == (tmp_path / "whole" / POSTERIOR).read_bytes()


def test_a_deterministic_attack_finds_the_cpus_images(random_posterior, blobs):
    posterior, (images, labels) = random_posterior(), blobs()
    (settings,) = AttackSettings(method="pgd_mean", random_start=False).resolve()
    expected = run_attack(posterior, images, labels, 0.1, settings, torch.Generator())
    moved = MeanField(posterior.network.cuda(), posterior.mean.cuda(), posterior.std.cuda())
    found = run_attack(moved, images.cuda(), labels.cuda(), 0.1, settings, torch.Generator("cuda"))
    assert ((found.cpu() - expected).abs() < 1e-6).float().mean() > 0.98


@pytest.mark.parametrize(
    "evaluation",
    [
        AttackEvaluation(
            attacks=AttackSettings(method=list(METHODS), epsilon=0.1, masking=True).resolve({"samples": 100})
        ),
        LipschitzEvaluation(lipschitz={"bracket": True, "bracket_samples": 100}),
        CertificateEvaluation(certificate={"epsilon": [0.02, 0.1], "samples": 50, "images": 50}),
        CertificateEvaluation(
            certificate={"epsilon": [0.1], "samples": 50, "images": 50, "exact": True, "nodes": 2000}
        ),
    ],
    ids=lambda evaluation: evaluation.kind,
)
def test_an_evaluation_agrees_with_the_cpus_within_sampling_noise(data, tmp_path, evaluation):
    job.train_run(*data, tmp_path, "cuda")
    rows = {}
    for device in ("cpu", "cuda"):
        evaluate_run(evaluation, tmp_path, data[1], tmp_path / "out.json", device)
        rows[device] = {
            (row["metric"], row.get("attack"), row.get("epsilon"), row.get("clip")): row["value"]
            for row in read_json(tmp_path / "out.json")["metrics"]
            if row["metric"].endswith("accuracy") or row["metric"].startswith(("posterior", "bracket", "radius"))
        }
    assert rows["cpu"] and rows["cuda"] == pytest.approx(rows["cpu"], rel=0.15, abs=0.1)


def test_auto_takes_the_gpu(data, tmp_path):
    job.train_run(*data, tmp_path)
    evaluate_run(TimingEvaluation(timing={"steps": 1}), tmp_path, data[1], tmp_path / "out.json")
    assert read_json(tmp_path / "out.json")["environment"]["device"] == torch.cuda.get_device_name()


@pytest.mark.parametrize("inference", INFERENCES, ids=lambda given: InferenceSettings.model_validate(given).name)
def test_every_method_fits_and_is_attacked_as_on_the_cpu(data, tmp_path, inference):
    evaluation = AttackEvaluation(
        attacks=AttackSettings(method="pgd_sign", epsilon=0.01, knows=["samples", "posterior"]).resolve()
    )
    rows, diagnostics = {}, {}
    for device in ("cpu", "cuda"):
        job.train_run(with_inference(data[0], inference), data[1], tmp_path / device, device)
        evaluate_run(evaluation, tmp_path / device, data[1], tmp_path / "out.json", device)
        rows[device] = [r["value"] for r in read_json(tmp_path / "out.json")["metrics"] if "accuracy" in r["metric"]]
        diagnostics[device] = read_json(tmp_path / device / SETTINGS)["diagnostics"].keys()
    assert rows["cuda"] == pytest.approx(rows["cpu"], abs=0.15)
    assert diagnostics["cuda"] == diagnostics["cpu"]


@pytest.mark.parametrize("model", ["mlp-small", "lenet-bn"])
def test_a_samplers_potential_equals_the_cpus(blobs, model):
    def potential(device):
        run = RunSettings(source={"name": "blobs", "digest": "0"}, model=model)
        problem = Problem(run, *(part.to(device) for part in blobs(64, SHAPE)), 3)
        return [part.cpu() for part in Potential(problem)(problem.start())]

    torch.testing.assert_close(potential("cuda"), potential("cpu"), rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("keep_dropout", [False, True])
def test_trained_weights_give_their_modules_logits(data, tmp_path, monkeypatch, blobs, keep_dropout):
    monkeypatch.chdir(tmp_path)
    layers = "nn.Sequential(nn.Flatten(), nn.Dropout(0.2), nn.Linear(768, classes))"
    (tmp_path / "own.py").write_text(f"from torch import nn\ndef net(shape, classes): return {layers}")
    module, images = load_plugin("own.py:net")(SHAPE, 3).eval(), blobs(4, SHAPE)[0]
    torch.save(module.state_dict(), "w.pt")
    inference = {"name": "trained", "options": {"weights": "w.pt", "keep_dropout": keep_dropout}}
    run = RunSettings(source=data[0].source, model="own.py:net", inference=inference)
    job.train_run(run, data[1], tmp_path / "run", "cuda")
    logits = load("run").posterior.to(torch.device("cuda")).logits(images.cuda(), 200, torch.Generator("cuda"))
    torch.testing.assert_close(logits.mean(0).cpu(), module(images), rtol=0, atol=0.06 if keep_dropout else 1e-4)
