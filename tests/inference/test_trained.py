"""Weights from elsewhere give the logits of the modules that they came from."""

import argparse
import os
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file, save_model

from lipbnn import audit
from lipbnn.errors import LipbnnError
from lipbnn.evaluation import lipschitz
from lipbnn.evaluation.fitness import try_module
from lipbnn.evaluation.record import Subject
from lipbnn.inference.job import fit
from lipbnn.model.plugins import load_plugin
from lipbnn.model.stored import load, save
from lipbnn.settings.evaluation import LipschitzEvaluation
from lipbnn.settings.run import RunSettings

MODULES = """
import numpy as np
import torch
from torch import nn

UNSEEDED = np.random.default_rng(0)

class Net(nn.Module):
    def __init__(self, shape, classes, noise=None):
        super().__init__()
        self.conv, self.norm, self.drop = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Dropout(0.5)
        self.out, self.noise = nn.Linear(8, classes), noise

    def forward(self, images):
        features = self.drop(self.norm(self.conv(images)).tanh().flatten(1))
        if self.noise == "weights":
            return features @ (self.out.weight + 0.1 * torch.randn_like(self.out.weight)).T + self.out.bias
        if self.noise == "unseeded":
            return self.out(features) + UNSEEDED.random()
        if self.noise == "in training":
            return self.out(features) + (torch.randn(3) if self.training else 0)
        if self.noise == "rare":
            return self.out(features) * (0 if self.training and torch.rand(()) < 0.05 else 1)
        if self.noise == "bernoulli":
            return self.out(features * torch.bernoulli(torch.full_like(features, 0.8)))
        if self.noise == "numpy":
            return self.out(features) + torch.tensor(np.random.randn(3)).float()
        if self.noise == "functional":
            return self.out(nn.functional.dropout(features, 0.2, self.training))
        if self.noise == "percent":
            return 100 * self.out(features).softmax(1)
        if self.noise == "place":
            return self.out(features) * (1 + torch.arange(len(images)) % 2)[:, None] + 0.1 * torch.randn(3)
        return self.out(features)

def evaluated(shape, classes, noise=None, dropout=False):
    module = Net(shape, classes, noise).eval()
    module.drop.train(dropout)
    return module

def hooked(shape, classes):
    module = Net(shape, classes)
    module.out.register_forward_hook(lambda layer, inputs, logits: logits + torch.randn(3) * layer.training)
    return module

def leaky(shape, classes):
    module = Net(shape, classes)
    module.drop = nn.RReLU()
    return module

class Odd(nn.Module):
    def __init__(self, shape, classes, tied=True, random=False, spectral=False):
        super().__init__()
        self.mix, self.again, self.out = nn.Linear(16, 16), nn.Linear(16, 16), nn.Linear(16, classes)
        self.head, self.state = self.out, {"temperature": 1.0, "shift": (torch.zeros(3), None)}
        self.register_buffer("mask", torch.rand(16) if random else torch.ones(16), persistent=False)
        if tied:
            self.again.weight = self.mix.weight
        if spectral:
            nn.utils.spectral_norm(self.out)

    def get_extra_state(self):
        return self.state

    def set_extra_state(self, state):
        self.state = state

    def forward(self, images):
        logits = self.head(self.again(self.mix(images.flatten(1) * self.mask).relu()))
        return logits / self.state["temperature"] + self.state["shift"][0]

def tied(shape, classes):
    first, second = nn.Linear(16, 16), nn.Linear(16, 16)
    second.weight = first.weight
    return nn.Sequential(nn.Flatten(), first, nn.Tanh(), second, nn.Tanh(), first, nn.Linear(16, classes))
"""


