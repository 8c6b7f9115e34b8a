"""The numbers of the README and of the findings are those of the references."""

import json
import re
from functools import cache

import pandas as pd
import pytest

from lipbnn.results.reading import read_results
from lipbnn.shipped import ROOT
from lipbnn.study.planning import make_plan

REFERENCES = ROOT / "results" / "reference"
DATASETS = {"mnist": "MNIST", "fashion-mnist": "Fashion-MNIST"}
PRIORS = (0.01, 0.1, 1, 10)
ATTACKED = "adversarial_accuracy"


@cache
def results(reference):
    return read_results(REFERENCES / reference)


def mean(reference, experiment, metric, **where):
    """Over the seeds, with accuracies in percent."""
    rows = results(reference).metrics
    for column, value in {"experiment": experiment, "metric": metric, **where}.items():
        rows = rows[rows[column].isna() if value is None else rows[column] == value]
    assert len(rows) and rows["seed"].is_unique
    return rows["value"].mean() * (100 if "accuracy" in metric else 1)


def says(page, template, *numbers, slack=0):
    """The page has `template`, with each {} a number that rounds one of `numbers` to the digits shown."""
    text = " ".join((ROOT / page).read_text(encoding="utf-8").replace("−", "-").split())
    found = re.search(re.escape(template).replace(r"\{\}", r"([-+]?\d+(?:\.\d+)?)"), text)
    assert found, template
    for shown, number in zip(found.groups(), numbers, strict=True):
        assert float(shown) == pytest.approx(number, abs=slack + 0.5001 * 10 ** -len(shown.partition(".")[2])), template


def has_row(page, label, *numbers):
    says(f"docs/findings/{page}.md", f"| {label} |" + " {} |" * len(numbers), *numbers)


def adam(metric, dataset, variance, **where):
    return mean("audit", "recipes", metric, dataset=dataset, prior_variance=variance, **{"recipe": "adam"} | where)


def test_the_priors():
    for dataset, name in DATASETS.items():
        robust = [adam(ATTACKED, dataset, variance, attack="strongest") for variance in PRIORS]
        has_row("blaas-roberts", f"{name}: accuracy under attack (%)", *robust)
        estimates = [adam("posterior_lipschitz_l2", dataset, variance) for variance in PRIORS]
        has_row("blaas-roberts", f"{name}: Lipschitz estimate", *estimates)
        if dataset == "mnist":
            says("README.md", "rises from {}% to {}%, and falls again", robust[-1], max(robust))


def enclosure(experiment, **where):
    return [mean("audit", experiment, f"predictive_{side}_accuracy", **where) for side in ("certified", "attacked")]


@pytest.mark.parametrize("dataset", DATASETS)
@pytest.mark.parametrize("epsilon", [0.01, 0.03, 0.05, 0.1])
def test_the_enclosures_rank_no_priors(dataset, epsilon):
    ends = [enclosure("predictive", dataset=dataset, epsilon=epsilon, prior_variance=variance) for variance in PRIORS]
    row = f"| {DATASETS[dataset]}, ε = {epsilon} |" + " {} to {} |" * len(PRIORS)
    says("docs/findings/blaas-roberts.md", row, *(end for pair in ends for end in pair))
    assert max(low for low, _ in ends) <= min(high for _, high in ends)


def test_what_is_proved_of_wide_posteriors():
    for start, experiment, where in (
        ("100 images | 0.01", "predictive-patient", {"epsilon": 0.01}),
        ("| | 0.03", "predictive-patient", {"epsilon": 0.03}),
        ("| | 0.05", "predictive-patient", {"epsilon": 0.05}),
        ("25 images | 0.01", "predictive-wide", {"epsilon": 0.01, "sebr_lambda": 0}),
        ("The same with SEBR | 0.01", "predictive-wide", {"epsilon": 0.01, "sebr_lambda": 0.02}),
    ):
        says("docs/reference/performance.md", start + " | {} | {} |", *enclosure(experiment, **where))


def test_the_collapse():
    accuracies = [adam("clean_accuracy", "mnist", 0.01, recipe=recipe) for recipe in ("sgd", "adam")]
    has_row("blaas-roberts", "Clean accuracy on MNIST at α² = 0.01 (%)", *accuracies)


def test_the_priors_constant():
    metric = "prior_lipschitz_l2_by_samples"
    estimates = [mean("audit", "prior-samples", metric, dataset="mnist", samples=10**power) for power in (1, 2, 3, 4)]
    has_row("blaas-roberts", "Estimate on MNIST at α² = 1", *estimates)


