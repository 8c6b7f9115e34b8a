import fcntl
from pathlib import Path

import pytest

from lipbnn.cli import main
from lipbnn.workflow.costs import Cost, duration
from lipbnn.workflow.status import Task, estimate


@pytest.fixture
def status(capsys, new_process):
    def ask(*words):
        new_process()
        capsys.readouterr()
        assert main(["status", *words]) == 0
        text = capsys.readouterr().out
        rows = (line.split() for line in text.split("\n\n")[1].splitlines()[1:])
        return {row[0]: tuple(int(count.replace(",", "")) for count in row[1:5]) for row in rows}, text

    return ask


def test_the_largest_study_fits_a_screen_before_its_first_run(tmp_path, monkeypatch, status):
    monkeypatch.chdir(tmp_path)
    counts, text = status("paper", "--cores", "8")
    assert counts["Total"][:3] == (0, 0, 0) and counts["train"][3] > 100
    assert "on 8 cores" in text and len(text.splitlines()) < 24
    assert not list(tmp_path.iterdir())


def test_each_job_is_done_running_failed_or_left(own_study, finish, status):
    finish(study="mine/own.yaml")
    counts, text = status("mine/own.yaml")
    assert counts["Total"] == (13, 0, 0, 0) and "Finished" in text
    assert status("mine/own.yaml", "--config", "seeds=[1,3]")[0]["train"] == (2, 0, 0, 2)

    Path("mine/constants.py").write_text("POWER = 4\n")
    first, second = (Path("results/logs/runs", run.name, "train.log") for run in Path("results/runs").glob("*lam0.1*"))
    for log in (first, second):
        log.parent.mkdir(parents=True)
        log.write_text("Traceback\n\nError: It diverged.\n")
    with first.open() as held:
        fcntl.flock(held, fcntl.LOCK_SH)
        counts, text = status("mine/own.yaml")
    assert (counts["train"], counts["attack"], counts["report"]) == ((2, 1, 1, 0), (2, 0, 0, 2), (0, 0, 0, 1))
    assert f"Running: train of {first.parent.name}" in text and text.count("It diverged.") == 1
    assert "2 runs will be trained again" in text


def test_the_rest_goes_by_the_pace_of_like_jobs():
    cost = Cost(seconds=100, memory_bytes=0)
    rest = estimate(
        [
            Task("train", "a", "done", cost, ("slow",), share_done=1, seconds_spent=300),
            Task("train", "b", "running", cost, ("slow",), share_done=0.5, seconds_spent=150),
            Task("train", "c", "left", cost, ("slow",)),
            Task("attack", "c", "failed", cost, ("unknown",)),
            Task("report", "study", "left", cost),
        ]
    )
    assert rest.seconds == {"train": 450, "attack": 100, "report": 100}
    assert (rest.elapsed(1), rest.elapsed(64)) == (650, 300 + 100 + 100)


def test_durations():
    assert list(map(duration, [0.2, 47.3, 200, 7000, 1e8])) == ["1 s", "47 s", "3.3 min", "1.9 h", "1,200 days"]


def test_a_half_done_study_shows_the_table_of_its_finished_runs(own_study, finish, capsys):
    finish(study="mine/own.yaml", sebr_lambdas=[0])
    capsys.readouterr()
    assert main(["status", "mine/own.yaml", "--table"]) == 0
    text = capsys.readouterr().out
    assert "Clean accuracy" in text and "partial" in text.lower() and "2 of" in text
