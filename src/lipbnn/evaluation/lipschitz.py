"""Estimates of, and bounds on, the Lipschitz constant of a run's mean logits."""

import logging
from math import inf, isfinite

import torch
from torch import Tensor

from lipbnn.bounds.lipschitz.ascent import lower_bound, steep_points
from lipbnn.bounds.lipschitz.averages import Draw, running_mean_logits
from lipbnn.bounds.lipschitz.eclipse import upper_bound
from lipbnn.bounds.lipschitz.mean_slope import mean_slope
from lipbnn.bounds.lipschitz.pairs import pairwise_lipschitz
from lipbnn.bounds.lipschitz.products import constants, frobenius_bound, has_own_layers, product_bound
from lipbnn.bounds.tracing import UnboundableError, graph_of, require_boundable
from lipbnn.evaluation.record import Record, Subject
from lipbnn.evaluation.slopes import RESOLUTION, add_jacobian, posterior_draws, posterior_logits
from lipbnn.model.network import Network
from lipbnn.model.priors import PRIORS, has_prior, make_prior
from lipbnn.settings.bounds import LipschitzSettings
from lipbnn.settings.evaluation import LipschitzEvaluation

log = logging.getLogger(__name__)


def check(network: Network, model: str, evaluation: LipschitzEvaluation) -> None:
    if evaluation.lipschitz.bracket:
        require_boundable(network, model, "lipschitz.bracket")


def evaluate(subject: Subject, evaluation: LipschitzEvaluation) -> Record:
    settings, network = evaluation.lipschitz, subject.posterior.network
    check(network, subject.run.model.name, evaluation)
    record = Record()
    with_prior = bool(settings.prior or settings.prior_samples) and network.has_weights and has_prior(subject.run)
    if settings.jacobian:
        add_jacobian(record, subject, settings.samples)
    _add_pairs(record, subject, settings, with_prior)
    _add_products(record, subject, settings, with_prior)
    if settings.bracket:
        _add_bracket(record, subject, settings)
    return record


def _add_pairs(record: Record, subject: Subject, settings: LipschitzSettings, with_prior: bool) -> None:
    network, images, samples = subject.posterior.network, subject.x_test, settings.samples
    drawn = subject.posterior.count(samples)
    counts = {samples, *settings.prior_samples}
    prior = running_mean_logits(network, _prior(subject, "pairs"), images, counts) if with_prior else {}
    posterior = posterior_logits(subject, drawn)

    def add(norm: float, functions: dict[tuple[str, int], Tensor]) -> None:
        finite = {key: logits for key, logits in functions.items() if logits.isfinite().all()}
        found = dict(zip(finite, pairwise_lipschitz(images, [*finite.values()], norm, RESOLUTION), strict=True))
        for metric, count in functions:
            _add_finite(record, metric, found.get((metric, count), inf), samples=count, images=len(images))

    for name, norm in (("l2", 2), ("linf", inf)):
        both = ({("prior", samples): prior[samples]} if prior else {}) | {("posterior", drawn): posterior}
        add(norm, {(f"{source}_lipschitz_{name}", count): logits for (source, count), logits in both.items()})
    if prior and settings.prior_samples:
        add(2, {("prior_lipschitz_l2_by_samples", count): logits for count, logits in prior.items()})


def _add_products(record: Record, subject: Subject, settings: LipschitzSettings, with_prior: bool) -> None:
    posterior, network = subject.posterior, subject.posterior.network
    first = posterior.draw(1, subject.generator("lipschitz", "graph"))
    try:
        graph_of(first, subject.x_test)
    except UnboundableError as error:
        log.info("product_bound is left out: the model %s.", error.cause)
        return
    own_layers = has_own_layers(network, first.weights[0])

    def add(prefix: str, draw: Draw, samples: int, independent: bool, second_moments: Tensor | None) -> None:
        independent = independent and own_layers
        bound = product_bound(network, draw, samples, independent)
        _add_finite(record, f"{prefix}product_bound", bound, samples=samples)
        if independent and second_moments is not None:
            _add_finite(record, f"{prefix}frobenius_bound", frobenius_bound(network, second_moments))

    if with_prior:
        # Only a built-in prior is known to draw each weight apart, around 0 and with the stated variance.
        variances = subject.x_test.new_full((network.size,), subject.run.prior_variance, dtype=torch.float64)
        add("prior_", _prior(subject, "norms"), settings.norm_samples, subject.run.prior.name in PRIORS, variances)
    drawn = posterior.size or settings.norm_samples  # Part of a pool would not bound the mean of all of it.
    add("", posterior_draws(subject, "norms"), drawn, posterior.independent_layers, posterior.second_moments())


def _add_bracket(record: Record, subject: Subject, settings: LipschitzSettings) -> None:
    ensemble, images = subject.fixed_draws(settings.bracket_samples), subject.x_test
    graph, samples = graph_of(ensemble, images), len(ensemble)
    # In float64, or rounding could lift a quotient above the upper bound of a network that is all but constant.
    (pairs,) = pairwise_lipschitz(images, [graph.mean_logits(images)], 2, RESOLUTION)
    stages = steep_points(graph, images, subject.generator("lipschitz", "ascent"))
    lower = max(pairs, *(lower_bound(ensemble, graph, points) for points in stages))
    upper = upper_bound(graph)
    record.add("bracket_pairs", pairs, samples=samples, images=len(images))
    record.add("bracket_lower", lower, samples=samples)
    record.add("bracket_upper", upper, samples=samples)
    record.add("bracket_product", constants(graph).mean(), samples=samples)
    if lower > 0:
        record.add("bracket_width", upper / lower, samples=samples)
    candidates = torch.cat([stages[0], stages[-1]])[::2]  # No more Jacobians at a time than the ascent holds.
    generator = subject.generator("lipschitz", "mean")
    *values, drawn = mean_slope(subject.posterior, candidates, settings.slope_samples, generator)
    for metric, value in zip(("mean_slope", "mean_slope_low", "mean_slope_high"), values, strict=True):
        record.add(metric, value, samples=drawn)


def _prior(subject: Subject, purpose: str) -> Draw:
    prior, generator = make_prior(subject.run), subject.generator("lipschitz", "prior", purpose)
    return lambda samples: prior.sample((samples, subject.posterior.network.size), generator)


def _add_finite(record: Record, metric: str, value: float, **tags: int) -> None:
    if isfinite(value):
        record.add(metric, value, **tags)
    else:
        log.warning("%s is left out: the network overflows under these weights.", metric)