def test_what_the_attacker_knows():
    def kept(experiment, knows):
        return mean("inference", experiment, ATTACKED, dataset="mnist", attack="adaptive", knows=knows)

    for label, knows in {"other samples": "posterior", "the same samples": "samples"}.items():
        has_row("blaas-roberts", f"The attacker has {label}", kept("long-tightest", knows), kept("long-tight", knows))


def under_fgsm(reference, experiment, epsilon, weight):
    """Without and with SEBR, then the same on rescaled logits."""
    return [
        mean(reference, experiment, ATTACKED, attack=attack, epsilon=epsilon, sebr_lambda=sebr_lambda)
        for attack in ("fgsm", "fgsm_rescaled")
        for sebr_lambda in (0, weight)
    ]


@pytest.mark.parametrize(
    ("label", "reference", "experiment", "epsilon", "weight"),
    [
        ("MNIST", "audit", "rescaled", 0.16, 0.02),
        ("MNIST, 15 samples", "sebr", "rescaled", 0.16, 0.02),
        ("MNIST, after adversarial training", "audit", "rescaled-adversarial", 0.3, 0.02),
        ("Fashion-MNIST", "audit", "rescaled-fashion", 0.1, 0.05),
        ("Fashion-MNIST", "audit", "rescaled-fashion", 0.2, 0.05),
        ("LeNet", "audit", "rescaled-lenet", 0.08, 0.005),
    ],
)
def test_the_masking(label, reference, experiment, epsilon, weight):
    has_row("sebr", f"{label} | {epsilon}", *under_fgsm(reference, experiment, epsilon, weight))


def test_the_headline_of_sebr():
    plain, penalised, rescaled_plain, rescaled_penalised = under_fgsm("sebr", "rescaled", 0.16, 0.02)
    says("README.md", "a gain of {} points", penalised - plain)
    says("README.md", "back, {} points remain", rescaled_penalised - rescaled_plain)


@pytest.mark.parametrize(
    ("label", "experiment"),
    [
        ("MLP on MNIST, 15 samples", "curve-mlp-mnist"),
        ("MLP on MNIST, 15 samples, clipped", "clipped-mlp-mnist"),
        ("MLP on MNIST", "curve-mlp-mnist"),
        ("MLP on MNIST, clipped", "clipped-mlp-mnist"),
        ("MLP on Fashion-MNIST", "curve-mlp-fashion"),
        ("MLP on Fashion-MNIST, clipped", "clipped-mlp-fashion"),
        ("MLP on MNIST, after adversarial training", "curve-mlp-adversarial"),
        ("LeNet on MNIST", "curve-lenet-mnist"),
        ("LeNet on Fashion-MNIST", "curve-lenet-fashion"),
        ("LeNet on MNIST, after adversarial training", "curve-lenet-adversarial"),
    ],
)
def test_the_gains_under_the_adaptive_attack(label, experiment):
    reference = results("sebr" if "15 samples" in label else "audit")
    (cell,) = reference.claim_cells.query("experiment == @experiment").itertuples()
    widest = reference.metrics.query("experiment == @experiment")["epsilon"].max()
    says(
        "docs/findings/sebr.md",
        f"| {label} | 0 to {{}} | {{}} | {{}} to {{}} |",
        widest,
        100 * cell.effect,
        100 * cell.low,
        100 * cell.high,
    )


def test_the_seeds_with_the_authors_samples():
    seeds = results("sebr").metrics.query("model == 'mlp-1200'").groupby("experiment")["seed"].nunique()
    assert set(seeds) == {3}
    says("README.md", "As in their code, with three seeds")
    says("docs/findings/sebr.md", '"15 samples", which have three seeds')


def test_the_mlp_at_the_papers_scale():
    clean = [mean("sebr", "mlp-mnist", "clean_accuracy", sebr_lambda=weight) for weight in (0, 0.02)]
    says("docs/findings/sebr.md", "gets {}% of clean MNIST right without SEBR, and {}% with it", *clean)
    paper = pd.read_csv(REFERENCES / "sebr" / "tables" / "mlp-mnist-published.csv").filter(like="Paper").iloc[0, ::2]
    assert clean == pytest.approx(paper.tolist(), abs=0.5)
    cells = results("sebr").claim_cells.query("claim == 'sebr-mlp'").sort_values("effect")
    assert list(cells["effect"] > 0) == [False] + [True] * 5
    assert list(cells["verdict"] == "holds") == [False] * 4 + [True] * 2


