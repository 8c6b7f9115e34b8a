"""A user's module is handled, or named before any training."""

from pathlib import Path

import pytest
import torch

import lipbnn
from lipbnn.evaluation import certificate, lipschitz
from lipbnn.evaluation.fitness import try_module
from lipbnn.evaluation.record import Subject
from lipbnn.inference.job import fit
from lipbnn.inference.problem import Problem
from lipbnn.inference.vi.loop import train
from lipbnn.model.build import build_network
from lipbnn.model.posterior import MeanField
from lipbnn.model.stored import save
from lipbnn.settings.attack import AttackSettings
from lipbnn.settings.evaluation import AttackEvaluation, CertificateEvaluation, LipschitzEvaluation
from lipbnn.settings.model import ModelSettings
from lipbnn.settings.run import RunSettings

FILE = Path(__file__).with_name("own_models.py")
ATTACK = AttackEvaluation(attacks=AttackSettings(method="pgd_sign").resolve())
CERTIFICATE = CertificateEvaluation(certificate={"samples": 2, "images": 10, "epsilon": 0.02})
BRACKET = LipschitzEvaluation(lipschitz={"bracket": True, "bracket_samples": 2, "samples": 2})


def own(name, **options):
    return ModelSettings(name=f"{FILE}:{name}", options=options)


def around(how):
    return own("Around", how=how)


@pytest.fixture
def attempt(blobs):
    def make(model, evaluations=None, **settings):
        run = RunSettings(source={"name": "blobs", "digest": "0"}, model=model, **settings)
        try_module(run, evaluations or [ATTACK, LipschitzEvaluation()], blobs(8)[0], "abc")

    return make


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (around("softmax"), "Remove the softmax"),
        (around("softmax at evaluation"), "Remove the softmax"),
        (around("softmax in training"), "Remove the softmax"),
        (around("sigmoid"), "Remove the sigmoid"),
        (around("percent"), "Remove the softmax"),
        (around("softmax twice"), "Remove the softmax"),
        (around("softmax by hand"), "Remove the softmax"),
        (around("sigmoid by hand"), "Remove the sigmoid"),
        (own("OwnSpectralNorm"), "computes norm from its weights"),
        (around("place in the batch"), "in another batch"),
        (around("batch mean"), "in another batch"),
        (around("batch maximum"), "in another batch"),
        (around("batch size"), "in another batch"),
        (own("batch_norm", tracks=False), "in another batch"),
        (around("lasting dropout"), "draws random numbers at evaluation"),
        (around("other noise"), "the same images again"),
        (around("unregistered"), "register_buffer"),
        (around("root of a weight"), "not finite"),
        (around("no gradient"), "which the attacks follow"),
        (around("clipped weights"), "changes its parameters"),
    ],
)
def test_what_would_make_a_number_wrong_is_refused(attempt, model, words):
    with pytest.raises(lipbnn.LipbnnError, match=rf"own_models\.py:\w+ .*{words}"):
        attempt(model)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (around("log-softmax"), "log-probabilities"),
        (around("dropout"), "in training only"),
        (own("with_dropout"), "in training only"),
        (around("lasting dropout"), "hold that noise"),
        (around("squeezed"), "batch of one image"),
        (around("rounded"), "overstate its robustness"),
        (own("pretrained"), "values for 1.weight, but"),
        (own("pretrained", freeze=True), "no prior: 1.weight, 1.bias"),
        (own("parametrized"), "leave out: 1.parametrizations.weight"),
        (own("spectral_hook"), "leave out: 1.weight_orig"),
    ],
)
def test_what_changes_a_numbers_meaning_is_said(attempt, caplog, model, words):
    attempt(model, [ATTACK])
    assert words in caplog.text


def test_parameters_that_learn_nothing_are_named(attempt, caplog):
    attempt(around("no gradient"), [AttackEvaluation()])
    assert "no gradient to layers.1.weight, layers.1.bias, so" in caplog.text


@pytest.mark.parametrize(
    "model", [own("plain"), around("in place"), own("hooked"), own("TwoNames"), own("batch_norm", tracks=True)]
)
def test_a_sound_module_passes_in_silence(attempt, caplog, model):
    attempt(model, sebr_lambda=0.1)
    assert not caplog.records


def test_what_a_module_cannot_give_is_refused_before_training(attempt):
    for evaluation in (CERTIFICATE, BRACKET):
        attempt(own("with_dropout"), [evaluation])
        attempt(own("parametrized"), [evaluation])
        with pytest.raises(lipbnn.LipbnnError, match=r"cannot bound the model .*: it calls `layer_norm`"):
            attempt(own("layer_norm"), [evaluation])
    with pytest.raises(lipbnn.LipbnnError, match="too few for the penalty"):
        attempt(own("spectral_hook"), sebr_lambda=0.1)


@pytest.mark.parametrize("model", [around("in place"), around("squeezed"), own("hooked"), own("TwoNames")])
@pytest.mark.parametrize("count", [1, 5])
def test_a_quirk_changes_no_logit_and_no_image(random_posterior, blobs, model, count):
    images = blobs(count)[0]
    given = images.clone().requires_grad_()
    found, expected = (random_posterior(m).logits(given, 3, torch.manual_seed(0)) for m in (model, around("shifted")))
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(logits.sum(), given)[0] for logits in (found, expected)))
    assert torch.equal(given, images)


