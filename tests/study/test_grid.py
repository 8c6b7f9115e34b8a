import json
import subprocess
import sys
from itertools import product

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lipbnn.settings.data import DataSettings
from lipbnn.settings.study import ExperimentSettings
from lipbnn.study.planning import make_plan

SWEEP = """
title: Prior variance against SEBR
experiments:
  sweep:
    model: mlp-small            # 32-64-32
    data: {train_size: 5000, test_size: 1000}
    training: {optimizer: adam, learning_rate: 1e-3, epochs: 100, batch_size: 100, samples: 1}
    grid:
      dataset: [mnist, fashion-mnist]
      prior_variance: [0.01, 0.1, 1, 10]
      sebr_lambda: [0, 0.02]
      seed: [10, 20, 30]
    attacks:
      - {method: [pgd_sign, pgd_gradient, pgd_mean], epsilon: [0.1], steps: 20}
"""


def column(experiment, name):
    return [cell.coordinates[name] for cell in experiment.cells]


def test_a_grid_is_the_product_of_its_axes(plan):
    sweep = plan(SWEEP).experiments["sweep"]
    expected = list(product(["mnist", "fashion-mnist"], ["mlp-small"], [0.01, 0.1, 1, 10], [0, 0.02], [10, 20, 30]))
    assert [tuple(cell.coordinates.values())[:5] for cell in sweep.cells] == expected
    runs = [cell.run for cell in sweep.cells]
    assert [
        (run.source.name, run.model.name, run.prior_variance, run.sebr_lambda, run.seed) for run in runs
    ] == expected
    assert len({run.name for run in runs}) == 48
    assert sweep.axes == ("dataset", "prior_variance", "sebr_lambda")
    assert runs[0].data == DataSettings(train_size=5000)
    assert [(job.kind, job.test_size) for job in sweep.cells[0].evaluations] == [("attack", 1000), ("lipschitz", 1000)]


def test_settings_are_plain_json_with_defaults(experiment):
    found = experiment("seed: [2, 1], timing: true, lipschitz: false, origins: {epochs: assumed}").settings
    assert set(found) == {*ExperimentSettings.model_fields, "labelled"}
    assert yaml.safe_load(yaml.safe_dump(found)) == json.loads(json.dumps(found))
    assert (found["title"], found["report"]["section"], found["dataset"]) == ("e", "e", ["mnist-5k"])
    assert (found["lipschitz"], found["certificate"], found["timing"]["steps"]) == (False, False, 20)
    assert found["grid"]["seed"] == [2, 1]
    assert found["origins"] == {"training.epochs": "assumed"}


@pytest.mark.parametrize(
    "change",
    [
        "attacks: []",
        "attacks: {method: fgsm}",
        "data: {test_size: 10}",
        "data: {test_fraction: 0.5}",
        "prediction: {samples: 3}",
        "penalty: {name: direct, layers: 1}",
        "training: {learning_rate: 1e-3}",
        "prior_variance: 1e0",
        "prior: Gaussian",
    ],
)
def test_what_does_not_change_training_keeps_the_run(experiment, change):
    assert experiment(change).cells[0].run.name == experiment("").cells[0].run.name