def test_where_the_gain_peaks():
    def pair(epsilon):
        where = {"attack": "adaptive", "epsilon": epsilon}
        return [mean("sebr", "curve-mlp-mnist", ATTACKED, sebr_lambda=weight, **where) for weight in (0, 0.02)]

    radii = results("sebr").metrics.query("experiment == 'curve-mlp-mnist'")["epsilon"].dropna().unique()
    peak = max(radii, key=lambda epsilon: pair(epsilon)[1] - pair(epsilon)[0])
    says("docs/findings/sebr.md", "peaks at ε = {}, where SEBR lifts the accuracy from {}% to {}%", peak, *pair(peak))
    for accuracy in pair(0.16):
        says("docs/findings/sebr.md", "At ε = 0.16 the attack leaves both networks near {}%", accuracy)


def test_lenet_with_adversarial_training():
    (cell,) = results("audit").claim_cells.query("experiment == 'curve-lenet-adversarial'").itertuples()
    assert cell.seeds == 5 and cell.low < 0 < cell.high
    says("docs/findings/sebr.md", "the interval allows a gain of at most {} point under", 100 * cell.high)


def test_the_lenet_that_did_not_learn():
    rows = results("audit").metrics.query("experiment == 'curve-lenet-fashion'")
    by_seed = 100 * rows.pivot_table("value", "seed", ["metric", "sebr_lambda"])
    gains = by_seed["adversarial_area", 0.02] - by_seed["adversarial_area", 0]
    (failed,) = gains.index[gains < 0]
    others, clean = gains.drop(failed), mean("audit", "lenet-fashion", "clean_accuracy", seed=failed, sebr_lambda=0.02)
    assert len(others) == 4
    says("docs/findings/sebr.md", "The four gain {} to {} points", others.min(), others.max())
    says("docs/findings/sebr.md", "The fifth stays at {}% on clean images", clean)


def test_the_bound_and_the_estimate_under_sebr():
    def pair(metric):
        return [mean("sebr-long", "mlp-mnist", metric, sebr_lambda=weight) for weight in (0, 0.02)]

    says("docs/findings/sebr.md", "leads the next by {} without SEBR, and by {} with it", *pair("logit_margin"))
    says("docs/findings/sebr.md", "layers' norms falls from {} to {},", *pair("product_bound"))
    says("docs/findings/sebr.md", "test images rises from {} to {}.", *pair("posterior_lipschitz_l2"))


@pytest.mark.parametrize(
    ("words", "metric", "attack"),
    [
        ("code falls from", "entropy_deviation", "fgsm"),
        ("hardly moves, from", "mutual_information", "fgsm"),
        ("On clean images it rises from", "mutual_information", None),
    ],
)
def test_the_uncertainty(words, metric, attack):
    where = {"attack": attack, "variant": "raw"}
    pair = (mean("sebr-long", "epistemic", metric, sebr_lambda=weight, **where) for weight in (0, 0.02))
    says("docs/findings/sebr.md", words + " {} to {}.", *pair)


@pytest.mark.parametrize("penalty", ["direct", "sebr_literal"])
def test_the_time_of_a_step(penalty):
    seconds = mean("sebr-long", "timing", "seconds_per_step", variant=penalty)
    says("docs/findings/sebr.md", "both take about {} seconds for a step", seconds)


def test_lenets_bounds():
    for label, metric, where in (
        ("Upper bound on the constant", "bracket_upper", {}),
        ("The steepest slope that we found", "bracket_lower", {}),
        *(
            (f"Proved accuracy at ε = {radius} (%)", "certified_accuracy", {"epsilon": radius})
            for radius in (0.005, 0.01)
        ),
    ):
        has_row(
            "sebr",
            label,
            *(mean("audit", "bounds-lenet", metric, sebr_lambda=weight, **where) for weight in (0, 0.005)),
        )


@pytest.mark.parametrize(
    ("label", "reference", "experiments"),
    [
        ("Blaas & Roberts", "blaas", ["blaas"]),
        ("Zhang et al., wide network", "sebr-long", ["mlp-mnist", "mlp-fashion"]),
        ("Zhang et al., wide network, MNIST only", "sebr", ["mlp-mnist"]),
        ("Zhang et al., wide network with adversarial training", "sebr-long", ["mlp-adversarial"]),
        ("Zhang et al., convolutional network", "sebr-long", ["lenet-mnist", "lenet-fashion"]),
        ("Zhang et al., convolutional network with adversarial training", "sebr-long", ["lenet-adversarial"]),
    ],
)
def test_how_much_is_reproduced(label, reference, experiments):
    items = json.loads((REFERENCES / reference / "tables" / "index.json").read_bytes())["items"]
    captions = [item["caption"] for item in items if item["name"].removesuffix("-published") in experiments]
    counts = [re.search(r"(\d+) of (\d+) cells match", caption).groups() for caption in captions]
    matching, cells = (sum(map(int, column)) for column in zip(*counts, strict=True))
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    (line,) = [line for line in readme.splitlines() if line.startswith(f"| [{label}](results/reference/{reference}/")]
    within = [int(count) for caption in captions for count in re.findall(r"stated spread, (\d+) of", caption)]
    wider = f"{sum(within)} of {cells}" if within else "–"
    assert len(captions) == len(experiments) and line.endswith(f"| {matching} of {cells} | {wider} |")


