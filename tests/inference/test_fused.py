import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lipbnn.errors import LipbnnError
from lipbnn.inference.vi import kernels
from lipbnn.inference.vi.backprop import Backpropagation
from lipbnn.inference.vi.fused import FusedStep
from lipbnn.inference.vi.loop import train
from lipbnn.workflow.fingerprints import code_files, file_fingerprint

pytestmark = pytest.mark.skipif(not kernels.available(), reason="needs a C compiler")

RECIPE = {"optimizer": "sgd", "learning_rate": 0.05, "initial_mean_scale": 0.3, "initial_std": [0.05, 0.3]}
MODULES = """
from torch import nn

def odd(shape, classes):
    layers = [nn.Linear(16, 6, bias=False), nn.GELU(), nn.Linear(6, 6), nn.ELU(inplace=True), nn.Linear(6, classes)]
    return nn.Sequential(nn.Flatten(), *layers, nn.ReLU())

def shared(shape, classes):
    twice = nn.Linear(16, 16)
    return nn.Sequential(nn.Flatten(), twice, nn.Tanh(), twice, nn.Linear(16, classes))

def frozen(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 6).requires_grad_(False), nn.ReLU(), nn.Linear(6, classes))
"""


def recipe(training=(), **settings):
    return {"prior_variance": 0.3, **settings, "training": {**RECIPE, **dict(training)}}


def assert_twins(new_trainer, **variant):
    """Three steps, the last on a shorter batch, move every parameter as autograd and torch's optimisers do."""
    plain, fast = new_trainer(**recipe(**variant)), new_trainer(**recipe(**variant))
    start, step = {name: tensor.clone() for name, tensor in plain.state().items()}, FusedStep(fast)
    for indices in torch.arange(50).split(20):
        plain.step(indices)
        step(indices)
    moves = [{name: tensor - start[name] for name, tensor in trainer.state().items()} for trainer in (fast, plain)]
    torch.testing.assert_close(*moves, rtol=2e-3, atol=1e-5)
    torch.testing.assert_close(fast.sums, plain.sums, rtol=2e-5, atol=0)
    return step


@given(
    optimizer=st.sampled_from([{}, {"momentum": 0.9}, {"optimizer": "adam", "learning_rate": 1e-3}]),
    sampling=st.sampled_from(["weights", "local"]),
    samples=st.integers(1, 3),
    std_parameter=st.sampled_from(["softplus", "log_std", "log_variance"]),
    activation=st.sampled_from(["relu", "leaky_relu", "elu", "tanh", "sigmoid"]),
    widths=st.lists(st.integers(1, 40), max_size=2),
    sebr_lambda=st.sampled_from([0, 0.02]),
)
def test_every_dense_recipe_needs_no_autograd(new_trainer, optimizer, activation, widths, sebr_lambda, **training):
    model = {"widths": widths, "activation": activation}
    step = assert_twins(new_trainer, model=model, sebr_lambda=sebr_lambda, training=optimizer | training)
    assert isinstance(step.likelihood, Backpropagation)


@pytest.mark.parametrize(
    "variant",
    [
        {"sebr_lambda": 0.07, "model": {"widths": [101, 19], "normalize": True}},
        {"sebr_lambda": 0.5, "penalty": {"layers": [-1], "options": {"squared": False, "iterations": 1}}},
        {"sebr_lambda": 0.02, "training": {"sampling": "local", "kl_weight": 0.2, "initial_std": [1e-3, 2]}},
        {"training": {"adversarial_epsilon": 0.1, "augment": True, "samples": 2}},
        *({"training": {"adversarial_epsilon": 0.1, "adversarial_method": m}} for m in ("pgd", "trades", "interval")),
        {"sebr_lambda": 0.1, "penalty": "jacobian"},
        {"sebr_lambda": 0.02, "prior": "laplace", "training": {"kl_weight": 0.5}},
        {"sebr_lambda": 0.02, "penalty": "sebr_literal", "prior": "scale_mixture"},
        {"sebr_lambda": 0.02, "penalty": "direct", "training": {"sampling": "local"}},
        {"sebr_lambda": 0.002, "model": "lenet", "shape": (1, 12, 12), "training": {"learning_rate": 1e-3}},
    ],
)
def test_terms_by_hand_and_by_autograd_add_up(new_trainer, variant):
    assert_twins(new_trainer, **variant)


@pytest.mark.parametrize("sampling", ["weights", "local"])
@pytest.mark.parametrize("module", ["odd", "shared", "frozen"])
def test_a_users_dense_module_gets_its_true_gradient(new_trainer, tmp_path, module, sampling):
    (tmp_path / "own.py").write_text(MODULES)
    assert_twins(new_trainer, model=f"{tmp_path}/own.py:{module}", sebr_lambda=0.02, training={"sampling": sampling})


def test_without_a_compiler_training_takes_the_plain_step_and_says_so(new_trainer, monkeypatch, tmp_path, capsys):
    fused, plain = new_trainer(), new_trainer()
    expected = list(train(fused))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(kernels, "_library", kernels._library.__wrapped__)
    assert list(train(plain)) == [pytest.approx(row, rel=1e-4) for row in expected]
    assert [trainer.problem.environment["step"] for trainer in (fused, plain)] == ["fused", "plain"]
    assert "`cc` cannot build" in capsys.readouterr().err


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_fused_training_resumes_to_the_same_bytes(new_trainer, optimizer):
    training = {"learning_rate": 1e-3, "optimizer": optimizer}
    settings = recipe(model={"widths": [61, 53]}, sebr_lambda=0.02, training=training)
    whole, resumed = new_trainer(**settings), new_trainer(**settings)
    epochs = train(whole)
    next(epochs)
    resumed.restore(whole.state())
    assert list(train(resumed, finished=1)) == list(epochs)
    torch.testing.assert_close(resumed.state(), whole.state(), rtol=0, atol=0)


@pytest.mark.parametrize("sampling", ["weights", "local"])
def test_a_diverging_fused_run_is_named(new_trainer, sampling):
    trainer = new_trainer(**recipe(sebr_lambda=0.1, training={"learning_rate": 1e20, "sampling": sampling}))
    with pytest.raises(LipbnnError, match="diverged in epoch 1"):
        list(train(trainer))


def test_a_change_to_the_kernels_retrains():
    assert "kernels.c" in {file.name for file in code_files(["inference.vi"])}


def test_the_comments_and_layout_of_c_do_not_count(tmp_path):
    sources = ["int a = 1;", "/* Why,\n at length. */\nint a =\n    1;", "int a = 2;"]
    for index, source in enumerate(sources):
        (tmp_path / f"{index}.c").write_text(source)
    first, reworded, changed = (file_fingerprint(tmp_path / f"{index}.c") for index in range(3))
    assert first == reworded != changed
