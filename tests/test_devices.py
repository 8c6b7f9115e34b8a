"""Every method and evaluation on a stand-in for a GPU, which raises wherever a real one would mix up devices."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

import lipbnn
from lipbnn.bounds.ball import Ball
from lipbnn.bounds.exact import branching, search
from lipbnn.bounds.tracing import graph_of
from lipbnn.data.prepared import Dataset, write_dataset
from lipbnn.evaluation.job import evaluate_run
from lipbnn.files import read_json
from lipbnn.inference import job
from lipbnn.inference.vi.loop import layer_norms
from lipbnn.layout import SETTINGS, data_file
from lipbnn.model.plugins import load_plugin
from lipbnn.model.posterior import Ensemble
from lipbnn.settings import attack, inference
from lipbnn.settings.data import Source
from lipbnn.settings.evaluation import KINDS
from lipbnn.settings.run import RunSettings

DeviceError, one_card = map(runpy.run_path(Path(__file__).with_name("card.py")).get, ("DeviceError", "one_card"))

SHAPE, SOURCE, OTHER = (1, 12, 12), Source(name="blobs", digest="0"), Source(name="other", digest="1")
OWN = """
from torch import nn

def net(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(144, 4), nn.ReLU(), nn.Dropout(0.2), nn.Linear(4, classes))

def spread(predictor, images, labels):
    return predictor(images).amax((0, 2))
