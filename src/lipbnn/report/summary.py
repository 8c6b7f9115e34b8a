"""The sentences that open a report and a reference's page. They repeat verdicts and means, and judge nothing anew."""

import re
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from lipbnn.report import labels
from lipbnn.report.exhibits import Item
from lipbnn.report.labels import counted, joined, listed
from lipbnn.report.measurements import (
    APART,
    THREAT,
    Measurement,
    Measurements,
    Row,
    by_keys,
    grouped,
    middle,
    read_experiments,
    strongest,
    worded,
)
from lipbnn.report.tables.findings import DEPENDS, IN_SOME, by_claim, by_verdict, numbers, overall
from lipbnn.results.reading import Results
from lipbnn.settings.metrics import Metric

MOST_CLAIMS, MOST_DATA_SETS = 4, 2


class Finding(NamedTuple):
    """Plain text. A page sets the lead in bold."""

    lead: str
    rest: str = ""


class _Words(NamedTuple):
    singular: str
    plural: str
    lead: str


_VERDICTS = {
    "holds": _Words("holds", "hold", ""),
    "fails": _Words("fails", "fail", "This fails:"),
    "not reproduced": _Words(
        "is not reproduced", "are not reproduced", "This is not reproduced, with guessed settings:"
    ),
    DEPENDS: _Words("depends on the test", "depend on the test", "This depends on how it is tested:"),
    "mixed": _Words("depends on the settings", "depend on the settings", "This holds under some settings only:"),
}
_VERDICTS |= {
    verdict + IN_SOME: _Words(one + IN_SOME, several + IN_SOME, f"This {one}{IN_SOME}:")
    for verdict in ("fails", "not reproduced", "holds")
    for one, several, _ in [_VERDICTS[verdict]]
} | {"inconclusive": _Words("stays open", "stay open", "This stays open:")}
"""In the order in which they are told."""


def summary(results: Results, figures: Sequence[Item]) -> list[Finding]:
    """The first of `figures` is the main one. Where no claim is decided, its experiment's accuracies are the news."""
    claims = by_claim(results)
    if results.trial:
        return [Finding("", _of_trial(results, claims))]
    found = list(_of_claims(results, claims)) if claims else []
    if all(overall(tests) == "inconclusive" for tests in claims):
        found += _of_accuracies(results, [name for item in figures[:1] for name in item["experiments"]])
    return found


def _of_trial(results: Results, claims: list[list[Row]]) -> str:
    ran = f"The trial went through with {counted([len(results.study['runs'])], 'run')}."
    if troubled := sum(any(row["problem"] for row in tests) for tests in claims):
        return f"{ran} {counted([troubled], 'claim')} of {len(claims)} could not be tested on them; the table says why."
    return ran + " Each claim finds the numbers that it compares." * bool(claims)


def _of_claims(results: Results, claims: list[list[Row]]) -> Iterator[Finding]:
    """The first claim of each verdict comes before any second, so that no failure hides behind what holds."""
    groups = grouped(claims, overall)
    groups = {verdict: groups[verdict] for verdict in _VERDICTS if verdict in groups}
    counts = [f"{len(own)} {_VERDICTS[verdict][len(own) > 1]}" for verdict, own in groups.items()]
    tally = f"of {len(claims)} claims, {listed(counts)}"
    if len(groups) == 1:
        subject = {1: "the one claim", 2: "both claims"}.get(len(claims), f"all {len(claims)} claims")
        tally = f"{subject} {_VERDICTS[next(iter(groups))][len(claims) > 1]}"
        tally += " as a whole" * ("inconclusive" in groups and any(map(_decided_cases, claims)))
    partial = "Only a part of the study has been run, and the verdicts cover that part. " * ("lacks" in results.study)
    yield Finding("", f"{partial}{labels.sentence_case(tally)}." + " Among them:" * (len(claims) > MOST_CLAIMS))

    ranked = [(rank, tests) for own in groups.values() for rank, tests in enumerate(own)]
    chosen = sorted(ranked, key=lambda pair: pair[0])[:MOST_CLAIMS]
    yield from (_of_claim(tests) for rank, tests in ranked if (rank, tests) in chosen)


def _of_claim(tests: list[Row]) -> Finding:
    verdict, words = overall(tests), tests[0]["words"].strip()
    words += "." * (not words.endswith(labels.CLOSING_MARKS))
    lead, rest = _VERDICTS[verdict].lead, ""
    if len(by_verdict(tests)) > 1:
        said = (f"{_VERDICTS[one].singular} ({names})" for one, names in by_verdict(tests).items())
        rest = f"It {listed(said)}."
    elif verdict == "inconclusive":
        lead = _decided_cases(tests) or lead
        one_seed = all(row["seeds"] == 1 and not row["problem"] for row in tests)
        rest = joined(*_measured(tests), "One seed gives no interval." * one_seed, by=" ")
    elif verdict != "mixed":
        rest = _example(tests)
    return Finding(lead, joined(f"“{words}”", rest, by=" ")) if lead else Finding(words, rest)


def _decided_cases(tests: list[Row]) -> str:
    """Of an open claim. Its cases never both hold and fail, since it would then be mixed, or fail."""
    holding, failing = (int(tests[0].get(column) or 0) for column in ("holding", "failing"))
    if len(tests) > 1 or not holding + failing:
        return ""
    outcome = f"holds in {holding}" if holding else f"does not hold in {failing}"
    return f"This {outcome} of {tests[0]['cells']} cases, and stays open in the rest:"


