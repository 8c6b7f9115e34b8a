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
        ("datset,metric,value\nmnist,nll,1", "'datset' that this experiment lacks. Did you mean 'dataset'?"),
        pytest.param('metric,value\n"' + "nll,1\n" * 30_000, "never closed", id="an open quote"),
    ],
)
def test_a_faulty_table_is_refused_before_any_job(write, refusal, content, expected):
    write("theirs.csv", content)
    assert expected in refusal(STUDY)


def test_a_table_may_have_rows_for_another_experiments_axis(write, plan):
    write("theirs.csv", "\ufeffrecipe;metric;value\r\nsgd;nll;0,5\r\n;norm_1;2\r\n;;\r\n")
    assert plan(STUDY).experiments["e"].settings["report"]["published"] == "theirs.csv"


def test_the_shipped_tables_pass_the_same_checks():
    counts = [len(read_numbers(path)) for path in (STUDIES / "published").glob("*.csv")]
    assert counts and all(counts)
