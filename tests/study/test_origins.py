"""A paper is credited only with the values that it gives."""

import pytest

from lipbnn.study.reading.origins import origin

PAPER = """
experiments:
  paper:
    model: {name: mlp-small, widths: [8, 8]}
    training: {epochs: 100, learning_rate: 0.3}
    prediction: {samples: 5}
    seed: [1, 2, 3]
    attacks: {method: [fgsm, pgd_sign], epsilon: [0.1, 0.2], steps: 7}
    origins: {model: code, training: code, epochs: stated, seed: stated, attacks: code, attacks.epsilon: stated}
"""
WATCHED = {
    "model.widths": "code",
    "model.activation": "code",
    "training.epochs": "stated",
    "training.learning_rate": "code",
    "seed": "stated",
    "attacks.epsilon": "stated",
    "attacks.steps": "code",
    "attacks.clip": "code",
    "attacks.prediction.samples": "code",
    "data.test_size": "",
}


def assumed(*keys):
    return dict.fromkeys(keys, "assumed")


def differences(experiment):
    found = {key: origin(experiment.settings["origins"], key) for key in WATCHED}
    return {key: value for key, value in found.items() if value != WATCHED[key]}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("training: {epochs: 100}, seed: 2, data: {test_size: 50}", {}),
        ("attacks: {method: fgsm, epsilon: 0.2, steps: 7}", {}),
        ("training: {epochs: 5}", assumed("training.epochs")),
        ("training: {epochs: null}", assumed("training.epochs")),
        ("training: {epochs: 5}, origins: {epochs: reduced}", {"training.epochs": "reduced"}),
        ("grid: {learning_rate: [0.3, 0.1]}", assumed("training.learning_rate")),
        ("grid: {way: {theirs: {}, ours: {training: {epochs: 5}}}}", assumed("training.epochs")),
        ("grid: {learning_rate: [0.1], training: [{learning_rate: 0.3}]}", assumed("training.learning_rate")),
        ("seed: [3, 4]", assumed("seed")),
        ("model: {widths: [8]}", assumed("model.widths")),
        ("model: lenet", assumed("model.widths", "model.activation")),
        ("prediction: {samples: 20}", assumed("attacks.prediction.samples")),
        ("attacks: {method: fgsm, epsilon: 0.3}", assumed("attacks.epsilon", "attacks.steps")),
        (
            "attacks: {method: adaptive, epsilon: 0.1}",
            assumed("attacks.steps", "attacks.clip", "attacks.prediction.samples"),
        ),
        ("origins: {training: assumed}", assumed("training.learning_rate")),
        ("training: {epochs: 5}, origins: {training: code}", {"training.epochs": "code"}),
        ("training: {epochs: 5}, origins: {epochs: null}", assumed("training.epochs")),
        ("grid: {way: {theirs: {}, ours: {training: null}}}", assumed("training.epochs", "training.learning_rate")),
        ("attacks: [{method: fgsm, epsilon: 0.2, steps: 7}, {method: pgd_sign, steps: 7}]", assumed("attacks.epsilon")),
        ("origins: {seed: null}", {"seed": ""}),
        ("origins: null", {key: "" for key, value in WATCHED.items() if value}),
    ],
)
def test_an_origin_is_inherited_only_with_its_value(plan, change, expected):
    planned = plan(f"{PAPER}  mine: {{extends: paper, {change}}}\n  later: {{extends: mine}}").experiments
    assert [differences(planned[name]) for name in ("paper", "mine", "later")] == [{}, expected, expected]


@pytest.mark.parametrize(("seeds", "expected"), [([2], {}), ([2, 9], assumed("seed"))])
def test_seeds_from_the_command_line_are_the_papers_only_if_it_has_them(plan, seeds, expected):
    assert differences(plan(PAPER, seeds=seeds).experiments["paper"]) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("grid: {way: {x: null}}", {"way": "code"}),
        ("grid: {way: {z: null}}", {"way": "assumed"}),
        ("grid: {way: null}, origins: {way: null}", {}),
    ],
)
def test_the_origin_of_an_axis_goes_with_its_labels(plan, change, expected):
    study = "experiments:\n  a: {grid: {way: {x: null, y: {seed: 2}}}, origins: {way: code}}\n"
    assert plan(f"{study}  b: {{extends: a, {change}}}").experiments["b"].settings["origins"] == expected