@pytest.fixture
def net(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text(MODULES)

    def make(seed=0):
        torch.manual_seed(seed)
        module = load_plugin("own.py:Net")((1, 4, 4), 3)
        module(torch.randn(9, 1, 4, 4) + seed)
        return module.eval()

    return make


@pytest.fixture
def opened(net, new_problem):
    """The posterior as an evaluation gets it: stored, and read again."""

    def make(weights="w.pt", model=None, seed=0, **options):
        model = {"name": "own.py:Net", **(model or {})}
        problem = new_problem({"name": "trained", "options": {"weights": weights, **options}}, model=model, seed=seed)
        save(Path("run"), fit(problem), problem.run.model, "abc")
        return load("run").posterior

    return make


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def test_every_layout_of_state_dicts_gives_the_modules_logits(net, opened, blobs):
    images, modules = blobs()[0], [net(seed) for seed in range(3)]
    states = [module.state_dict() for module in modules]
    for index, state in enumerate(states):
        torch.save(state, f"m[{index}].pt")
    save_file({name: tensor.double() for name, tensor in states[0].items()}, "one.safetensors")
    torch.save(states, "list.pt")
    torch.save({name: torch.stack([state[name] for state in states]) for name in states[0]}, "stacked.pt")
    torch.save({"epoch": 3, "model": states[0], "optimizer": {"step": torch.ones(())}}, "checkpoint.pt")
    extras = {"arguments": argparse.Namespace(rate=0.1), "best": np.float64(0.9), "curve": np.ones(3), "at": Path()}
    torch.save({"model": states[0], **extras}, "extras.pt")
    torch.save({**states[0], "epoch": 3, "loss": 0.1}, "flat.pt")
    before = {file: file.read_bytes() for file in Path().glob("*.*")}

    for members, posterior in [
        ([0], opened("m[0].pt")),
        ([0], opened("one.safetensors")),
        ([0], opened("checkpoint.pt", prefix="model")),
        ([0], opened("extras.pt", prefix="model")),
        ([0], opened("flat.pt", ignore=["epoch", "loss"])),
        ([2], opened("m[{seed}].pt", seed=2)),
        ([1, 0], opened(["m[1].pt", "one.safetensors", "m[1].pt"])),
        ([0, 1, 2], opened("m[*.pt")),
        ([0, 1, 2], opened("list.pt")),
        ([0, 1, 2], opened("stacked.pt")),
    ]:
        assert posterior.size == posterior.chains == len(members)
        expected = torch.stack([modules[member](images) for member in members])
        torch.testing.assert_close(posterior.logits(images, 100, seeded()), expected)
    assert before == {file: file.read_bytes() for file in before}


def test_means_and_deviations_are_read_in_our_layout_and_in_bayesian_torchs(net, opened, blobs, caplog):
    module = net()
    means, std = module.state_dict(), torch.rand(2, 1, 3, 3)
    torch.save({"mean": means, "std": {"conv.weight": std}}, "ours.pt")
    theirs = {name.replace("conv.weight", "conv.mu_kernel"): tensor for name, tensor in means.items()}
    torch.save(theirs | {"conv.rho_kernel": std.expm1().log()}, "theirs.pt")
    for posterior in map(opened, ("ours.pt", "theirs.pt")):
        torch.testing.assert_close(posterior.mean_logits(blobs()[0]), module(blobs()[0]))
        torch.testing.assert_close(posterior.std[:18], std.flatten())
        assert posterior.size is None and not posterior.std[18:].any()
        assert posterior.kl(None, seeded()) is None
    assert "no standard deviation for conv.bias" in caplog.text


@pytest.mark.parametrize("source", ["bernoulli", "weights", "dropout", "in training", "numpy", "functional"])
def test_a_draw_of_a_modules_own_noise_is_a_fixed_function_with_the_modules_spread(net, opened, blobs, source):
    module, images = net(), blobs(5)[0]
    torch.save(module.state_dict(), "w.pt")
    model = {"options": {"noise": source}, "input_mean": 0.5, "input_std": 2}
    posterior = opened(model=model, keep_dropout=(drops := source in ("dropout", "functional")))
    module.noise, module.training, module.drop.training = source, True, drops
    np.random.seed(0)
    expected = torch.stack([module((images - 0.5) / 2) for _ in range(300)]).detach()

    state, ensemble = torch.get_rng_state(), posterior.draw(300, seeded())
    logits = ensemble(images)
    assert torch.equal(state, torch.get_rng_state())
    assert ((logits.mean(0) - expected.mean(0)).abs() < 0.35 * expected.std(0)).all()
    assert logits.std(0) == pytest.approx(expected.std(0), rel=0.25)

    image = images[3:4].requires_grad_()
    alone = posterior.network(image, ensemble.weights[:4])
    torch.testing.assert_close(alone, logits[:4, 3:4])
    assert torch.autograd.grad(alone.sum(), image)[0].any()
    assert posterior.size is None and not posterior.network.has_weights


@pytest.mark.parametrize(
    ("name", "options", "size"),
    [
        ("Net", {"noise": "functional"}, 1),
        ("Net", {"noise": "rare"}, None),
        ("hooked", {}, None),
        ("evaluated", {"noise": "in training"}, 1),
        ("evaluated", {"dropout": True}, None),
    ],
)
def test_dropout_acts_on_request_and_a_module_keeps_the_modes_that_its_plug_in_sets(net, opened, name, options, size):
    torch.save(net().state_dict(), "w.pt")
    assert opened(model={"name": f"own.py:{name}", "options": options}).size == size


@pytest.mark.parametrize(("name", "is_idle"), [("Net", True), ("leaky", True), ("hooked", True), ("evaluated", False)])
def test_noise_that_is_off_although_the_module_had_it_is_named_and_can_be_kept(net, opened, caplog, name, is_idle):
    torch.save(net().state_dict(), "w.pt")
    opened(model={"name": f"own.py:{name}"})
    assert ("`keep_dropout: true`" in caplog.text) == is_idle
    caplog.clear()
    assert opened(model={"name": f"own.py:{name}"}, keep_dropout=True).size is None
    assert "`keep_dropout: true`" not in caplog.text


def odd(**options):
    module = load_plugin("own.py:Odd")((1, 4, 4), 3, **options).eval()
    module.state = {"temperature": 3.0, "shift": (torch.tensor([1.0, 0, -1]), None), 7: [float("inf"), "text"]}
    return module


@pytest.mark.parametrize("spectral", [False, True])
def test_extra_state_tied_weights_two_names_and_singular_vectors_are_used_as_given(opened, blobs, spectral):
    module, images = odd(spectral=spectral), blobs()[0]
    torch.save({"model": module.state_dict()}, "w.pt")
    posterior = opened(model={"name": "own.py:Odd", "options": {"spectral": spectral}}, prefix="model")
    torch.testing.assert_close(posterior.mean_logits(images), module(images))
    assert posterior.network.body.state[7] == [float("inf"), "text"]


def test_safetensors_may_hold_a_tied_weight_under_one_name(opened, blobs):
    module, images = load_plugin("own.py:tied")((1, 4, 4), 3), blobs()[0]
    save_model(module, "w.safetensors")
    posterior = opened("w.safetensors", {"name": "own.py:tied"})
    for _ in range(2):
        torch.testing.assert_close(posterior.mean_logits(images), module(images))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (lambda: odd(tied=False).state_dict(), {}, r"mix\.weight differs from again\.weight"),
        (lambda: odd().state_dict(), {"random": True}, "random values that are not in w.pt"),
        (lambda: odd().state_dict() | {"_extra_state": [argparse.Namespace()]}, {}, "_extra_state holds argparse.Name"),
        (lambda: dict(odd().named_parameters()), {}, "lacks _extra_state"),
        (
            lambda: [s := odd().state_dict(), s | {"_extra_state": s["_extra_state"] | {"temperature": 1}}],
            {},
            "differ in _extra_state",
        ),
    ],
)
def test_a_part_that_would_be_lost_is_named(opened, content, options, message):
    torch.save(content(), "w.pt")
    with pytest.raises(LipbnnError, match=message):
        opened(model={"name": "own.py:Odd", "options": options})