@pytest.mark.parametrize(
    ("axis", "name", "labels"),
    [
        ("prior_variance: [1, 1.0, 1e0, '1', 10]", "prior_variance", [1, 10]),
        ("dataset: [MNIST, mnist, FashionMNIST, fashion_mnist]", "dataset", ["mnist", "fashion-mnist"]),
        ("seed: 010", "seed", [10]),
        ("learning_rate: [1e-3, 0.001, .01]", "learning_rate", [0.001, 0.01]),
        ("training.epochs: [1e2, 100, 5]", "training.epochs", [100, 5]),
        ("model.widths: [[32, 64, 32], 8, [8]]", "model.widths", ["32-64-32", "8"]),
        ("model: [LeNet, {name: lenet, activation: relu}, mlp]", "model", ["lenet", "mlp"]),
        ("model: [mlp, {name: mlp, widths: [8, 8]}]", "model", ["mlp", "mlp widths=8-8"]),
        ("model.name: [mlp, lenet]", "model", ["mlp", "lenet"]),
        ("train_size: [100, null]", "train_size", [100, "all"]),
        ("augment: [false, true]", "augment", [False, True]),
        ("average: [logits, probabilities]", "prediction.average", ["logits", "probabilities"]),
        ("clip: [true, false]", "attacks.clip", [True, False]),
        ("attacks: [[], fgsm, [fgsm]]", "attacks", ["none", "fgsm"]),
        ("lipschitz: [true, false]", "lipschitz", ["default", "none"]),
        ("variant: {on: {seed: 1}, off: null}", "grid.variant", ["on", "off"]),
    ],
)
def test_axis_values_are_labelled_and_count_once(experiment, axis, name, labels):
    assert column(experiment(f"grid: {{{axis}}}"), name) == labels


def test_axes_reach_the_settings_that_they_name(experiment):
    found = experiment(
        "sebr_lambda: 1, attacks: [pgd_sign, fgsm], penalty: {layers: -1},"
        "grid: {penalty.options.iterations: 7e0, penalty: direct,"
        "attacks.steps: 3, model.widths: [[4, 5]], model: lenet}"
    )
    (cell,) = found.cells
    assert (cell.run.model.name, cell.run.model.widths) == ("lenet", (4, 5))
    assert cell.run.penalty.model_dump() == {"name": "direct", "options": {"iterations": 7}, "layers": (-1,)}
    assert isinstance(cell.run.penalty.options["iterations"], int)
    assert [attack.steps for attack in cell.evaluations[0].attacks] == [3, 3]


def test_a_labelled_axis_sets_several_settings(experiment):
    found = experiment(
        "training: {epochs: 3},"
        "grid: {optimizer: {old: {training: {optimizer: sgd, momentum: 0.9}}, new: {sebr_lambda: 2}}}"
    )
    training = [cell.run.training for cell in found.cells]
    assert [(t.optimizer, t.momentum, t.epochs) for t in training] == [("sgd", 0.9, 3), ("adam", 0, 3)]
    assert found.axes == ("optimizer", "sebr_lambda")


def test_settings_need_only_be_valid_together_with_the_grid(experiment):
    assert experiment("training: {momentum: 0.9}, grid: {optimizer: sgd}").cells[0].run.training.momentum == 0.9


def test_an_option_at_its_default_is_the_same_run(experiment):
    found = experiment("prior: scale_mixture, grid: {prior.options.weight: [null, 5e-1, 0.25]}")
    assert [cell.run.prior.options for cell in found.cells] == [{}, {}, {"weight": 0.25}]


def test_penalties_share_their_baseline(experiment):
    found = experiment("grid: {penalty: [sebr, direct], sebr_lambda: [0, 1]}")
    assert column(found, "penalty") == ["sebr", "sebr", "direct", "direct"]
    assert len({cell.run.name for cell in found.cells}) == 3


def test_an_attack_keeps_its_own_predictor_unless_the_experiment_sets_one(experiment):
    def samples(keys):
        return experiment(keys).cells[0].evaluations[0].attacks[0].prediction.samples

    assert samples("attacks: fgsm") == 5
    assert samples("attacks: fgsm, prediction: {samples: 9}") == 9


@pytest.mark.parametrize("seeds", [["7", "8", "7"], [7, 8], "7,8", "[7, 8]"])
def test_overrides_replace_an_axis_in_every_experiment(plan, seeds):
    study = "experiments: {a: {seed: 1}, b: {grid: {seed: [1, 2, 3]}}, c: {grid: {way: {x: {seed: 4}}}}}"
    for found in plan(study, seeds=seeds, datasets="MNIST", prior_variances=None, device="cpu").experiments.values():
        assert [(cell.run.source.name, cell.run.seed) for cell in found.cells] == [("mnist", 7), ("mnist", 8)]


