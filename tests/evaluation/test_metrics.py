"""The table of metrics and the code that measures them name the same things."""

import re
from importlib import import_module

from lipbnn.evaluation.record import Subject
from lipbnn.inference.vi.loop import train
from lipbnn.model.posterior import MeanField
from lipbnn.settings.attack import AttackSettings
from lipbnn.settings.evaluation import KINDS
from lipbnn.settings.metrics import METRICS, PER_EPOCH, listed_in

EVERYTHING = {
    "attack": {
        "attacks": AttackSettings(
            method="pgd_sign", epsilon=[0.1, 0.2, 0.3], steps=2, gradient_samples=2, masking=True
        ).resolve()
    },
    "lipschitz": {"lipschitz": {"samples": 2, "prior_samples": [3], "bracket": True, "bracket_samples": 2}},
    "certificate": {"certificate": {"epsilon": [0.01], "samples": 2, "images": 4, "exact": True, "nodes": 20}},
    "predictive": {"predictive": {"epsilon": [0.01], "images": 2, "draws": 16}},
    "metrics": {},
    "detection": {
        "attacks": AttackSettings(method="fgsm", epsilon=100).resolve(),
        "detection": {"steps": 1, "uncertainty": ["total", "aleatoric", "epistemic"]},
    },
    "shift": {},
    "rescaling": {"rescaling": {"factors": 2}, "attacks": AttackSettings(method="fgsm").resolve()},
    "epistemic": {},
    "timing": {"timing": {"steps": 1, "penalties": ["sebr"]}},
}


def test_every_name_that_a_job_emits_is_in_the_table_and_no_other(new_trainer):
    trainer = new_trainer(training={"epochs": 1, "track_norms": True})
    columns = {re.sub(r"_\d+$", "", name) for row in train(trainer) for name in row}
    assert columns - {"epoch"} == {name.removesuffix("_term") for name in PER_EPOCH}

    images, labels = trainer.images, trainer.labels
    posterior = MeanField(trainer.network, trainer.mean.detach(), trainer.posterior().std.detach())
    subject = Subject(trainer.run, posterior, images, labels, images[:12], labels[:12], (1 - images[:12],))
    emitted = set()
    for settings in KINDS.values():
        kind = settings.model_fields["kind"].default
        record = import_module(f"lipbnn.evaluation.{kind}").evaluate(subject, settings(**EVERYTHING[kind]))
        emitted |= {row["metric"] for row in record.metrics}
    assert emitted == set(METRICS) - set(listed_in("sampler"))  # A fit reports those.