@pytest.mark.parametrize("model", [own("spectral_hook"), own("parametrized"), own("backbone"), own("TwoNames")])
def test_it_trains_and_opens_as_it_was(new_trainer, tmp_path, model):
    trainer = new_trainer(model=model, seed=3, training={"epochs": 15, "learning_rate": 0.05, "kl_weight": 0.01})
    history = list(train(trainer))
    assert history[-1]["nll"] < 0.8 * history[0]["nll"]
    save(tmp_path, trainer.posterior(), model, "abc")
    opened = lipbnn.load(tmp_path)
    torch.testing.assert_close(*(p.mean_logits(trainer.images) for p in (opened.posterior, trainer.posterior())))
    assert opened.predictor(2)(trainer.images).isfinite().all()


@pytest.mark.parametrize("hook", [False, True])
@pytest.mark.parametrize("inference", ["vi", {"name": "ensemble", "options": {"members": 2}}], ids=["vi", "ensemble"])
def test_a_spectrally_normalised_network_is_1_lipschitz_under_any_weights(attempt, blobs, tmp_path, hook, inference):
    settings = {"model": own("spectral", hook=hook), "inference": inference, "training": {"epochs": 2}}
    attempt(**settings)
    run, (images, labels) = RunSettings(source={"name": "blobs", "digest": "0"}, **settings), blobs()
    save(tmp_path, fit(Problem(run, images, labels, 3)), run.model, "abc")
    posterior, draws = lipbnn.load(tmp_path).posterior, torch.Generator().manual_seed(0)
    network = posterior.network
    for weights in (*posterior.draw(2, draws).weights, *torch.randn(5, network.size, generator=draws)):
        parts = dict(zip((slot.name for slot in network.slots), network.unflatten(weights), strict=True))
        first, last = (part / torch.linalg.svdvals(part)[0] for part in parts.values() if part.dim() == 2)
        expected = (images.flatten(1) @ first.T + parts["1.bias"]).relu() @ last.T + parts["3.bias"]
        torch.testing.assert_close(network(images, weights), expected)


def test_members_that_could_not_share_their_buffers_are_refused_before_training(attempt):
    attempt(own("batch_norm", tracks=True), inference="ensemble")
    with pytest.raises(lipbnn.LipbnnError, match=r"members differ in 2\.running_mean"):
        attempt(own("batch_norm", tracks=True, affine=False), inference="ensemble")


def test_a_frozen_backbone_keeps_its_values_and_statistics(new_trainer):
    trainer = new_trainer(model=own("backbone"))
    expected = build_network(own("backbone"), (1, 4, 4), 3).body[0](trainer.images).flatten(1)
    list(train(trainer))
    weight, bias = trainer.network.unflatten(trainer.mean)
    torch.testing.assert_close(trainer.posterior().mean_logits(trainer.images), expected @ weight.T + bias)


def test_the_means_start_from_the_module_when_asked_to(new_trainer, attempt, caplog):
    trainer = new_trainer(model=own("pretrained"), training={"initial_mean": "module"})
    torch.testing.assert_close(trainer.posterior().mean_logits(trainer.images), trainer.network.body(trainer.images))
    attempt(own("pretrained"), training={"initial_mean": "module"})
    assert not caplog.records


def test_a_run_that_learned_its_frozen_parameters_opens_whole_and_says_so(random_posterior, blobs, tmp_path, caplog):
    posterior, images = random_posterior(own("pretrained")), blobs()[0]
    save(tmp_path, posterior, own("pretrained", freeze=True), "abc")
    assert torch.equal(lipbnn.load(tmp_path).posterior.mean_logits(images), posterior.mean_logits(images))
    assert "this run learned them" in caplog.text


def measured(model, posterior, images, *evaluations):
    run = RunSettings(source={"name": "blobs", "digest": "0"}, model=model)
    labels = posterior.mean_logits(images).argmax(1)
    subject, kinds = (
        Subject(run, posterior, images, labels, images, labels),
        {"lipschitz": lipschitz, "certificate": certificate},
    )
    rows = [row for evaluation in evaluations for row in kinds[evaluation.kind].evaluate(subject, evaluation).metrics]
    return {row["metric"]: row["value"] for row in rows if not row["metric"].startswith("prior")}


@pytest.mark.parametrize("model", [own("with_dropout"), own("pretrained", freeze=True)])
def test_dropout_and_frozen_layers_are_bounded_like_their_plain_twin(blobs, model):
    def bounds(model, weights=None):
        network = build_network(model, (1, 4, 4), 3)
        if weights is None:
            weights = torch.nn.utils.parameters_to_vector(network.body.parameters()).detach()
        mean = weights[-network.size :]
        return weights, measured(model, MeanField(network, mean, 0 * mean), blobs(10)[0], CERTIFICATE, BRACKET)

    weights, found = bounds(model)
    assert found == pytest.approx(bounds(own("plain"), weights)[1], rel=1e-2)


def test_a_matrix_that_serves_twice_is_not_independent_of_itself(blobs):
    network = build_network(own("tied"), (1, 4, 4), 3)
    mean, std = torch.zeros(network.size), torch.zeros(network.size)
    mean[0] = mean[19] = std[17] = 1  # The expected logit is E w² = 1 times a pixel, while (E |w|)² is 2 / π.
    evaluation = LipschitzEvaluation(lipschitz={"norm_samples": 400, "samples": 1})
    found = measured(own("tied"), MeanField(network, mean, std), blobs(3)[0], evaluation)
    assert found["product_bound"] == pytest.approx(1, abs=0.2)
