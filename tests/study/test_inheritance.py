from pathlib import Path

import pytest

from lipbnn.errors import LipbnnError
from lipbnn.study.grid import cells, claim_lists, expansion
from lipbnn.study.planning import make_plan
from lipbnn.study.reading import reader

PARENT = """
experiments:
  parent:
    title: Parent
    description: Words.
    model: {widths: [8, 8], activation: tanh}
    training: {optimizer: sgd, momentum: 0.9, epochs: 3}
    attacks: [pgd_sign, pgd_mean]
    lipschitz: {samples: 7}
    report: {layout: attacks, published: blaas}
    grid: {learning_rate: [0.1, 0.2], prior: [gaussian, laplace], seed: [1, 2]}
"""


def claim(name, *experiments):
    tests = ", ".join(f"{{experiment: [{names}], metric: nll, below: 1}}" for names in experiments)
    return f"{{id: {name}, words: Words., tests: [{tests}]}}"


@pytest.fixture
def child(plan):
    return lambda keys: plan(f"{PARENT}  child: {{extends: parent, {keys}}}").experiments["child"]


def test_mappings_merge_lists_replace_and_null_removes(child):
    found = child("training: {epochs: 5, momentum: null}, attacks: fgsm, lipschitz: {bracket: true}").settings
    assert [found["training"][key] for key in ("optimizer", "momentum", "epochs")] == ["sgd", 0, 5]
    assert [attack["method"] for attack in found["attacks"]] == ["fgsm"]
    assert (found["lipschitz"]["samples"], found["lipschitz"]["bracket"]) == (7, True)


def test_words_and_published_numbers_are_not_inherited(child):
    found = child("").settings
    assert (found["title"], found["description"], found["report"]["published"]) == ("child", "", None)
    assert found["report"]["layout"] == "attacks"


@pytest.mark.parametrize(
    ("model", "widths", "activation"),
    [("lenet", [120, 84], "relu"), ("MLP_small", [8, 8], "tanh"), ("{widths: 4}", [4], "tanh")],
)
def test_another_name_starts_a_model_afresh(child, model, widths, activation):
    found = child(f"model: {model}").settings["model"]
    assert (found["widths"], found["activation"]) == (widths, activation)


@pytest.mark.parametrize(
    ("keys", "rates", "priors", "seeds"),
    [
        ("grid: {training.learning_rate: 0.5}", {0.5}, 2, {1, 2}),
        ("grid: {learning_rate: null}", {1e-3}, 2, {1, 2}),
        ("training: {learning_rate: 0.7}, seed: 9", {0.7}, 2, {9}),
        ("seed: [3, 4], prior: laplace", {0.1, 0.2}, 1, {3, 4}),
        ("grid: null", {1e-3}, 1, {0}),
    ],
)
def test_an_inherited_axis_gives_way(child, keys, rates, priors, seeds):
    runs = [cell.run for cell in child(keys).cells]
    assert {run.training.learning_rate for run in runs} == rates and {run.seed for run in runs} == seeds
    assert len(runs) == len(rates) * priors * len(seeds)


def test_anchors_and_merge_keys_work(plan):
    found = plan("experiments: {a: {training: &t {epochs: 3, samples: 2}}, b: {training: {<<: *t, epochs: 4}}}")
    training = found.experiments["b"].cells[0].run.training
    assert (training.epochs, training.samples) == (4, 2)


def test_paths_start_from_the_file_that_wrote_them(write, monkeypatch):
    asked, identify = [], cells.identify
    monkeypatch.setattr(
        cells, "identify", lambda *given: asked.append(given[1] / given[0]) or identify("mnist", *given[1:])
    )
    write("é b/parts.py", "raise SystemExit\ndef net(): ...\nfrom elsewhere import f as attack")
    write("é b/notes.ipynb", "{}")
    write("é b/paper.csv", "")
    write(
        "é b/base.yaml",
        """
        chapters: notes.ipynb
        experiments:
          base:
            dataset: images.npz
            attacks: {method: parts.py:attack, options: {rate: 1e-3, file: "other.py:f", name: "1e-3"}}
            report: {published: paper.csv}
            grid: {model: [parts.py:net]}
        """,
    )
    write("é b/paper.csv", "metric,value\nnll,1")
    write("mine/parts.py", "penalty = 1")
    write(
        "mine/mine.yaml",
        """
        include: ../é b/base.yaml
        experiments:
          mine: {extends: ../é b/base.yaml.base, penalty: ./parts.py:penalty, sebr_lambda: 1}
        """,
    )
    found = make_plan("mine")
    (cell,) = found.experiments["mine"].cells
    assert (cell.run.model.name, cell.run.penalty.name) == ("é b/parts.py:net", "mine/parts.py:penalty")
    assert cell.coordinates["model"] == "net"
    attack = cell.evaluations[0].attacks[0]
    assert attack.method == "é b/parts.py:attack"
    assert attack.options == {"rate": 0.001, "file": "other.py:f", "name": "1e-3"}
    assert set(asked) == {Path("é b/images.npz")}
    assert found.chapters == (Path("é b/notes.ipynb"),)
    assert found.experiments["base"].settings["report"]["published"] == "é b/paper.csv"


