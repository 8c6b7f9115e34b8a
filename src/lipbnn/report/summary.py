"""The sentences that open a report and a reference's page. They repeat verdicts and means, and judge nothing anew."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lipbnn.report import labels
from lipbnn.report.exhibits import Item
from lipbnn.report.labels import counted, joined, listed, sentences
from lipbnn.report.measurements import APART, THREAT, VERSUS, Row, worded
from lipbnn.report.selection import Selection, grouped, read_selection
from lipbnn.report.tables.findings import DEPENDS, IN_SOME, by_claim, by_verdict, numbers, overall
from lipbnn.results.reading import Results
from lipbnn.settings.metrics import Metric

MOST_CLAIMS, MOST_DATA_SETS = 4, 2


class Finding(NamedTuple):
    """Plain text. A page sets the lead in bold."""

    lead: str
    rest: str = ""


_VERDICTS = {
    "holds": ("holds", "hold"),
    "fails": ("fails", "fail"),
    "not reproduced": ("is not reproduced", "are not reproduced"),
    DEPENDS: ("depends on the test", "depend on the test"),
    "mixed": ("depends on the settings", "depend on the settings"),
    f"fails{IN_SOME}": (f"fails{IN_SOME}", f"fail{IN_SOME}"),
    f"not reproduced{IN_SOME}": (f"is not reproduced{IN_SOME}", f"are not reproduced{IN_SOME}"),
    f"holds{IN_SOME}": (f"holds{IN_SOME}", f"hold{IN_SOME}"),
    "inconclusive": ("stays open", "stay open"),
}
"""What is said of one claim and of several, in the order in which they are told."""
_LEADS = {
    "holds": "",
    "not reproduced": "This is not reproduced, with guessed settings:",
    DEPENDS: "This depends on how it is tested:",
    "mixed": "This holds under some settings only:",
}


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
    verdict, words = overall(tests), labels.sentence(tests[0]["words"].strip())
    lead, rest = _LEADS.get(verdict, f"This {_VERDICTS[verdict][0]}:"), ""
    if len(by_verdict(tests)) > 1:
        said = (f"{_VERDICTS[one][0]} ({names})" for one, names in by_verdict(tests).items())
        rest = f"It {listed(said)}."
    elif verdict == "inconclusive":
        lead = _decided_cases(tests) or lead
        one_seed = all(row["seeds"] == 1 and not row["problem"] for row in tests)
        rest = sentences(*_measured(tests), "One seed gives no interval." * one_seed)
    elif verdict != "mixed":
        rest = _example(tests)
    return Finding(lead, sentences(f"“{words}”", rest)) if lead else Finding(words, rest)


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
        if row["measure"] == "ratio":  # Plain means may point the other way.
            yield f"For the {_name(row['~metric'])}, the ratio is {numbers(row, 'effect', 'low', 'high')[0]}."
        else:
            yield _example(tests)
        yield "The 95% interval is too wide to decide." * (row["low"] is not None)
    elif row.get("agreeing") is not None:
        yield f"The means agree with it in {row['agreeing']:.0f} of {row['cells']} cases."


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
    experiments = read_selection(results).by("experiment")
    for found in sorted(experiments, key=lambda own: own.experiment.name not in preferred):
        if (clean := found.of("clean_accuracy").keep(lambda one: one.is_sound)) and found.experiment.is_trained:
            break
    else:
        return
    attacked = found.keep(lambda one: one["epsilon"]).attacked().keep(lambda one: one.is_sound).against(clean)
    shown = [_most_telling(own) for own in (attacked or clean).by("dataset")[:MOST_DATA_SETS]]
    yield from map(_of_rivals, shown)
    seeds = {len(one.values) for rivals in shown for one in rivals}
    subject = f"These numbers of “{found.experiment.title}”" if len(experiments) > 1 else "These numbers"
    origin = "from one seed" if seeds == {1} else f"means over {counted(seeds, 'seed')}"
    left_out = "Settings that diverged or did not converge are left out." * (len(clean) < len(found.cells))
    yield Finding("", sentences(f"{subject} are {origin}, and no test of significance.", left_out))


def _most_telling(found: Selection) -> Selection:
    """In the first threat model that has a strongest attack, or else in the first, the attack that leaves the least."""
    found = found.keep(lambda one: one["attack"] == "strongest") or found
    attacks = found.by(*THREAT, "epsilon")[0].by(*APART)
    return max(attacks, key=lambda rivals: (len(rivals), -max(one.mean for one in rivals)))


def _of_rivals(rivals: Selection) -> Finding:
    low, high = (pick(rivals, key=lambda one: one.mean) for pick in (min, max))
    least, most = _rounded(high.definition, [low.mean, high.mean])
    value = f"is {most}"
    if least != most:
        keys = [axis for axis in high.experiment.axes if axis != "dataset"]
        keys += [tag for tag in ("samples", "average", "steps") if low[tag] != high[tag] and low.cell == high.cell]
        value = f"ranges from {least} ({low.labelled(keys)}) to {most} ({high.labelled(keys)})"
    lead = f"On {high.label('dataset')}, {'accuracy under attack' if high['attack'] else 'accuracy'} {value}."
    if not high["attack"]:
        return Finding(lead)
    before = _rounded(high.definition, [one[VERSUS].mean for one in (low, high)])
    attack = "the strongest that was run" if high["attack"] == "strongest" else high.label("attack")
    on_clean = listed(before) if least != most else listed(sorted(before), "or")
    on_clean = worded("On clean images", rivals) + f" {'these reach' if least != most else 'it is'} {on_clean}."
    caution = " An attack of one step can overstate robustness." * (high["steps"] == 1)
    return Finding(lead, f"{on_clean} The attack is {attack} ({high.labelled(['epsilon', *THREAT])}).{caution}")


def notes(results: Results) -> list[dict[str, str]]:
    """What a reader must know before the numbers: the notes of the jobs, and whether their machines differ."""
    jobs = results.provenance["environments"]
    machines = {joined(job.get("cpu", ""), job.get("device", "cpu").partition(":")[0], by=" / ") for job in jobs}
    text = (
        f"The runs and evaluations come from different processors: {listed(sorted(machines) or [''])}. These round "
        "differently, and training amplifies that, so a small difference between two runs may be the machine's."
    )
    return [*results.provenance.get("notes", []), *[{"text": text, "about": ""}] * (len(machines) > 1)]
