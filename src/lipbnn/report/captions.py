"""What the numbers of a table or a figure have in common. A caption states only what is known and was used."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from operator import itemgetter
from typing import Any

from lipbnn.report import labels
from lipbnn.report.labels import counted, joined, listed
from lipbnn.report.measurements import THREAT, Measurement, Measurements, grouped, select, varies, worded
from lipbnn.settings.inference import METHODS
from lipbnn.settings.run import short_name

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


def conditions(found: Measurements, shown: Iterable[str] = ()) -> str:
    """The end of every caption. `shown` are the keys whose values the labels give."""
    metrics = {one.metric for one in found}
    meanings = (worded(text, found) for names, text in _MEANINGS.items() if metrics & set(names))
    by_average = grouped((one for one in found if one["samples"]), itemgetter("average"))
    others = _samples(by_average.pop(None, []))
    scored = [one for own in by_average.values() for one in own]
    predictor = _each(scored, lambda one: f"mean {one['average']} of {counted([one['samples']], 'sample')}")
    if len(by_average) == 1:
        predictor = f"mean {scored[0]['average']} of {_samples(scored)}"
    sentences = [
        *meanings,
        _attacks(found),
        *_threats(found),
        predictor and f"Predictor: {predictor}.",
        others and f"{'The other metrics use' if predictor else 'Measured with'} {others}.",
    ]
    laplace = labels.laplace_note(one.run for one in found)
    return joined(*sentences, _settings(found, set(shown)), laplace, scale(found), by=" ")


def spread(found: Measurements) -> str:
    kinds = [_SPREADS[one.experiment.settings["report"]["spread"]] for one in found if len(one.values) > 1]
    return f"Mean ± {listed(kinds, 'or')} over seeds." if kinds else ""


def _each(found: Measurements, value: Callable[[Measurement], Any], others: Measurements = ()) -> str:
    """A setting in words. If it has several values, or `others` lack it, each is followed by those that have it."""
    users = {text: using for text, using in grouped(found, value).items() if text}
    axes = dict.fromkeys(axis for one in found for axis in one.experiment.axes)
    keys = ["~side", *axes, "model", "dataset", "experiment", "attack", "metric", "knows"]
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


def _samples(found: Measurements) -> str:
    return _each(found, lambda one: counted([one["samples"]], "sample"))


def _threats(found: Measurements) -> Iterator[str]:
    for tag in THREAT:
        if values := {one[tag] for one in found} - {None}:
            yield _MIXED[tag] if len(values) > 1 else _SHARED[tag][values.pop()]


def _attacks(found: Measurements) -> str:
    """Which attacks stand behind the numbers, each with its budget."""
    contests = {one.contest for one in found if one["attack"] == "strongest"}
    ran = select(dict.fromkeys(one.experiment for one in found), "adversarial_accuracy") if contests else []
    rivals = [one for one in ran if one["attack"] != "strongest" and one.contest in contests]
    fields = {frozenset(one["attack"] for one in field) for field in grouped(rivals, lambda o: o.contest).values()}
    attacks = [*rivals, *(one for one in found if one["attack"] not in (None, "strongest"))]
    names = [
        joined(uses[0].label("attack"), listed(budgets, "or") if (budgets := _budgets(uses)) else "", by=" with ")
        for uses in grouped(attacks, lambda one: one["attack"]).values()
    ]
    unequal = ", though not all met the same ones" * (len(fields) > 1)
    chosen = f" Each run's strongest is the one that leaves the least accuracy{unequal}." * bool(contests)
    return f"Attack{'s' * (len(names) > 1)}: {'; '.join(names)}.{chosen}" if names else ""


def _budgets(uses: Measurements) -> list[str]:
    budgets = []
    for one in grouped(uses, lambda one: (one.experiment, one["steps"])).values():
        method, steps = one[0]["attack"], one[0]["steps"]
        entries = [a for a in one[0].experiment.settings["attacks"] if short_name(a["method"]) == short_name(method)]
        # A plug-in is handed `steps`, but we cannot know that it takes them.
        if steps and method in labels.ATTACKS:
            starts = {entry["restarts"] for entry in entries if entry["steps"] == steps and method == "adaptive"}
            budgets.append(counted([steps], "step") + (f" from {counted(starts, 'start')}" if starts else ""))
    return budgets


def _settings(found: Measurements, shown: set[str]) -> str:
    """What was trained. Of a model that was trained elsewhere, we know only its name."""
    cells = [alike[0] for alike in grouped(found, lambda one: one.cell).values()]

    def said(key: str, of: Measurements, others: Measurements = ()) -> str:
        return "" if key in shown and varies(cells, key) else _each(of, lambda one: one.label(key, True), others)

    ours = [one for one in cells if not one.imported]
    penalised, plain = ([one for one in ours if bool(one["sebr_lambda"]) == it] for it in (True, False))
    with_prior, without = (
        [one for one in ours if bool(one.run["training"]["kl_weight"]) == it] for it in (True, False)
    )
    trained = joined(said("prior_variance", with_prior, without), said("sebr_lambda", penalised, plain), by="; ")
    parts = [
        said("model", cells),
        said("dataset", cells),
        said("inference", cells) * any(one["inference"] not in ("vi", None) for one in cells),
        trained and "of those trained here, " * (len(ours) < len(cells)) + trained,
    ]
    return f"Setting: {text}." if (text := joined(*parts, by="; ")) else ""


def scale(found: Measurements) -> str:
    cells = [alike[0] for alike in grouped(found, lambda one: one.cell).values()]
    ours = [one for one in cells if not one.imported]

    def said(value: Callable[[Measurement], str]) -> str:
        return _each(ours, value, [one for one in ours if not value(one)])

    trained = joined(
        said(lambda one: counted([size["train"] for size in _sizes(one)], f"training {one.noun}")),
        said(lambda one: _training(one, "epochs", "epoch")),
        said(lambda one: (samples := _training(one, "samples", "sample")) and f"{samples} per step"),
    )
    tested = [one for one in found if one["images"] and one.metric not in ("train_accuracy", "negative_elbo")]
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


def notes(provenance: dict[str, Any]) -> list[dict[str, str]]:
    """What a reader must know before the numbers: the notes of the jobs, and whether their machines differ."""
    jobs = provenance["environments"]
    machines = {joined(job.get("cpu", ""), job.get("device", "cpu").partition(":")[0], by=" / ") for job in jobs}
    text = (
        f"The runs and evaluations come from different processors: {listed(sorted(machines) or [''])}. These round "
        "differently, and training amplifies that, so a small difference between two runs may be the machine's."
    )
    return [*provenance.get("notes", []), *[{"text": text, "about": ""}] * (len(machines) > 1)]