@pytest.mark.parametrize(
    ("noise", "message"), [("percent", "Remove the softmax"), ("place", "in another place"), ("in training", None)]
)
def test_a_study_and_an_audit_refuse_the_same_modules(net, blobs, noise, message):
    module, (images, labels) = net(), blobs(8)
    torch.save(module.state_dict(), "w.pt")
    module.noise, inference = noise, {"name": "trained", "options": {"weights": "w.pt"}}
    model = {"name": "own.py:Net", "options": {"noise": noise}}
    run = RunSettings(source={"name": "x", "digest": "0"}, model=model, inference=inference)
    for attempt in (
        lambda: try_module(run, [], images, "abc"),
        lambda: audit(module, images, labels, 0, progress=False),
    ):
        with pytest.raises(LipbnnError, match=message) if message else nullcontext():
            attempt()


def test_a_modules_own_noise_gets_no_constant_of_the_prior(net, opened, blobs):
    torch.save(net().state_dict(), "w.pt")
    run, data = RunSettings(source={"name": "x", "digest": "0"}), blobs(5)
    subject = Subject(run, opened(keep_dropout=True), *data, *data)
    rows = lipschitz.evaluate(subject, LipschitzEvaluation(lipschitz={"samples": 3, "prior_samples": [2]})).metrics
    assert {row["metric"].partition("_")[0] for row in rows} == {"jacobian", "linear", "posterior", "product"}