def test_plug_ins_of_one_name_are_told_apart(write, experiment):
    write("a.py", "f = 1")
    write("b.py", "f = 1")
    found = experiment("grid: {penalty: [a.py:f, ./a.py:f, b.py:f, {name: b.py:f, options: {k: 2}}]}")
    assert found.settings["grid"]["penalty"] == ["a.py:f", "b.py:f", "f k=2"]


def test_shipped_names_are_found(write, plan, monkeypatch):
    for module in (reader, claim_lists, expansion):
        monkeypatch.setattr(module, "STUDIES", Path("shipped").absolute())
    write("shipped/paper.yaml", "claims: theirs\nexperiments: {table: {seed: 5}}")
    write("shipped/claims/theirs.yaml", f"- {claim('c', 'table', 'audit')}")
    assert [test.experiment for test in make_plan("paper").claims[0].tests] == [("table",)]
    found = plan("include: paper\nexperiments: {audit: {extends: paper.table}, bare: {extends: table}}")
    assert [test.experiment for test in found.claims[0].tests] == [("table",), ("audit",)]
    assert [cell.run.seed for cell in found.cells] == [5, 5, 5]
    with pytest.raises(LipbnnError, match="Did you mean 'paper'"):
        make_plan("papr")


def test_a_study_included_twice_counts_once(write, plan):
    write("base.yaml", f"experiments: {{base: null}}\nclaims: [{claim('c', '')}]")
    write("left.yaml", "include: base.yaml\nexperiments: {left: null}")
    found = plan("include: [left.yaml, ./base.yaml]\nexperiments: {own: null}")
    assert list(found.experiments) == ["base", "left", "own"]
    assert [[test.experiment for test in c.tests] for c in found.claims] == [[("base",)]]


def test_a_claims_file_loses_the_tests_of_absent_experiments(write, plan):
    write("claims.yaml", f"[{claim('kept', 'e', 'e, other')}, {claim('gone', 'other')}]")
    found = plan("claims: [claims.yaml, claims.yaml]\nexperiments: {e: null}")
    assert [(c.id, len(c.tests)) for c in found.claims] == [("kept", 1)]


def test_an_override_leaves_a_claim_without_rows_in_the_plan(plan):
    study = """
        experiments: {e: {grid: {learning_rate: 1, sebr_lambda: [0, 1]}}}
        claims:
          id: c
          words: Words.
          tests: {metric: nll, where: {training.learning_rate: 1}, control: {sebr_lambda: 0}, below: 0}
        """
    assert len(plan(study, sebr_lambdas=[1]).claims) == 1


def test_a_mistake_is_blamed_on_the_file_that_holds_it(write, refusal):
    write("base.yaml", "experiments:\n  base:\n    training:\n      epochs: -1")
    message = refusal("experiments: {e: {extends: base.base, training: {samples: 2}}}")
    assert message.startswith("base.yaml, line 4, experiments.base.training.epochs:")


def test_circles_and_clashes_are_named(write, refusal):
    write("other.yaml", "include: study.yaml")
    assert "study.yaml → other.yaml → study.yaml" in refusal("include: other.yaml")
    assert "a → b → a" in refusal("experiments: {a: {extends: b}, b: {extends: a}}")
    write("other.yaml", "experiments: {e: {extends: study.a}}")
    assert "a → e → a" in refusal("experiments: {a: {extends: other.e}}")
    write("other.yaml", "experiments: {e: null}")
    assert "other.yaml has an experiment of this name" in refusal("include: other\nexperiments: {e: null}")
