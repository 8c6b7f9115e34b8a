"""An intervention on a trained run: its logits are multiplied by a factor, as if its last layer were.

That multiplies the Lipschitz constant by the factor, and changes no decision of a single draw or of the mean logits.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

from torch import Tensor

from lipbnn.bounds.lipschitz.pairs import pairwise_lipschitz
from lipbnn.evaluation.record import Record, Subject
from lipbnn.evaluation.slopes import RESOLUTION, add_jacobian, posterior_logits
from lipbnn.evaluation.threats import contests
from lipbnn.model.posterior import Posterior
from lipbnn.settings.evaluation import RescalingEvaluation
from lipbnn.settings.metrics import spell_level


def evaluate(subject: Subject, evaluation: RescalingEvaluation) -> Record:
    """Each factor is attacked anew. All meet the draws of the run's own numbers, which the factor 1 thus repeats."""
    record, samples = Record(), subject.posterior.count(evaluation.prediction.samples)
    for factor in evaluation.rescaling.factors:
        scaled, variant = replace(subject, posterior=rescaled(subject.posterior, factor)), spell_level(factor)
        for contest in contests(scaled, evaluation.attacks):
            for epsilon in contest.attack.epsilon:
                scored = contest.score(contest.attacked(epsilon))
                tags = contest.tags(epsilon)
                record.add("rescaled_accuracy", scored.prediction == scored.labels, variant=variant, **tags)
        tags = {"variant": variant, "samples": samples, "images": len(subject.x_test)}
        (estimate,) = pairwise_lipschitz(subject.x_test, [posterior_logits(scaled, samples)], 2, RESOLUTION)
        record.add("rescaled_lipschitz_l2", estimate, **tags)
        add_jacobian(local := Record(), scaled, samples)
        for row in local.metrics:
            record.add(f"rescaled_{row['metric']}", row["value"], **tags)
    return record


def rescaled(posterior: Posterior, factor: float) -> Posterior:
    """For attacks and predictions, which see only logits. Its weights stay, so it is of no use to bounds by layers."""

    def times(logits: Callable[..., Tensor]) -> Callable[..., Tensor]:
        def scaled(*arguments: Any, **options: Any) -> Tensor:
            return factor * logits(*arguments, **options)

        return scaled

    # Copies keep their classes, by which a pool is split between the attacker and the scorer.
    network, scaled = copy(posterior.network), copy(posterior)
    vars(network)["forward"] = times(posterior.network.forward)
    shortcuts = {name: times(getattr(posterior, name)) for name in ("logits", "marginal_logits", "mean_logits")}
    vars(scaled).update(shortcuts, network=network)
    return scaled
