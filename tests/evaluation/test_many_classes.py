"""With many classes, no tensor holds a number for each sample, image and class, or for each pair of classes."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from lipbnn.evaluation import attack, certificate, lipschitz
from lipbnn.evaluation.record import Subject
from lipbnn.model import predictive
from lipbnn.settings.attack import AttackSettings
from lipbnn.settings.evaluation import AttackEvaluation, CertificateEvaluation, LipschitzEvaluation
from lipbnn.settings.run import RunSettings

CLASSES, IMAGES, BUDGET = 300, 60, 2**17
ATTACKS = AttackSettings(method=["pgd_sign", "adaptive"], steps=2, restarts=1, queries=1, epsilon=0.01).resolve()


class Largest(TorchFunctionMode):
    numbers = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.numbers = max(self.numbers, result.numel() if isinstance(result, torch.Tensor) else 0)
        return result


@pytest.mark.parametrize(
    ("kind", "evaluation"),
    [
        (attack, AttackEvaluation(attacks=ATTACKS)),
        (lipschitz, LipschitzEvaluation(lipschitz={"samples": 10, "bracket": True, "bracket_samples": 2})),
        (certificate, CertificateEvaluation(certificate={"samples": 2, "images": 2, "epsilon": 0.001})),
    ],
)
def test_no_tensor_outgrows_the_budget(random_posterior, blobs, monkeypatch, kind, evaluation):
    monkeypatch.setattr(predictive, "CPU_BUDGET", BUDGET)
    monkeypatch.setattr("lipbnn.bounds.entry.CACHE_BUDGET", BUDGET // 2)
    posterior, (images, _) = random_posterior({"widths": [4]}, classes=CLASSES, std=0.001), blobs(IMAGES)
    labels = posterior.mean_logits(images).argmax(1)
    subject = Subject(RunSettings(source={"name": "x", "digest": "0"}), posterior, images, labels, images, labels)
    with Largest() as largest:
        assert kind.evaluate(subject, evaluation).metrics
    assert CLASSES < largest.numbers <= BUDGET