"""
CHAINS = {"chains": 2, "warmup": 3, "draws": 4, "steps": 2}
DEFENDED = {"adversarial_epsilon": 0.1}
RUNS = {
    "vi": {"sebr_lambda": 0.01, "training": {"track_norms": True, "samples": 3, "sampling": "local"}},
    "vi, convolutions": {
        **{"model": {"name": "lenet-bn", "normalize": True}, "prior": "laplace"},
        **{"penalty": "sebr_literal", "sebr_lambda": 0.01, "training": {"augment": True, "adversarial_epsilon": 0.1}},
    },
    "vi, sgd": {"prior": "scale_mixture", "penalty": "direct", "sebr_lambda": 0.01, "training": {"optimizer": "sgd"}},
    "vi, pgd": {"penalty": "jacobian", "sebr_lambda": 0.01, "training": DEFENDED | {"adversarial_method": "pgd"}},
    "vi, interval": {"model": "lenet-bn", "training": DEFENDED | {"adversarial_method": "interval"}},
    "dropout, trades": {"inference": "dropout", "training": DEFENDED | {"adversarial_method": "trades"}},
    "map": {"inference": "map", "penalty": "weight_decay", "sebr_lambda": 0.01},
    "ensemble": {"inference": {"name": "ensemble", "options": {"members": 2}}, "model": "lenet-bn"},
    "dropout": {"inference": "dropout"},
    "laplace": {"inference": "laplace"},
    "sghmc": {"inference": {"name": "sghmc", "options": CHAINS}},
    "hmc": {"inference": {"name": "hmc", "options": CHAINS}},
    "trained": {"model": "own.py:net", "inference": {"name": "trained", "options": {"weights": "w.pt"}}},
    "trained, deviations": {
        "model": {"name": "own.py:net", "input_mean": 0.5, "input_std": 0.5},
        "inference": {"name": "trained", "options": {"weights": "gaussian.pt"}},
    },
    "trained, own noise": {
        "model": "own.py:net",
        "inference": {"name": "trained", "options": {"weights": "w.pt", "keep_dropout": True}},
    },
}
FEW = {"steps": 2, "gradient_samples": 3, "restarts": 1, "queries": 2, "prediction": {"samples": 3}}
SHORT = attack.AttackSettings(method=["pgd_sign", "pgd_mean"], knows=["samples", "posterior"], **FEW).resolve()
PREDICTOR = {"prediction": {"samples": 3}, "attacks": SHORT[:1]}
OWN_METRIC = {"metrics": [{"name": "own.py:spread", "id": "spread"}]}
EVALUATIONS = {
    "attack": PREDICTOR
    | OWN_METRIC
    | {
        "attacks": [
            *attack.AttackSettings(method=list(attack.METHODS), epsilon=[0.01, 0.02, 0.3], **FEW).resolve(),
            *attack.AttackSettings(method=["pgd_sign", "adaptive"], norm=2, per_image=True, **FEW).resolve(),
            *attack.AttackSettings(method="fgsm", masking=True).resolve(),
        ]
    },
    "predictive": {"predictive": {"epsilon": [0.01, 0.05], "images": 3, "draws": 16, "nodes": 50}},
    "metrics": PREDICTOR | OWN_METRIC,
    "detection": PREDICTOR | {"detection": {"steps": 1}, "other_data": [OTHER]},
    "epistemic": PREDICTOR,
    "rescaling": PREDICTOR | {"rescaling": {"factors": 2}},
    "shift": {"prediction": {"samples": 3}},
    "lipschitz": {"lipschitz": {"samples": 2, "prior": True, "bracket": True, "slope_samples": 4}},
    "certificate": {"certificate": {"epsilon": [0.02, 0.05], "samples": 2, "images": 3, "exact": True, "nodes": 200}},
    "timing": {"timing": {"steps": 1}},
}


@pytest.fixture
def card():
    with one_card() as device:
        yield device


@pytest.fixture
def trained(blobs, tmp_path, monkeypatch):
    """Trains one of `RUNS` on the card, by way of a checkpoint, and gives a function that evaluates it there."""
    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text(OWN)
    torch.manual_seed(0)
    torch.save(state := load_plugin("own.py:net")(SHAPE, 3).state_dict(), "w.pt")
    torch.save({"mean": state, "std": {"1.weight": state["1.weight"].abs()}}, "gaussian.pt")
    images, labels = (part.numpy() for part in blobs(18, SHAPE))
    for source in (SOURCE, OTHER):
        write_dataset(
            data_file(Path(), source), Dataset(images[:12], labels[:12], images[12:], labels[12:], "abc"), source
        )
    data, folder = data_file(Path(), SOURCE), Path("run")

    def evaluated(kind, **settings):
        with one_card():
            evaluate_run(KINDS[kind](**settings), folder, data, Path("out.json"), "cuda")
        return read_json(Path("out.json"))

    def train(name):
        settings = {"model": {"widths": [5, 4]}, "training": {}, **RUNS[name]}
        settings["training"] = {"epochs": 2, "batch_size": 6, "learning_rate": 0.02, **settings["training"]}
        run = RunSettings(source=SOURCE, **settings)
        with one_card():
            with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
                patch.setattr(job, "save", lambda *_: 1 / 0)
                job.train_run(run, data, folder, "cuda", checkpoint_seconds=0)
            job.train_run(run, data, folder, "cuda")
        assert read_json(folder / SETTINGS)["environment"]["device"] == "Stand-in"
        return evaluated

    return train


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.cat([x, torch.zeros(1)]),
        lambda x: torch.zeros(()).add_(x[0]),
        lambda x: torch.ones(3)[x > 0],
        lambda x: x.gather(0, torch.arange(3)),
        lambda x: nn.Linear(3, 1)(x),
        lambda x: torch.randn(3, device=x.device, generator=torch.Generator()),
        lambda x: torch.randperm(3, generator=torch.Generator(x.device)),
        lambda x: x[1:].numpy(),
        lambda x: np.asarray(x),
        lambda x: x.cpu() * x,
        lambda x: torch.autograd.grad(x.requires_grad_().sum(), x)[0] * torch.ones(3),
    ],
)
def test_the_card_raises_where_cuda_would(card, fault):
    with pytest.raises(DeviceError):
        fault(torch.ones(3, device=card))


def test_the_card_allows_what_cuda_allows(card):
    x = torch.ones(3).to(card)
    x[:2] = torch.zeros(2)
    found = nn.Identity().to(card)(x[torch.tensor([0, 2])] * torch.tensor(2.0))
    assert (found.device, found.cpu().numpy().tolist()) == (card, [0, 2])


def test_a_fault_that_is_planted_in_the_library_is_found(trained, monkeypatch):
    evaluated = trained("map")
    monkeypatch.setattr("lipbnn.evaluation.record.Subject.generator", lambda *_: torch.Generator())
    with pytest.raises(DeviceError, match="generator"):
        evaluated("attack", **PREDICTOR)


def test_no_method_and_no_kind_is_left_out():
    assert {name.partition(",")[0] for name in RUNS} == set(inference.METHODS)
    assert set(EVALUATIONS) == set(KINDS)


@pytest.mark.parametrize("name", RUNS)
def test_a_method_is_fitted_resumed_and_drawn_from(trained, name):
    evaluated = trained(name)
    assert evaluated("attack", **PREDICTOR | {"attacks": SHORT})["metrics"]
    assert evaluated("lipschitz", lipschitz={"samples": 2, "norm_samples": 2, "prior": True})["metrics"]


@pytest.mark.parametrize("kind", EVALUATIONS)
def test_an_evaluation(trained, kind):
    assert trained("vi")(kind, **EVALUATIONS[kind])["environment"]["device"] == "Stand-in"


def test_branching_down_to_a_linear_program(random_posterior, card, monkeypatch):
    """The image is broken by so little that no bound settles it, and no counterexample is sought."""
    leaves, solve_leaf = [], branching.solve_leaf
    monkeypatch.setattr(branching, "solve_leaf", lambda *given: leaves.append(1) or solve_leaf(*given))
    monkeypatch.setattr(search._Search, "_descend", lambda *_: None)
    monkeypatch.setattr(search, "FIRST_NODES", 20)
    pool = random_posterior({"widths": [4, 3]}, (1, 1, 2), classes=2, scale=2).draw(2, torch.Generator().manual_seed(0))
    grid = torch.cartesian_prod(*[torch.linspace(0, 1, 50)] * 2).view(-1, 1, 1, 2)
    pool.weights[:, -1] -= pool.mean_logits(grid).diff().min() + 1e-3
    image, label = torch.full((1, 1, 2), 0.5, device=card), torch.tensor(1, device=card)
    pool = Ensemble(pool.network.to(card), pool.weights.to(card))
    found = search.decide(graph_of(pool, image[None]), pool, Ball.around(image[None], 0.5), label, 400)
    assert found.answer != "safe" and leaves


@pytest.mark.parametrize("given", ["module", "list", "noise", "fixed noise", "run"])
def test_an_audit_runs_where_the_model_lies(trained, blobs, monkeypatch, given):
    trained("vi" if given == "run" else "trained")
    monkeypatch.setitem(attack.METHODS, "adaptive", attack.METHODS["adaptive"] | {"steps": 2, "queries": 2})
    monkeypatch.setattr("lipbnn.evaluation.audit.ONE_NETWORK", {})
    with one_card() as card:
        model = load_plugin("own.py:net")(SHAPE, 3).to(card).eval()
        model[3].train("noise" in given)
        if given == "run":
            model = lipbnn.load("run")
            model = type(model)(**vars(model) | {"posterior": model.posterior.to(card)})
        knows = "samples" if given == "fixed noise" else None
        rows = lipbnn.audit([model] * 2 if given == "list" else model, *blobs(3, SHAPE), samples=2, knows=knows)
    assert "adversarial_accuracy" in set(rows["metric"])


def test_the_tracked_norms_do_not_depend_on_tf32(new_trainer):
    class Rounding(TorchFunctionMode):
        """TF32 keeps 10 bits of each float32 factor, as float16 does."""

        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in ("matmul", "__matmul__", "mm", "mv") and args[0].dtype == torch.float32:
                args = [factor.half().float() for factor in args]
            return function(*args, **kwargs or {})

    trainer = new_trainer(training={"initial_std": 1e-12})
    with Rounding():
        found = layer_norms(trainer, 0)
    truth = torch.linalg.svdvals(trainer.posterior().matrices()[0][0].double())[0].item()
    assert [found["norm_1"], found["bound_1"]] == pytest.approx([truth] * 2, rel=1e-7)
