"""What the numbers of a table or a figure have in common. A caption states only what is known and was used."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from typing import Any

from lipbnn.report import labels
from lipbnn.report.labels import counted, joined, listed, sentences
from lipbnn.report.measurements import THREAT, Measurement, worded
from lipbnn.report.selection import Selection, grouped
from lipbnn.settings.inference import METHODS

_SHARED: dict[str, dict[Any, str]] = {
    "norm": {"inf": "ε is a radius in L∞.", "2": "ε is a radius in L₂."},
    "knows": {
        "samples": "The attacker knows the very weight draws that score the result.",
        "posterior": "The attacker knows the posterior, but not the weight draws that score the result.",
    },
    "clip": {True: "Attacks are clipped to [0, 1].", False: "Attacks are not clipped to [0, 1]."},
}
_MIXED = {
    "norm": "A radius in L∞ and one in L₂ are not comparable.",
    "knows": "With draws known, the attacker has the very weight draws that score the result; with draws unknown, only "
    "others from the same posterior. The two are not comparable.",
    "clip": "A clipped attack keeps inputs in [0, 1] and an unclipped one does not, so the two are not comparable.",
}
_MEANINGS = {
    ("jacobian_norm",): "The Jacobian norm is the mean logits' steepest slope at a test image.",
    ("posterior_lipschitz_l2", "posterior_lipschitz_linf", "prior_lipschitz_l2", "prior_lipschitz_linf"): "A Lipschitz "
    "estimate is the steepest slope between two test images (Blaas & Roberts, Eq. 10). The constant may be far larger.",
    ("net_adversarial_accuracy",): "Net accuracy compares with the prediction on the clean image, not with the label.",
}
_SPREADS = {"std": "standard deviation", "max_deviation": "maximum deviation"}
_MOST_NAMED = 12


def conditions(found: Selection, shown: Iterable[str] = ()) -> str:
    """The end of every caption. `shown` are the keys whose values the labels give."""
    meanings = (worded(text, found) for names, text in _MEANINGS.items() if found.values("metric") & set(names))
    said = [*meanings, _attacks(found), *_threats(found), *_predictor(found), _settings(found, set(shown))]
    return sentences(*said, labels.laplace_note(one.run for one in found), scale(found))


def spread(found: Selection) -> str:
    kinds = [_SPREADS[one.experiment.settings["report"]["spread"]] for one in found if len(one.values) > 1]
    return f"Mean ± {listed(kinds, 'or')} over seeds." if kinds else ""


def _each(found: Selection, value: Callable[[Measurement], Any], others: Sequence[Measurement] = ()) -> str:
    """A setting in words. If it has several values, or `others` lack it, each is followed by those that have it."""
    users = {text: using for text, using in grouped(found, value).items() if text}
    keys = ["~side", *found.axes, "model", "dataset", "experiment", "attack", "metric", "knows"]
    for lacking, key in product([others, ()], keys):
        if len(users) + bool(lacking) < 2:
            break
        names = {text: dict.fromkeys(_owner(one, key) for one in using) for text, using in users.items()}
        named = [name for own in names.values() for name in own]
        distinct = len(named) == len(set(named) - {_owner(one, key) for one in lacking} - {"", *users})
        if distinct and 0 < len(named) <= _MOST_NAMED:
            usual = max(names, key=lambda text: len(names[text]))
            rest = f", otherwise {usual}" * (len(names[usual]) > 2 and not others and len(names) > 1)
            parts = (f"{text} ({'; '.join(own)})" for text, own in names.items() if not (rest and text == usual))
            return listed(parts, "or") + rest
    counts = [re.fullmatch(r"([\d,]+) (\D+?)s?", text) for text in users]
    if len(counts) > 1 and len(nouns := {count and count[2] for count in counts}) == 1 and (noun := nouns.pop()):
        return counted((int(count[1].replace(",", "")) for count in counts if count), noun)
    return listed(users or [""], "or")


def _owner(one: Measurement, key: str) -> str:
    if key == "metric":
        return worded(one.definition.label, [one])
    return "no attack" if key in ("attack", "knows") and one[key] is None else one.label(key, alone=True)


def _predictor(found: Selection) -> Iterator[str]:
    def samples(one: Measurement) -> str:
        return counted([one["samples"]], "sample")

    sampled = found.keep(lambda one: one["samples"])
    if scored := Selection(one for own in sampled.by("average") for one in own if one["average"]):
        each = _each(scored, lambda one: f"mean {one['average']} of {samples(one)}")
        alike = f"mean {scored[0]['average']} of {_each(scored, samples)}"
        yield f"Predictor: {each if scored.varies('average') else alike}."
    if others := sampled.keep(lambda one: not one["average"]):
        yield f"{'The other metrics use' if scored else 'Measured with'} {_each(others, samples)}."


def _threats(found: Selection) -> Iterator[str]:
    for tag in THREAT:
        if values := found.values(tag):
            yield _MIXED[tag] if len(values) > 1 else _SHARED[tag][values.pop()]


def _attacks(found: Selection) -> str:
    """Which attacks stand behind the numbers, each with its budget."""
    contests = {one.contest for one in found if one["attack"] == "strongest"}
    rivals = found.whole.of("adversarial_accuracy").each_attack().keep(lambda one: one.contest in contests)
    attacks = Selection([*rivals, *found.each_attack()]).keep(lambda one: one["attack"])
    names = [joined(uses[0].label("attack"), _budgets(uses), by=" with ") for uses in attacks.by("attack")]
    fields = {frozenset(field.values("attack")) for field in rivals.contests()}
    unequal = ", though not all met the same ones" * (len(fields) > 1)
    chosen = f" Each run's strongest is the one that leaves the least accuracy{unequal}." * bool(contests)
    return f"Attack{'s' * (len(names) > 1)}: {'; '.join(names)}.{chosen}" if names else ""


def _budgets(uses: Selection) -> str:
    budgets = []
    for one, *_ in uses.by("experiment", "steps"):
        # A plug-in is handed `steps`, but we cannot know that it takes them.
        if (steps := one["steps"]) and one["attack"] in labels.ATTACKS:
            alike = (a for a in one.experiment.settings["attacks"] if (a["method"], a["steps"]) == ("adaptive", steps))
            starts = {entry["restarts"] for entry in alike if one["attack"] == "adaptive"}
            budgets.append(counted([steps], "step") + (f" from {counted(starts, 'start')}" if starts else ""))
    return listed(budgets or [""], "or")


def _settings(found: Selection, shown: set[str]) -> str:
    """What was trained. Of a model that was trained elsewhere, we know only its name."""
    cells, ours = found.cells, found.cells.keep(lambda one: not one.imported)

    def said(key: str, of: Selection, applies: Callable[[Measurement], object] = lambda _: True) -> str:
        if key in shown and cells.varies(key):
            return ""
        return _each(of.keep(applies), lambda one: one.label(key, True), of.keep(lambda one: not applies(one)))

    prior = said("prior_variance", ours, lambda one: one.run["training"]["kl_weight"])
    trained = joined(prior, said("sebr_lambda", ours, lambda one: one["sebr_lambda"]), by="; ")
    parts = [
        said("model", cells),
        said("dataset", cells),
        said("inference", cells) * any(one["inference"] not in ("vi", None) for one in cells),
        trained and "of those trained here, " * (len(ours) < len(cells)) + trained,
    ]
    return f"Setting: {text}." if (text := joined(*parts, by="; ")) else ""


def scale(found: Selection) -> str:
    cells, ours = found.cells, found.cells.keep(lambda one: not one.imported)

    def said(value: Callable[[Measurement], str]) -> str:
        return _each(ours, value, [one for one in ours if not value(one)])

    trained = joined(
        said(lambda one: counted([size["train"] for size in _sizes(one)], f"training {one.noun}")),
        said(lambda one: _training(one, "epochs", "epoch")),
        said(lambda one: (samples := _training(one, "samples", "sample")) and f"{samples} per step"),
    )
    tested = found.keep(lambda one: one["images"] and one.metric not in ("train_accuracy", "negative_elbo"))
    parts = [
        _each(tested, lambda one: counted([one["images"]], f"{_held_out(one)} {one.noun}")),
        _each(cells, lambda one: counted([len(one.values)], "seed")),
    ]
    if trained and len(ours) < len(cells):
        return f"Scale: {joined(*parts)}; of those trained here, {trained}."
    return f"Scale: {joined(trained, *parts)}."


def _training(one: Measurement, setting: str, noun: str) -> str:
    """Empty if its method does not read the setting, or is a user's."""
    method = METHODS.get(labels.inference(one.run).name)
    return counted([one.run["training"][setting]], noun) if method and setting in method.training else ""


def _held_out(one: Measurement) -> str:
    return "validation" if one.run["data"]["validation_size"] else "test"


def _sizes(one: Measurement) -> list[dict[str, Any]]:
    stored = one.experiment.stored["data"]
    sizes = [size for size in stored if size["dataset"] == one["dataset"]] or stored
    return [size for size in sizes if one.run["data"]["train_size"] in (None, size["train"])] or sizes