def tuned(experiment):
    """The values of λ other than 0 with which `sebr-long` trains it."""
    return {cell.run.sebr_lambda for cell in make_plan("sebr-long").experiments[experiment].cells} - {0}


@pytest.mark.parametrize(("dataset", "experiment"), [("mnist", "lenet-mnist"), ("fashion-mnist", "lenet-fashion")])
def test_lenets_lambda_follows_its_rule(dataset, experiment):
    name, sweep = DATASETS[dataset], f"lambda-{experiment}"
    norms = pd.read_csv(REFERENCES / "tuning" / "tables" / "lambda-lenet-mnist-norms.csv")
    products = norms[(norms["Data set"] == name) & (norms["Metric"] == "E‖W‖₂")].groupby("λ")["End"].prod()
    shares = products / products[0]
    clean, areas = (
        pd.Series({weight: mean("tuning", sweep, metric, sebr_lambda=weight) for weight in shares.index})
        for metric in ("clean_accuracy", "adversarial_area")
    )
    best = areas[shares <= 0.5].idxmax()
    assert tuned(experiment) == {best} and best < shares.index.max()
    for label, numbers, slack in (
        ("product of norms, over that at λ = 0", shares, 0.04),  # The reference keeps each norm to one decimal.
        ("clean accuracy (%)", clean, 0),
        ("accuracy under attack (%)", 100 * areas, 0),
    ):
        says("docs/findings/departures.md", f"| {name}: {label} |" + " {} |" * len(numbers), *numbers, slack=slack)


def test_the_training_radius_follows_its_rule():
    keys, paper = ["attack", "epsilon", "metric"], pd.read_csv(ROOT / "studies" / "published" / "sebr-adversarial.csv")
    paper = paper.query("model == 'mlp-1200' and sebr_lambda == '0'").fillna({"attack": "", "epsilon": 0})
    ours = results("tuning").metrics.query("experiment == 'radius'").fillna({"attack": "", "epsilon": 0})
    both = ours.merge(paper[[*keys, "value"]], on=keys)
    distances = (both["value_x"] - both["value_y"]).abs().groupby(both["training.adversarial_epsilon"])
    nearest, experiments = distances.mean().idxmin(), make_plan("sebr-long").experiments
    assert set(distances.size()) == {7} and min(distances.groups) < nearest < max(distances.groups)
    assert {cell.run.training.adversarial_epsilon for cell in experiments["mlp-adversarial"].cells} == {nearest}


def test_the_sgd_recipe_follows_its_rule():
    table = pd.read_csv(REFERENCES / "tuning" / "tables" / "recipes-published.csv")
    gaps = table[(table["Source"] == "Difference") & ~table["Metric"].str.startswith("Prior")].set_index("Recipe")
    misses = (gaps.filter(like="(note)") == "†").sum(axis=1).groupby("Recipe").sum()
    clean = gaps.loc[gaps["Metric"] == "Clean accuracy (%)", [f"α² = {variance}" for variance in PRIORS]]
    best = clean.abs().sum(axis=1)[misses == misses.min()].idxmin()
    says("docs/findings/departures.md", "miss {} of those {} numbers", misses.min(), len(PRIORS) * len(gaps.loc[best]))
    tried = [cell.run for cell in make_plan("tuning").experiments["recipes"].cells if best in cell.coordinates.values()]
    assert {run.training for run in tried} == {run.training for run in make_plan("blaas").runs.values()}


def test_adams_rate_has_the_best_elbo():
    rows = results("tuning").metrics.query("experiment == 'converged' and metric == 'negative_elbo'")
    sums = rows.groupby("learning_rate")["value"].sum()
    says(
        "docs/findings/departures.md", "is {}, against {} at a rate of 0.003 and {} at 0.03", *sums[[0.01, 0.003, 0.03]]
    )
    assert sums.idxmin() == 0.01