def test_a_huge_grid_is_refused_before_it_is_expanded(refusal):
    values = list(range(1, 1001))
    message = refusal(f"experiments: {{e: {{grid: {{seed: {values}, epochs: {values}, batch_size: {values}}}}}}}")
    assert "1,000,000,000 runs" in message and "limit is 10,000" in message and "1000 seed × 1000 epochs" in message


def test_the_limit_counts_all_experiments_and_each_value_once(plan, refusal, monkeypatch):
    monkeypatch.setattr("lipbnn.settings.limits.GRID_POINTS", 4)
    assert len(plan("experiments: {a: {seed: [1, 2, 2.0, 2e0]}, b: {seed: [3, 4]}}").runs) == 4
    assert "5 runs" in refusal("experiments: {a: {seed: [1, 2, 3]}, b: {seed: [3, 4]}}")


@settings(derandomize=True, max_examples=25, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.floats(1e-9, 1e9), min_size=1, max_size=4), st.lists(st.integers(0, 5), min_size=1, max_size=4))
def test_any_spelling_of_a_number_is_the_same_run(experiment, variances, seeds):
    spelled = ", ".join(f"{value!r}, {value:.17e}" for value in variances)
    runs = [cell.run for cell in experiment(f"prior_variance: [{spelled}], seed: {seeds}").cells]
    assert sorted((run.prior_variance, run.seed) for run in runs) == sorted(set(product(variances, seeds)))
    assert len({run.name for run in runs}) == len(runs)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace(": ", ":\t").replace("            #", "\t#").encode(),
    ],
)
def test_files_from_other_editors_give_the_same_plan(write, save):
    path = write("study.yaml", SWEEP)
    clean = make_plan(path)
    path.write_bytes(save(SWEEP))
    assert make_plan(path) == clean


@pytest.mark.parametrize("title", ["No", "1.10", "2024-01-01", "=", "=1+1 <b> & 5% a_b", "12:30"])
def test_a_title_stays_as_typed(plan, title):
    assert plan(f"title: {title}\nexperiments: {{e: null}}").title == title


def test_planning_imports_nothing_heavy(write):
    code = (
        "import sys; from lipbnn.study.planning import make_plan; make_plan(sys.argv[1]);"
        "print({'torch', 'numpy', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, write("s.yaml", SWEEP)], text=True) == "set()\n"


@pytest.mark.parametrize(("inference", "left_out"), [("vi", set()), ("ensemble", {"pgd_mean"})])
def test_the_default_attacks_have_the_adaptive_one(experiment, inference, left_out):
    attacks = experiment(f"inference: {inference}").cells[0].evaluations[0].attacks
    assert {attack.method for attack in attacks} == {"pgd_sign", "pgd_gradient", "pgd_mean", "adaptive"} - left_out


@pytest.mark.parametrize(
    "asking",
    [
        "tables: {t: {experiment: a, columns: [prior_product_bound]}}",
        "claims: [{id: c, words: w, tests: [{experiment: a, metric: Prior-Lipschitz-L2, above: 0}]}]",
    ],
)
def test_to_name_a_metric_of_the_prior_is_to_ask_for_it(plan, asking):
    found = plan(f"experiments: {{a: {{}}, b: {{}}}}\n{asking}").experiments
    assert [one.cells[0].evaluations[1].lipschitz.prior for one in found.values()] == [True, False]
    assert [one.settings["lipschitz"]["prior"] for one in found.values()] == [True, False]


def test_there_is_one_rule_of_statistics(plan, refusal):
    assert plan("statistics: joint\nexperiments: {e: {}}") == plan("experiments: {e: {}}")
    assert "line 1, statistics: `seeds` is gone" in refusal("statistics: seeds\nexperiments: {e: {}}")
