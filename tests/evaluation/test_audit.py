"""`lipbnn.audit`, as a user calls it."""

import copy
import random
import re
import threading
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import batch_norm, cross_entropy, dropout

import lipbnn
from lipbnn import columns
from lipbnn.evaluation import attack, audit
from lipbnn.evaluation.foreign import device_of
from lipbnn.evaluation.record import Subject
from lipbnn.model.stored import TrainedModel
from lipbnn.settings.attack import METHODS, AttackSettings, PredictionSettings
from lipbnn.settings.evaluation import AttackEvaluation
from lipbnn.settings.run import RunSettings

IMAGES = 0.25 + 0.5 * torch.rand(60, 1, 3, 3, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def short(monkeypatch):
    monkeypatch.setattr(audit, "ONE_NETWORK", {"steps": 10, "restarts": 1, "queries": 20})


@pytest.fixture
def unchecked(monkeypatch):
    """The masking checks take most of the time."""
    monkeypatch.setattr(audit, "add_masking", lambda *_: None)


class Applying(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, inputs):
        return self.function(inputs)


class OwnNorm(nn.Module):
    """A batch norm of no class of torch's."""

    def __init__(self, noise=0):
        super().__init__()
        self.noise = noise
        self.register_buffer("mean", torch.tensor([0.3, -0.2]))
        self.register_buffer("variance", torch.tensor([2.0, 3.0]))

    def forward(self, inputs):
        return dropout(batch_norm(inputs, self.mean, self.variance, training=self.training), self.noise, self.training)


class Noisy(nn.Module):
    """Adds a standard normal number to the first logit, drawn as `how` says."""

    def __init__(self, how):
        super().__init__()
        self.how = how
        self.of_torch, self.of_numpy = torch.Generator(), np.random.default_rng()
        self.register_buffer("last", torch.zeros(()))

    def forward(self, logits):
        draw = {
            "torch": lambda: torch.randn(len(logits)),
            "times the mode": lambda: torch.randn(()) * self.training,
            "into a buffer": lambda: self.last.normal_().clone() if self.training else 0,
            "numpy": np.random.randn,
            "python": lambda: random.gauss(0, 1),
            "own torch generator": lambda: torch.randn((), generator=self.of_torch),
            "own numpy generator": self.of_numpy.standard_normal,
        }[self.how]()
        return logits + torch.as_tensor(draw).reshape(-1, 1) * torch.tensor([1.0, 0])


def nan_for_the_second_image(images):
    return images / (images != IMAGES[1])


def by_place(logits):
    return logits * (1 + torch.arange(len(logits)) % 4)[:, None]


def linear(*last, first=None, seed=0, classes=2):
    layer = nn.Linear(9, classes)
    with torch.no_grad():
        layer.weight.normal_(0, 4, generator=torch.Generator().manual_seed(seed))
        layer.bias.copy_(-layer.weight.sum(1) / 2)
    return nn.Sequential(first or nn.Identity(), nn.Flatten(), layer, *last).eval()


LABELS = linear()(IMAGES).argmax(1)


def values(model, images=IMAGES, labels=LABELS, **options):
    frame = lipbnn.audit(model, images, labels, **{"epsilon": 0.03, "progress": False, **options})
    attacked = frame[frame["metric"] == "adversarial_accuracy"].iloc[0]
    return dict(zip(frame["metric"], frame["value"], strict=True)) | dict(attacked[["knows", "samples"]]) | frame.attrs


@pytest.mark.parametrize(("norm", "dual", "epsilon"), [("inf", 1, "8/255"), (2, 2, 0.1)])
def test_a_linear_model_has_its_closed_form(norm, dual, epsilon, capsys):
    model = linear()
    frame = lipbnn.audit(model, IMAGES, LABELS, epsilon, norm)
    found, logits = frame.groupby("metric")["value"].max(), model(IMAGES).detach()
    reach = frame["epsilon"].max() * (model[2].weight[0] - model[2].weight[1]).norm(dual)
    robust = ((logits[:, 0] - logits[:, 1]).abs() > reach).float().mean().item()
    assert 0.2 < robust < 0.8
    expected = [1, robust, cross_entropy(logits, LABELS).item(), 0]
    assert list(found[["clean_accuracy", "adversarial_accuracy", "nll", "masking_flagged"]]) == pytest.approx(expected)
    assert list(frame) == ["experiment", *columns.COORDINATES, *columns.METRICS] and "ece" in found
    weight = model[2].weight.detach()
    radii = (logits[:, 0] - logits[:, 1]).abs() / (weight[0] - weight[1]).norm(1)
    assert found["jacobian_norm"] == pytest.approx(torch.linalg.svdvals(weight)[0].item(), rel=1e-5)
    assert found["linear_radius"] == pytest.approx(radii.quantile(0.5).item(), rel=1e-4)
    assert set(frame["norm"].dropna()) == {str(norm)}
    shown, summary = capsys.readouterr(), frame.attrs["summary"]
    assert "done" in shown.err and shown.err.endswith(summary + "\n") and not shown.out
    _, clean, _, _, attacked, masking = summary.splitlines()
    assert "100.0%" in clean and f"{robust:.1%} at ε = {epsilon}" in attacked and "no sign" in masking


def test_the_model_the_data_and_torch_are_left_as_they_were(unchecked, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = linear(nn.BatchNorm1d(2), first=Applying(lambda images: images.mul_(1.01))).train()
    model.cached = 2 * model[2].weight
    state, images, drawn = copy.deepcopy(model.state_dict()), IMAGES.clone(), torch.get_rng_state()
    with torch.inference_mode():
        found = values(model, images)
    torch.testing.assert_close(
        (model.state_dict(), images, torch.get_rng_state()), (state, IMAGES, drawn), atol=0, rtol=0
    )
    assert all(layer.training and not layer._forward_hooks for layer in model.modules())
    assert all(parameter.requires_grad and parameter.grad is None for parameter in model.parameters())
    assert found["samples"] == 1 and not list(tmp_path.iterdir())


def test_any_shape_type_and_wrapping_gives_the_same_numbers(unchecked):
    expected = values(linear())
    for found in (
        values(linear().double(), IMAGES.double().numpy(), LABELS.tolist()),
        values(linear()[2], IMAGES.flatten(1)),
        values([linear(nn.LogSoftmax(1))], IMAGES[:, 0], LABELS.int()),
    ):
        assert [found[name] for name in ("nll", "adversarial_accuracy")] == pytest.approx(
            [expected["nll"], expected["adversarial_accuracy"]], rel=1e-4
        )


def test_a_list_averages_its_members_probabilities(unchecked):
    members = [linear(), linear(nn.Tanh(), seed=1), linear(seed=2)]
    probabilities = torch.stack([member(IMAGES).softmax(1) for member in members]).mean(0).detach()
    found = values(members)
    assert found["nll"] == pytest.approx(cross_entropy(probabilities.log(), LABELS).item(), rel=1e-5)
    assert (found["knows"], found["samples"], values(members, knows="posterior")["samples"]) == ("samples", 3, 2)


@pytest.mark.parametrize("knows", [None, "samples"])
def test_monte_carlo_dropout_is_a_posterior_that_follows_the_seed(unchecked, knows):
    model = linear(first=nn.Dropout(0.05))
    model[0].train()
    first, again = (values(model, IMAGES[:8], LABELS[:8], samples=3, knows=knows, epsilon=0.3) for _ in range(2))
    assert first == again and first["nll"] != values(model, IMAGES[:8], LABELS[:8], samples=3, epsilon=0, seed=1)["nll"]
    assert (first["knows"], first["samples"]) == (knows or "posterior", 3)
    assert first["epistemic_uncertainty"] > 0.01 and first["adversarial_accuracy"] == 0


def epistemic(draws):
    entropy = torch.special.entr
    return (entropy(draws.mean(0)).sum(1) - entropy(draws).sum(2).mean(0)).mean().item()


@pytest.mark.parametrize(
    "how", ["torch", "times the mode", "into a buffer", "numpy", "python", "own torch generator", "own numpy generator"]
)
def test_noise_is_kept_however_it_is_made_while_batch_norm_uses_its_statistics(how):
    model, images = linear(OwnNorm(), nn.BatchNorm1d(2), Noisy(how)).train(), IMAGES[:12]
    quantiles = torch.special.ndtri(torch.linspace(0.0005, 0.9995, 1000))
    logits = copy.deepcopy(model[:-1]).eval()(images).detach() + quantiles.view(-1, 1, 1) * torch.tensor([1.0, 0])
    found, again = (values(model, images, LABELS[:12], epsilon=0, samples=300) for _ in range(2))
    assert found == again
    assert found["epistemic_uncertainty"] == pytest.approx(epistemic(logits.softmax(2)), rel=0.2)
    assert found["nll"] == pytest.approx(cross_entropy(logits.softmax(2).mean(0).log(), LABELS[:12]).item(), rel=0.1)
    assert how != "into a buffer" or values(model.eval(), epsilon=0)["samples"] == 1


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("wrap", [lambda model: model, torch.jit.script, lambda model: nn.Sequential(model)])
def test_dropout_acts_in_any_wrapping_as_it_does_in_the_model(wrap):
    model = linear(nn.BatchNorm1d(2), first=nn.Dropout(0.1))
    model[0].train()
    with torch.random.fork_rng():
        torch.manual_seed(0)
        expected = epistemic(model(IMAGES.repeat(100, 1, 1, 1)).softmax(1).view(100, -1, 2))
    for given in (wrap(model), wrap(copy.deepcopy(model).train())):
        assert values(given, epsilon=0)["epistemic_uncertainty"] == pytest.approx(expected, rel=0.1)


def test_a_transformers_fast_path_does_not_skip_the_dropout_that_was_switched_on():
    layer = nn.TransformerEncoderLayer(4, 2, 4, dropout=0.3, batch_first=True)
    model = nn.Sequential(
        nn.Flatten(), nn.Linear(9, 12), nn.Unflatten(1, (3, 4)), layer, nn.Flatten(), nn.Linear(12, 2)
    )
    assert values(model.eval(), epsilon=0)["samples"] == 1
    layer.dropout1.train()
    assert values(model, epsilon=0, samples=3)["samples"] == 3


def test_rare_noise_and_noisy_members_of_a_list_are_kept():
    rare = linear(Applying(lambda logits: -logits if random.random() < 0.05 else logits))
    for model, share in ((rare, 0.05), ([linear(), rare], 0.025)):
        logits = linear()(IMAGES).detach()
        expected = torch.lerp(logits.softmax(1), (-logits).softmax(1), share)
        found = values(model, epsilon=0, samples=1000)
        assert found["nll"] == pytest.approx(cross_entropy(expected.log(), LABELS).item(), abs=0.012)


def test_noise_that_follows_no_seed_is_kept_but_gives_no_fixed_draws():
    unseeded = np.random.default_rng(0)
    model = linear(Applying(lambda logits: logits + torch.tensor(unseeded.normal(size=2)).float()))
    found = values(model, epsilon=0)
    assert found["epistemic_uncertainty"] > 0.05 and "cannot be repeated" in found["notes"][0]
    with pytest.raises(lipbnn.LipbnnError, match="no draw of it can be repeated"):
        values(model, knows="samples")


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_deterministic_model_is_one_network_in_any_form():
    spectral = linear()
    nn.utils.spectral_norm(spectral[2])
    for given, twin in [
        (torch.jit.freeze(torch.jit.script(linear())), linear()),
        (linear(Applying(torch.squeeze)), linear()),
        (linear(Applying(lambda x: x * x.softmax(1))), None),
        (linear(Applying(lambda x: (x.sigmoid()[:, :, None] * (torch.eye(2) - 0.3)).sum(1))), None),
        (linear(OwnNorm()).train(), linear(OwnNorm()).eval()),
        (spectral.train(), copy.deepcopy(spectral).eval()),
    ]:
        found, expected = values(given, epsilon=0), cross_entropy((twin or given)(IMAGES), LABELS).item()
        assert (found["samples"], found["nll"]) == (1, pytest.approx(expected, rel=1e-4))


@pytest.mark.parametrize("radii", [np.array([0, 0.1]), torch.tensor([0, 0.1]), [np.float32(0), torch.tensor(0.1)]])
def test_radii_may_be_arrays(unchecked, radii):
    frame = lipbnn.audit(linear(), IMAGES, LABELS, radii, samples=np.int64(3), seed=np.int64(1), progress=False)
    assert list(frame["epsilon"].dropna().unique()) == [0, 0.1]


def test_a_gradient_that_is_nan_at_black_pixels_ends_no_check():
    images = IMAGES.clone()
    images[..., 0, 0] = 0
    rooted = linear(first=Applying(lambda x: x.sqrt().square()))
    found, expected = (values(model, images, norm=2, epsilon=0.1) for model in (rooted, linear()))
    assert found["adversarial_accuracy"] == pytest.approx(expected["adversarial_accuracy"], abs=0.05)


def test_it_computes_in_full_precision_and_puts_the_callers_settings_back(monkeypatch, request):
    def state():
        backends = torch.backends
        flags = backends.cudnn.deterministic, backends.cudnn.benchmark, torch.is_autocast_enabled("cpu")
        return backends.cuda.matmul.fp32_precision, backends.cudnn.conv.fp32_precision, *flags

    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision("high")
    seen = set()
    with torch.autocast("cpu"):
        before = state()
        values(linear(Applying(lambda logits: seen.add(state()) or logits)), epsilon=0)
        assert state() == before and torch.get_float32_matmul_precision() == "high"
    assert seen == {("ieee", "ieee", True, False, False)}


def test_a_device_without_float64_is_left_for_the_cpu():
    assert device_of([nn.Flatten()], torch.device("mps")) == torch.device("cpu")


def test_a_stored_run_gets_the_numbers_of_a_study(unchecked, random_posterior):
    posterior = random_posterior(shape=(1, 3, 3), classes=2)
    run, prediction = RunSettings(source={"name": "x", "digest": "0"}, seed=4), PredictionSettings(samples=5)
    job = AttackEvaluation(
        prediction=prediction, attacks=AttackSettings(method="adaptive", epsilon=0.03).resolve(prediction)
    )
    rows = attack.evaluate(Subject(run, posterior, IMAGES, LABELS, IMAGES, LABELS), job).metrics
    found = values(TrainedModel(posterior, ("a", "b")), samples=5, seed=4)
    assert all(found[row["metric"]] == row["value"] for row in rows[2:])


def test_masked_gradients_are_flagged_and_the_search_still_breaks_the_model():
    found = values(linear(first=Applying(lambda images: (255 * images).round() / 255)), epsilon=0.1)
    assert found["masking_flagged"] == 1 and any("zero_gradients" in note for note in found["notes"])
    assert found["adversarial_accuracy"] < 0.3
    assert re.search("suspected.*zero_gradients at ε = 0.1", found["summary"].splitlines()[-1])


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_function_gets_the_numbers_of_its_module_and_leaves_that_as_it_was(unchecked, monkeypatch, noise):
    monkeypatch.setitem(METHODS, "adaptive", METHODS["adaptive"] | {"steps": 3, "restarts": 1, "queries": 3})
    model, lock = linear(nn.BatchNorm1d(2), first=nn.Dropout(noise)).train(), threading.Lock()  # No lock can be copied.
    state = copy.deepcopy(model.state_dict())

    def function(images):
        with lock:
            return model(images)

    found, expected = (values(one, IMAGES[:10], LABELS[:10], samples=4) for one in (function, model))
    assert found | {"notes": []} == expected | {"notes": []} and found["samples"] == (4 if noise else 1)
    torch.testing.assert_close(model.state_dict(), state, atol=0, rtol=0)
    assert all(layer.training for layer in model.modules()) and all(p.grad is None for p in model.parameters())
    assert not torch.nn.modules.module._has_any_global_hook()


def test_the_buffers_that_a_functions_layers_change_are_put_back_even_after_a_refusal():
    class Counting(nn.Module):
        def forward(self, logits):
            self.calls = self.calls + 1
            return logits

    model = linear(OwnNorm(), Noisy("into a buffer"), Counting()).train()
    model[-1].register_buffer("calls", torch.zeros(()))
    state = copy.deepcopy(model.state_dict())
    with pytest.raises(lipbnn.LipbnnError, match="in another batch"):
        values(lambda images: model(images))
    torch.testing.assert_close(model.state_dict(), state, atol=0, rtol=0)


def test_a_function_may_map_over_members_and_a_list_may_hold_functions():
    members = [linear(nn.BatchNorm1d(2), seed=seed) for seed in range(2)]
    stacked, call = torch.func.stack_module_state(members), partial(torch.func.functional_call, members[0])
    logits = torch.stack([member(IMAGES) for member in members]).detach()
    for model, expected in [
        (lambda x: torch.vmap(call, (0, None))(stacked, x).mean(0), logits.mean(0)),
        ([members[0], lambda x: members[1](x)], logits.softmax(2).mean(0).log()),
    ]:
        assert values(model, epsilon=0)["nll"] == pytest.approx(cross_entropy(expected, LABELS).item(), rel=1e-5)


def test_the_logarithm_of_probabilities_serves_as_logits_even_if_the_attack_makes_them_underflow(unchecked):
    model = linear(Applying(lambda logits: 11 * logits))
    found, expected = (values(one, epsilon=1) for one in (lambda x: model(x).softmax(1).log(), model))
    for name in ("nll", "total_uncertainty", "adversarial_accuracy", "adversarial_total_uncertainty"):
        assert found[name] == pytest.approx(expected[name], abs=1e-5)
    assert expected["adversarial_loss"] > 104 >= found["adversarial_loss"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": linear(nn.Softmax(1))}, "returns probabilities"),
        ({"model": linear(Applying(lambda x: (x, 0)))}, "not to a tuple"),
        ({"model": linear(classes=1)}, "two or more classes"),
        ({"model": linear(Applying(lambda x: x / 0))}, "not finite"),
        ({"model": linear(Applying(lambda x: x - x.mean(0)))}, "other logits in another batch"),
        ({"model": linear(first=Applying(torch.Tensor.detach))}, "no gradient with respect to its images"),
        ({"model": [linear(), linear(classes=3)]}, "different numbers of classes"),
        ({"model": [linear(), linear(nn.Softmax(1))]}, "Member 1 of the model returns probabilities"),
        ({"model": linear(Applying(lambda x: 100 * x.softmax(1)))}, "Remove the softmax"),
        ({"model": linear(Applying(lambda x: (x / 100).softmax(1)), nn.LogSoftmax(1))}, "Remove the softmax"),
        ({"model": linear(Applying(lambda x: 9**x / (9**x).sum(1, keepdim=True)), nn.LogSoftmax(1))}, "the softmax"),
        ({"model": linear(Applying(lambda x: (x / 100).log_softmax(1).exp() - 1))}, "Remove the softmax"),
        ({"model": linear(Applying(lambda x: (x / 100).softmax(1).sqrt()))}, "Remove the softmax"),
        ({"model": linear(Applying(lambda x: x.softmax(1)[:, :2]), classes=3)}, "Remove the softmax"),
        ({"model": linear(Applying(lambda x: (x / 100).softmax(1)[:, [1, 0]].log_softmax(1)))}, "Remove the softmax"),
        ({"model": linear(Applying(lambda x: (x / 100)[None].softmax(2).mean(0).log_softmax(1)))}, "the softmax"),
        ({"model": linear(nn.Sigmoid())}, "Remove the sigmoid"),
        ({"model": linear(Applying(by_place))}, "in another place"),
        ({"model": linear(Applying(by_place), nn.Dropout(0.1)).train()}, "in another place"),
        ({"model": linear(Applying(lambda x: x.view(4, -1, 2).flatten(0, 1)))}, "fails on images"),
        ({"model": linear(first=Applying(nan_for_the_second_image))}, "the first of which is number 1"),
        ({"model": linear(OwnNorm(noise=0.1)).train()}, "in another batch"),
        ({"model": linear().state_dict()}, "not OrderedDict"),
        ({"model": lambda x: (1000 * linear()(x)).softmax(1).log()}, "probabilities that round to 0"),
        ({"model": nn.Flatten}, "not a class"),
        ({"model": lambda x: linear()(x).softmax(1)}, "returns probabilities"),
        ({"model": lambda x: linear()(x).softmax(1).log_softmax(1)}, "Remove the softmax"),
        ({"model": torch.no_grad()(lambda x: linear()(x))}, "no gradient with respect to its images"),
        ({"model": lambda x: linear()(x), "images": IMAGES.double()}, "as you passed them: in torch.float64"),
        ({"model": []}, "not an empty list"),
        ({"images": IMAGES[..., :2]}, "fails on images [8, 1, 3, 2]"),
        ({"images": (255 * IMAGES).byte()}, "Divide 8-bit images by 255"),
        ({"images": IMAGES - 0.5}, "Pass them unnormalised"),
        ({"images": IMAGES * np.nan}, "should lie in [0, 1]"),
        ({"images": IMAGES * np.nan, "bounds": None}, "should be finite"),
        ({"images": IMAGES - 0.5, "bounds": (0, None)}, "within their bounds, but at [0, 0, 0]"),
        ({"images": IMAGES * 1e6, "bounds": None}, "epsilon 0.03 is lost"),
        ({"bounds": 1}, "a pair (lower, upper)"),
        ({"bounds": (1, 0)}, "no lower bound above"),
        ({"bounds": (np.nan, 1)}, "no NaN"),
        ({"bounds": ("low", 1)}, "bounds should be a tensor or an array"),
        ({"bounds": ([0, 0], 1)}, "broadcast to one image [1, 3, 3], not [2]"),
        ({"bounds": (-1, 1), "epsilon": 3}, "at most 2, which spans the bounds"),
        ({"images": IMAGES[:0]}, "one image or more"),
        ({"images": "mnist"}, "a tensor or an array"),
        ({"labels": torch.eye(2)[LABELS]}, "one class for each of the 60 images"),
        ({"labels": LABELS + 1}, "labels go up to 2, but the model has 2 classes"),
        ({"labels": LABELS / 2}, "whole numbers"),
        ({"epsilon": 8}, "write 8/255"),
        ({"epsilon": -1}, "epsilon should be greater than or equal to 0, not -1"),
        ({"norm": 1}, "norm should be 'inf' or 2, not 1"),
        ({"knows": "all"}, "knows should be 'samples' or 'posterior'"),
        ({"samples": 0}, "samples should be greater than or equal to 1"),
    ],
)
def test_what_would_make_a_number_wrong_is_refused(change, message):
    with pytest.raises(lipbnn.LipbnnError, match=re.escape(message)):
        values(**{"model": linear(), **change})