def _measured(tests: list[Row]) -> Iterator[str]:
    """What was found of an open claim. Of several cases, the deciding one alone would mislead."""
    row = tests[0]
    if len(tests) > 1 or row["problem"] or not _has_means(row):
        return
    if row["cells"] == 1:
        yield _example(tests)
        yield "The 95% interval is too wide to decide." * (row["low"] is not None)
    elif row.get("agreeing") is not None:
        yield f"The means agree with it in {row['agreeing']:.0f} of {row['cells']} cases."
        if row["measure"] == "difference" and row["pooled_low"] is not None:
            effect, interval = numbers(row, "pooled", "pooled_low", "pooled_high")
            effect += " points" * (row["~metric"].unit == "%")
            yield f"On average, the {_name(row['~metric'])} differs by {effect} (95% interval {interval})."


def _has_means(row: Row) -> bool:
    """Those of a bracket are only bounds, unless the claim is about a bound. Those of two metrics need two names."""
    two_metrics = any("metric = " in (row.get(side) or "") for side in ("treated", "controlled"))
    return row.get("upper") in (None, row["metric"]) and not two_metrics


def _name(metric: Metric) -> str:
    return re.sub(r", (.+)", r" (\1)", labels.within_sentence(metric.label))


def _example(tests: list[Row]) -> str:
    """The means of the deciding cell."""
    if not _has_means(row := tests[0]):
        return ""
    metric = row["~metric"]
    cell = (row["cell"] or "").replace("variant = ", f"{metric.along.replace('_', ' ') or 'variant'} = ")
    treatment, *control = _rounded(metric, [row[side] for side in ("treatment", "control") if row[side] is not None])
    value = f"goes from {control[0]} to {treatment}" if "→" in cell else " against ".join([f"is {treatment}", *control])
    threat = re.findall(r"(?:^|, )((?:epsilon|norm) = [^,]+)", row.get("conditions") or "")
    place = joined(row["~protocol"] * (len(tests) > 1), *map(labels.cell_label, [cell, *threat]))
    lead = "For example, the" if len(tests) > 1 or row["cells"] > 1 else "The"
    return f"{lead} {_name(metric)} {value}" + f" ({place})" * bool(place) + "."


def _rounded(metric: Metric, values: Sequence[float]) -> list[str]:
    """In whole percent, unless that would make two values alike, or one look like none or all."""
    texts = [labels.number(metric, value) for value in values]
    if metric.unit != "%":
        return [joined(text, metric.unit, by=" ") for text in texts]
    whole = [labels.number(metric._replace(decimals=0), value) for value in values]
    is_enough = len(set(whole)) == len(set(texts)) and not {"0", "100"} & set(whole)
    return [f"{text}%" for text in (whole if is_enough else texts)]


def _of_accuracies(results: Results, preferred: list[str]) -> Iterator[Finding]:
    """Of one experiment, under one attack and threat model for each data set."""
    experiments = read_experiments(results)
    for experiment in sorted(experiments, key=lambda experiment: experiment.name not in preferred):
        clean = {one.cell: one for one in _sound(experiment.select("clean_accuracy"))}
        if clean and experiment.is_trained:
            break
    else:
        return
    attacked = [one for one in strongest(experiment.select("adversarial_accuracy")) if one["epsilon"]]
    attacked = [one for one in _sound(middle(attacked)) if one.cell in clean]
    shown: list[Measurement] = []
    for own in by_keys(attacked or clean.values(), ["dataset"])[:MOST_DATA_SETS]:
        rivals = _most_telling(own)
        shown += rivals
        yield _of_rivals(rivals, clean)
    seeds = {len(one.values) for one in shown}
    subject = f"These numbers of “{experiment.title}”" if len(experiments) > 1 else "These numbers"
    yield Finding(
        "",
        f"{subject} are {'from one seed' if seeds == {1} else 'means over ' + counted(seeds, 'seed')}, and no test of "
        "significance."
        + " Settings that diverged or did not converge are left out."
        * (len(clean) < len(experiment.cells)),
    )


def _most_telling(found: Measurements) -> Measurements:
    """In the first threat model that has a strongest attack, or else in the first, the attack that leaves the least."""
    found = [one for one in found if one["attack"] == "strongest"] or found
    attacks = by_keys(by_keys(found, [*THREAT, "epsilon"])[0], APART)
    return max(attacks, key=lambda rivals: (len(rivals), -max(one.mean for one in rivals)))


def _sound(found: Measurements) -> list[Measurement]:
    return [one for one in found if not (one.gap or one.unconverged)]


def _of_rivals(rivals: Measurements, clean: dict[tuple[object, ...], Measurement]) -> Finding:
    low, high = (pick(rivals, key=attrgetter("mean")) for pick in (min, max))
    least, most = _rounded(high.definition, [low.mean, high.mean])
    value = f"is {most}"
    if least != most:
        keys = [axis for axis in high.experiment.axes if axis != "dataset"]
        keys += [tag for tag in ("samples", "average", "steps") if low[tag] != high[tag] and low.cell == high.cell]
        value = f"ranges from {least} ({low.labelled(keys)}) to {most} ({high.labelled(keys)})"
    lead = f"On {high.label('dataset')}, {'accuracy under attack' if high['attack'] else 'accuracy'} {value}."
    if not high["attack"]:
        return Finding(lead)
    before = _rounded(high.definition, [clean[one.cell].mean for one in (low, high)])
    attack = "the strongest that was run" if high["attack"] == "strongest" else high.label("attack")
    on_clean = listed(before) if least != most else listed(sorted(before), "or")
    on_clean = worded("On clean images", rivals) + f" {'these reach' if least != most else 'it is'} {on_clean}."
    caution = " An attack of one step can overstate robustness." * (high["steps"] == 1)
    return Finding(lead, f"{on_clean} The attack is {attack} ({high.labelled(['epsilon', *THREAT])}).{caution}")
