"""Safe, broken or undecided, for each image and radius: an attack first, and then a proof for what it leaves."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from lipbnn.attacks.catalogue import run_attack
from lipbnn.bounds.ball import Ball
from lipbnn.bounds.exact.search import decide
from lipbnn.bounds.predictive.draws import Draws
from lipbnn.bounds.predictive.pool import prove_pool
from lipbnn.bounds.predictive.proof import prove, refute
from lipbnn.bounds.radius import label_lead
from lipbnn.bounds.tracing import graph_of
from lipbnn.errors import LipbnnError
from lipbnn.model.posterior import Ensemble, FixedPredictor, Posterior, Sampler, Samples
from lipbnn.model.predictive import fixed_logits, log_predictive
from lipbnn.settings.attack import AttackSettings, Average, PredictionSettings
from lipbnn.settings.bounds import CHAIN, PredictiveSettings, affordable_draws

BROKEN, UNDECIDED, SAFE = -1, 0, 1
ANSWERS = {"broken": BROKEN, "undecided": UNDECIDED, "safe": SAFE}
BATCH = 50
"""So many images are taken up at a time."""
Step = Callable[[Tensor, Tensor, float, Tensor], Tensor]
"""Answers for images, labels and a radius. Its last argument marks the images that were safe at all smaller radii."""
Progress = Callable[[int], object]


def predictive_answers(
    posterior: Posterior,
    images: Tensor,
    labels: Tensor,
    settings: PredictiveSettings,
    generator: torch.Generator,
    done: Progress = lambda count: None,
) -> Tensor:
    """[radii, N], for the exact mean of the probabilities. Any of an image's answers is wrong with at most `error`."""
    if posterior.size:
        if isinstance(posterior, Samples) and posterior.chains < posterior.size:
            raise LipbnnError(f"The exact predictive {CHAIN}")
        members = posterior.draw(posterior.size, generator)
        return fixed_answers(members, "probabilities", images, labels, settings, generator, done)
    draws = Draws(posterior, images, generator)
    most = settings.draws or affordable_draws(draws.example.layer_shapes())
    attack = {"gradient_samples": 32, "restarts": 1, "queries": 0, "prediction": {"samples": min(most, 500)}}

    def step(images: Tensor, labels: Tensor, epsilon: float, so_far: Tensor) -> Tensor:
        ball = Ball.around(images, epsilon, settings.norm)
        points = _attacked(posterior, images, labels, ball, generator, **attack)
        # A proof is only tried after those at all smaller radii, so they share one error. The attacks each have a part.
        broken = refute(posterior, points, labels, settings.error / 2 / len(settings.epsilon), 4 * most, generator)
        answers, left = broken * BROKEN, so_far & ~broken
        answers[left] = SAFE * prove(draws, ball[left], labels[left], settings.error / 2, most)
        done(len(images))
        return answers

    return _by_radius(step, images, labels, settings.epsilon, done)


def fixed_answers(
    ensemble: Ensemble,
    average: Average,
    images: Tensor,
    labels: Tensor,
    settings: PredictiveSettings,
    generator: torch.Generator,
    done: Progress,
) -> Tensor:
    """[radii, N], for these very networks. No answer is left to chance."""
    average = "logits" if len(ensemble) == 1 else average
    groups = [ensemble.weights] if average == "logits" else ensemble.weights.split(1)
    graphs = [graph_of(Ensemble(ensemble.network, weights), images, leads_only=True) for weights in groups]
    prediction = PredictionSettings(samples=len(ensemble), average=average)

    def step(images: Tensor, labels: Tensor, epsilon: float, so_far: Tensor) -> Tensor:
        ball = Ball.around(images, epsilon, settings.norm)
        points = _attacked(FixedPredictor(ensemble), images, labels, ball, generator, prediction=prediction)
        scores = torch.cat([log_predictive(logits.double(), average) for _, logits in fixed_logits(ensemble, points)])
        answers = (label_lead(scores, labels) <= 0) * BROKEN
        for index, label in enumerate(labels):
            own, is_open = ball[index : index + 1], so_far[index] and answers[index] != BROKEN
            if is_open and average == "logits":
                answers[index] = ANSWERS[decide(graphs[0], ensemble, own, label, settings.nodes).answer]
            elif is_open:
                answers[index] = SAFE * prove_pool(graphs, own, label, settings.nodes)
            done(1)
        return answers

    return _by_radius(step, images, labels, settings.epsilon, done)


def _by_radius(step: Step, images: Tensor, labels: Tensor, radii: Sequence[float], done: Progress) -> Tensor:
    """The radii rise, so an image that is broken at one is broken at the next."""
    answers = [torch.full_like(labels, SAFE)]
    for epsilon in radii:
        before, own = answers[-1], torch.full_like(labels, BROKEN)
        left = (before != BROKEN).nonzero()[:, 0]
        done(len(labels) - len(left))
        for part in left.split(BATCH) if len(left) else ():
            own[part] = step(images[part], labels[part], epsilon, before[part] == SAFE)
        answers.append(own)
    return torch.stack(answers[1:])


def _attacked(
    sampler: Sampler, images: Tensor, labels: Tensor, ball: Ball, generator: torch.Generator, **options: object
) -> Tensor:
    """The adaptive attack's images, which float32 must not have rounded out of the ball."""
    epsilon = ball.radii[0].item()
    given = {"method": "adaptive", "epsilon": epsilon, "norm": ball.norm, **options}
    (attack,) = AttackSettings.model_validate(given).resolve()
    steps = run_attack(sampler, images, labels, epsilon, attack, generator).flatten(1) - ball.center
    return ball.rounded_inward(ball.center + ball.nearest(steps[:, None])[:, 0]).view_as(images)
