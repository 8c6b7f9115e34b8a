import pytest

from lipbnn.study.planning import make_plan
from lipbnn.study.reading.reader import RETIRED, STUDIES

SHIPPED = sorted(path.stem for path in STUDIES.glob("*.yaml"))


@pytest.mark.parametrize(("name", "successor"), [(name, new) for new, names in RETIRED.items() for name in names])
def test_a_retired_name_leads_to_its_successor(refusal, name, successor):
    assert successor in SHIPPED
    assert f"given way to '{successor}'" in refusal(f"include: {name}")
    assert f"given way to '{successor}'" in refusal(f"experiments: {{mine: {{extends: {name}.mlp-mnist}}}}")


def test_a_users_file_may_have_a_retired_name(write, plan):
    write("sebr-small.yaml", "experiments: {mine: {}}")
    assert list(plan("include: sebr-small").experiments) == ["mine"]


@pytest.mark.parametrize("name", ["defences", "audit", "sebr"])
def test_a_copy_of_a_shipped_study_finds_the_shipped_parts(write, name):
    copy = write("mine/copy.yaml", (STUDIES / f"{name}.yaml").read_text("utf-8"))
    found, shipped = make_plan(copy, {"seeds": 1}), make_plan(name, {"seeds": 1})
    assert (found.evaluations, found.claims) == (shipped.evaluations, shipped.claims)


def test_a_users_own_part_comes_before_the_shipped_one(write, plan, refusal):
    write("parts/cifar.yaml", "experiments: {mine: {}}")
    assert list(plan("include: parts/cifar").experiments) == ["mine"]
    assert "no study file parts/absent" in refusal("include: parts/absent")


def test_every_study_trains_one_lenet_with_the_authors_mnist_recipe():
    authors = make_plan("sebr").experiments["mlp-mnist"].cells[0].run
    runs = [run for name in SHIPPED for run in make_plan(name).runs.values() if run.model.name.startswith("lenet")]
    plain = {"adversarial_epsilon": 0, "adversarial_clip": authors.training.adversarial_clip, "samples": 15}
    found = {(run.model.name, run.prior_variance, run.training.model_copy(update=plain)) for run in runs}
    assert found == {("lenet", authors.prior_variance, authors.training)}
