import pytest

EXPERIMENTS = (
    "experiments: {e: {grid: {way: {a: {}, b: {prior_variance: 2}}}, attacks: {method: fgsm, epsilon: 8/255}}}\n"
)


@pytest.mark.parametrize(
    ("text", "place", "problem"),
    [
        ("tables: {t: {rows: way}}", "tables.t", "'columns' is missing"),
        ("tables: {t: {colums: nll}}", "tables.t.colums", "Did you mean 'columns'?"),
        ("tables: {t: {columns: [{metric: nll, headin: x}]}}", "tables.t.columns.headin", "Did you mean 'heading'?"),
        ("tables: {t: {columns: [nll, clean_acuracy]}}", "tables.t.columns", "Did you mean 'clean_accuracy'?"),
        ("tables: {t: {columns: nll, rows: wy}}", "tables.t.rows", "Did you mean 'way'?"),
        ("tables: {t: {columns: nll, rows: seed}}", "tables.t.rows", "means over seeds"),
        ("tables: {t: {columns: nll, rows: way, across: way}}", "tables.t.across", "also in `rows`"),
        ("tables: {t: {columns: nll, experiment: f}}", "tables.t.experiment", "no experiment 'f'"),
        ("tables: {t: {columns: nll, where: {way: c}}}", "tables.t.where.way", "Choose from: a, b"),
        ("tables: {t: {columns: nll, where: {epsilon: 0.03}}}", "tables.t.where.epsilon", "8/255"),
        ("tables: {../t: {columns: nll}}", "tables.../t", "only letters"),
        ("tables: {t: {columns: nll}, T: {columns: nll}}", "tables.T", "Rename one"),
        ("figures: {width: 85}", "figures.width", "at most 20"),
        ("figures: {style: gplot}", "figures.style", "Did you mean 'ggplot'?"),
        ("figures: {style: bad.mplstyle}", "figures.style", "is no matplotlib style"),
    ],
)
def test_a_mistake_is_named_before_any_job(refusal, write, text, place, problem):
    write("bad.mplstyle", "font.size: huge")
    message = refusal(EXPERIMENTS + text)
    assert f"line 2, {place}: " in message and problem in message


def test_an_included_study_brings_its_tables_for_its_own_experiments(plan, write):
    write("other.yaml", EXPERIMENTS + "tables: {theirs: {columns: NLL, title: null}}")
    tables = plan("include: other.yaml\nexperiments: {f: {}}\ntables: {mine: {columns: ece}}").presentation["tables"]
    assert {name: table["experiment"] for name, table in tables.items()} == {"mine": ["e", "f"], "theirs": ["e"]}
    assert tables["theirs"]["columns"][0]["metric"] == "nll"


def test_an_edited_style_or_docstring_changes_the_plan(plan, write):
    seen = []
    for size, words in [(8, "Old."), (9, "Old."), (9, "New.")]:
        write("my.mplstyle", f"font.size: {size}")
        write("my.py", f"def net(shape, classes): '{words}'")
        seen.append(plan("experiments: {e: {model: my.py:net}}\nfigures: {style: my.mplstyle}").presentation)
    assert seen[0]["figures"] != seen[1]["figures"] == seen[2]["figures"]
    assert seen[2]["plugins"] == {"my.py:net": "New."}