class Runs:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (
            lambda s: {k: v for k, v in s.items() if k != "norm.running_var"},
            {},
            r"w.pt .* lacks norm.running_var \[2\]",
        ),
        (lambda s: s | {"out.bias": torch.ones(10)}, {}, r"out.bias is \[10\], not \[3\]"),
        (lambda s: s | {"fc.bias": torch.ones(1)}, {}, "no place for fc.bias"),
        (lambda s: s | {"out.bias": torch.ones(3) / 0}, {}, "out.bias is not finite"),
        (lambda s: {"state_dict": {"module": s}}, {}, "`prefix: state_dict.module.`"),
        (lambda s: {"model": s, "ema": s}, {}, "`prefix: model.` or `prefix: ema.`"),
        (lambda s: s | {"out.bias": torch.ones(3, device="meta")}, {}, "out.bias has a shape but no values"),
        (lambda s: torch.ones(3), {}, "lacks conv.weight"),
        (lambda s: s, {"prefix": "model"}, "Its keys are conv.weight"),
        (lambda s: s | {"out.bias": torch.ones(3) * 1j}, {}, "out.bias is torch.complex64"),
        (lambda s: s | {"temperature": 3.0}, {}, "no place for temperature"),
        (lambda s: s | {"arguments": argparse.Namespace()}, {}, r"no place for arguments \(argparse.Namespace\)"),
        (lambda s: s | {"mean.out.bias": torch.ones(3)}, {}, "gives out.bias a second value"),
        (lambda s: s | {"norm.running_var": -torch.ones(2)}, {}, "not finite under the weights in w.pt"),
        (lambda s: torch.nn.Linear(2, 2), {}, "holds torch.nn.modules.linear.Linear"),
        (lambda s: Runs(), {}, r"holds \w+\.mkdir"),
        (lambda s: {"mean": s, "std": {"out.bias": -torch.ones(3)}}, {}, "std.out.bias is negative"),
        (lambda s: {"mean": s, "std": {"out.bias": torch.ones(4)}}, {}, r"std.out.bias is \[4\]"),
        (lambda s: [s, s], {"keep_dropout": True}, "only from one of these"),
        (lambda s: s, {"sha256": "0"}, "changed after the command started"),
        (lambda s: s, {"model": {"options": {"noise": "unseeded"}}}, "does not follow torch's seed"),
    ],
)
def test_what_does_not_fit_is_named(net, opened, spoil, options, message):
    torch.save(spoil(dict(net().state_dict())), "w.pt")
    with pytest.raises(LipbnnError, match=message):
        opened(**options)
    assert not Path("ran").exists()


def test_seeds_that_share_their_weights_get_a_note(net, opened, caplog):
    torch.save(net().state_dict(), "w.pt")
    opened(seed=1)
    assert "same for every seed" in caplog.text
