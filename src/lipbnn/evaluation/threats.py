"""An attack on a subject under its threat model: who has which draws, and the tags that say so."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from lipbnn.attacks.catalogue import run_attack
from lipbnn.attacks.knowledge import sides
from lipbnn.evaluation.record import Subject
from lipbnn.evaluation.scores import Scored, score
from lipbnn.model.posterior import Sampler
from lipbnn.settings.attack import Attack
from lipbnn.settings.run import short_name


@dataclass(frozen=True)
class Contest:
    subject: Subject
    attack: Attack
    """With `knows` filled in, and the number of samples that really score."""
    attacker: Sampler
    scorer: Sampler

    @property
    def name(self) -> str:
        return short_name(self.attack.method)

    def attacked(self, epsilon: float) -> Tensor:
        """The test images under attack: the same ones in every job that asks."""
        subject, generator = self.subject, self.subject.generator("attack", self.name, epsilon)
        return run_attack(self.attacker, subject.x_test, subject.y_test, epsilon, self.attack, generator)

    def score(self, images: Tensor) -> Scored:
        """An image meets the same samples clean and attacked, so net accuracy counts no flips from noise."""
        generator = self.subject.generator("prediction")
        return score(self.scorer, images, self.subject.y_test, self.attack.prediction, generator)

    def threat(self, epsilon: float) -> dict[str, Any]:
        attack = self.attack
        tags = {"clip": attack.clip, "knows": attack.knows, "norm": str(attack.norm)}
        return {"attack": self.name, "epsilon": epsilon, **tags}

    def tags(self, epsilon: float) -> dict[str, Any]:
        attack = self.attack
        method = {"gradient": attack.gradient, "steps": attack.steps}
        return self.threat(epsilon) | method | attack.prediction.tags | {"images": len(self.subject.y_test)}


def contests(subject: Subject, attacks: Iterable[Attack]) -> Iterator[Contest]:
    """One for each attack that applies to the posterior. Attacks that come to the same there count once."""
    posterior, done = subject.posterior, []
    for planned in attacks:
        attack = planned.for_pool(posterior.size)
        if attack.gradient == "mean_network" and attack.method != "adaptive" and not posterior.has_mean_network:
            logging.getLogger(__name__).warning(
                "%s is left out: it attacks the mean network, and this posterior has none.", short_name(attack.method)
            )
            continue
        assert attack.knows
        attacker, scorer = sides(posterior, attack.knows, attack.prediction.samples, subject.generator("prediction"))
        prediction = attack.prediction.model_copy(update={"samples": scorer.count(attack.prediction.samples)})
        if (attack := attack.model_copy(update={"prediction": prediction})) not in done:
            done.append(attack)
            yield Contest(subject, attack, attacker, scorer)
