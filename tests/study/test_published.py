import pytest

from lipbnn.study.reading.published import read_numbers
from lipbnn.study.reading.reader import STUDIES

STUDY = "experiments: {e: {report: {published: theirs.csv}}}"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "theirs.csv needs the columns"),
        ("metric,value\nclean_acuracy,0.9", "line 2: there is no metric 'clean_acuracy'. Did you mean 'clean_accu"),
        ("metric,value\nclean_accuracy,94.5", "as fractions"),
        ("metric,value\nnll,1\nnll,n/a", "theirs.csv, line 3: 'n/a' is not a number"),
        ("source,metric,value\nSmith, Table 1,nll,1", "in quotes"),
        ("datset,metric,value\nmnist,nll,1", "column 'datset'. Did you mean 'dataset'?"),
        ('metric,value,notes\nnll,1,"so\nnll,2,\n', "line 2 cannot be split"),
        ("epsilon,metric,value\nabout 0.1,nll,1", "line 2: 'about 0.1' is not a number"),
        ("metric,value,Value\nnll,1,2", "two columns are named 'value'"),
        pytest.param('metric,value\n"' + "nll,1\n" * 30_000, "never closed", id="an open quote"),
    ],
)
def test_a_faulty_table_is_refused_before_any_job(write, refusal, content, expected):
    write("theirs.csv", content)
    assert expected in refusal(STUDY)


def test_a_table_may_have_rows_for_another_experiments_axis(write, plan, caplog):
    write("theirs.csv", "\ufeffrecipe;metric;value\r\nsgd;nll;0,5\r\n;norm_1;2\r\n;;\r\n")
    assert plan(STUDY).experiments["e"].settings["report"]["published"] == "theirs.csv"
    assert "theirs.csv: 1 of 2" in caplog.text and "'recipe'" in caplog.text


@pytest.mark.parametrize(
    ("row", "named"),
    [
        ("Fashion MNIST,PGD sign,0.1,>0", None),
        ("mnist.,,,", "'mnist.'. Did you mean 'mnist'?"),
        ("mnist,pgd_sing,,", "'pgd_sing'. Did you mean 'pgd_sign'?"),
        ("mnist,,0.11,", "epsilon = '0.11'"),
    ],
)
def test_a_value_that_no_experiment_has_is_named_before_any_job(write, plan, caplog, row, named):
    write("theirs.csv", f"metric,value,dataset,attack,epsilon,sebr_lambda\nnll,1,mnist,,,\nnll,2,{row}")
    served = "attacks: [{method: pgd_sign, epsilon: 0.1}], report: {published: theirs.csv}"
    plan(f"experiments: {{a: {{dataset: mnist, {served}}}, b: {{dataset: fashion-mnist, {served}}}}}")
    assert named in caplog.text and "1 of 2" in caplog.text if named else not caplog.text


@pytest.mark.parametrize(
    "content",
    [
        "Prior Variance,Metric,VALUE\n1,Clean accuracy,0.90\n,nll,2\n",
        "prior_variance\tmetric\tvalue\n1\tclean_accuracy\t0,90\n   \n\tnll\t2\n",
        "prior_variance,metric,value,Remarks\n1,clean_accuracy,0.90,read off; roughly\n,nll,2\n",
        "Table 1\n\n,prior_variance,metric,value,\n0,1,clean_accuracy,0.90,\n1,,nll,2,,\n",
    ],
)
def test_a_table_is_the_same_however_it_is_saved(write, content):
    found = [(row.metric, row.where, str(row.value)) for row in read_numbers(write("theirs.csv", content))]
    assert found == [("clean_accuracy", {"prior_variance": "1"}, "0.90"), ("nll", {}, "2")]


def test_the_shipped_tables_pass_the_same_checks():
    counts = [len(read_numbers(path)) for path in (STUDIES / "published").glob("*.csv")]
    assert counts and all(counts)
