import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from lipbnn.study.authoring.listing import list_studies
from lipbnn.study.authoring.manual import generated_files
from lipbnn.study.authoring.schema import schema_text
from lipbnn.study.authoring.starter import TEMPLATES, create
from lipbnn.study.planning import make_plan
from lipbnn.study.reading.reader import STUDIES


@pytest.fixture(scope="module")
def editor():
    schema = json.loads(schema_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_the_committed_schema_and_reference_are_current():
    for path, text in generated_files().items():
        assert path.read_text("utf-8") == text, "Run: python -m lipbnn.study.reference"


@pytest.mark.parametrize("path", [*sorted(STUDIES.glob("*.yaml")), TEMPLATES / "study.yaml.in"], ids=lambda p: p.name)
def test_shipped_studies_fit_the_schema(editor, path):
    editor.validate(yaml.safe_load(path.read_bytes()))


def test_every_shipped_study_is_planned_and_listed():
    studies = list_studies()
    assert {study["name"] for study in studies} == {path.stem for path in STUDIES.glob("*.yaml")} >= {"demo"}
    assert all(study["title"] != study["name"] and study["runs"] and study["cost"] for study in studies)


@pytest.mark.parametrize(
    ("keys", "valid"),
    [
        ("training: {learning_rate: 1e-3, epochs: 1e2, momentum: null}", True),
        ("seed: 1, dataset: [MNIST, FashionMNIST], title: 2021", True),
        ("model: lenet, prior: {name: laplace}, penalty: {layers: 1}", True),
        ("attacks: fgsm, lipschitz: false, certificate: {images: 5}, timing: {penalties: sebr}", True),
        ("attacks: {method: fgsm, epsilon: 0.1}, grid: {epochs: [1], way: {a: null}}, origins: {seed: null}", True),
        ("trainig: {}", False),
        ("training: {learning_rate: fast}", False),
        ("training: {optimizer: lion}", False),
        ("training: {momentum: 1}", False),
        ("prior_variance: [1, 0]", False),
        ("attacks: [{epsilon: 0.1}]", False),
        ("lipschitz: 3", False),
        ("lipschitz: {slope_samples: 1}", False),
        ("epistemic: {largest_temperature: 1}", False),
        ("training: {adversarial_method: pgd, adversarial_epsilon: 0.1, adversarial_ramp: 2}", False),
        ("certificate: {epsilon: []}", False),
    ],
)
def test_the_schema_agrees_with_the_reader(editor, plan, refusal, keys, valid):
    text = f"experiments: {{e: {{{keys}}}}}"
    assert editor.is_valid(yaml.safe_load(text)) == valid
    assert plan(text) if valid else refusal(text)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (STUDIES.parent / "docs/guide" / page).read_text("utf-8"), re.DOTALL)


def test_the_manuals_studies_are_valid(write, editor):
    examples = blocks("study-files.md", "yaml") + blocks("tutorial.md", "yaml")
    starter = make_plan(create(Path("my-study")))
    for name, code in zip(("smooth", "measures"), blocks("tutorial.md", "python"), strict=True):
        write(f"my-study/{name}.py", code)
    plans = [make_plan(write("my-study/example.yaml", text)) for text in examples if "experiments:" in text]
    assert [len(plan.runs) for plan in plans] == [36, 11, 18, 15]
    assert plans[1].runs == starter.runs
    assert len(plans[3].runs.keys() & starter.runs.keys()) == 6
    for text in examples:
        editor.validate(yaml.safe_load(text))
