import pytest
import torch

from lipbnn.errors import LipbnnError
from lipbnn.inference.vi import fused, kernels
from lipbnn.inference.vi.loop import train
from lipbnn.workflow.fingerprints import code_files, file_fingerprint

pytestmark = pytest.mark.skipif(not kernels.library(), reason="needs a C compiler, and glibc on x86-64")

RECIPE = {"optimizer": "sgd", "learning_rate": 0.05, "sampling": "local", "initial_mean_scale": 0.3}
WIDE = {"widths": [601, 509]}


def recipe(training=(), **settings):
    return {"prior_variance": 0.3, **settings, "training": {**RECIPE, "initial_std": [0.05, 0.3], **dict(training)}}


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"sebr_lambda": 0.07, "model": {"widths": [37, 19], "normalize": True}},
        {"sebr_lambda": 0.5, "penalty": {"layers": [-1], "options": {"squared": False, "iterations": 1}}},
        {"sebr_lambda": 0.02, "training": {"samples": 3, "kl_weight": 0.2, "initial_std": [1e-3, 2]}},
        {"training": {"adversarial_epsilon": 0.1, "augment": True}, "model": {"widths": [9], "activation": "tanh"}},
    ],
)
def test_a_fused_step_moves_every_parameter_as_autograd_does(new_trainer, variant):
    plain, fast = new_trainer(**recipe(**variant)), new_trainer(**recipe(**variant))
    start = {name: tensor.clone() for name, tensor in plain.state().items()}
    for indices in torch.arange(50).split(20):
        plain.step(indices)
        fused.step(fast, indices)
    moves = [{name: tensor - start[name] for name, tensor in trainer.state().items()} for trainer in (fast, plain)]
    torch.testing.assert_close(*moves, rtol=1e-3, atol=3e-6)
    torch.testing.assert_close(fast.sums, plain.sums, rtol=1e-5, atol=0)


@pytest.mark.parametrize(
    "variant",
    [
        {"model": {"widths": [7, 5]}},
        {"prior": "laplace"},
        {"sebr_lambda": 0.1, "penalty": "sebr_literal"},
        *({"training": change} for change in ({"optimizer": "adam"}, {"momentum": 0.9}, {"sampling": "weights"})),
        {"training": {"std_parameter": "log_std"}},
    ],
)
def test_any_other_run_keeps_the_plain_step(new_trainer, variant):
    assert fused.fused_step(new_trainer(**recipe(model=WIDE)))
    assert fused.fused_step(new_trainer(**recipe(**{"model": WIDE, **variant}))) is None


def test_without_a_compiler_there_are_no_kernels(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert kernels.library.__wrapped__() is None
    assert "`cc` cannot build" in capsys.readouterr().err


def test_fused_training_resumes_to_the_same_bytes(new_trainer):
    settings = recipe(model=WIDE, sebr_lambda=0.02, training={"learning_rate": 1e-3})
    whole, resumed = new_trainer(**settings), new_trainer(**settings)
    epochs = train(whole)
    next(epochs)
    resumed.restore(whole.state())
    assert list(train(resumed, finished=1)) == list(epochs)
    torch.testing.assert_close(resumed.state(), whole.state(), rtol=0, atol=0)


@pytest.mark.parametrize("sebr_lambda", [0, 0.1])
def test_a_diverging_fused_run_is_named(new_trainer, sebr_lambda):
    trainer = new_trainer(**recipe(model=WIDE, sebr_lambda=sebr_lambda, training={"learning_rate": 1e20}))
    with pytest.raises(LipbnnError, match="diverged in epoch 1"):
        list(train(trainer))


def test_a_change_to_the_kernels_retrains():
    assert "kernels.c" in {file.name for file in code_files(["inference.job"])}


def test_the_comments_and_layout_of_c_do_not_count(tmp_path):
    sources = ["int a = 1;", "/* Why,\n at length. */\nint a =\n    1;", "int a = 2;"]
    for index, source in enumerate(sources):
        (tmp_path / f"{index}.c").write_text(source)
    first, reworded, changed = (file_fingerprint(tmp_path / f"{index}.c") for index in range(3))
    assert first == reworded != changed
