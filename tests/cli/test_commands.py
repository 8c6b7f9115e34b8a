import subprocess
import sys
from pathlib import Path

import pytest

from lipbnn.cli import main
from lipbnn.workflow.locks import OWNER


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "dmeo"], "demo"),
        (["run", "absent.yaml"], "absent.yaml"),
        (["run", "--no-such-option"], "--no-such-option"),
        (["run", "--cores", "many"], "cores"),
        (["run", "--config", "seeds"], "name=value"),
        (["run", "--config", "seed=[1]"], "seeds"),
        (["run", "--config", "seeds=[x]"], "seed"),
        (["run", "--configfile", "absent.yaml"], "absent.yaml"),
        (["run", "--profile", "absent"], "absent"),
        (["run", "--directory", __file__], Path(__file__).name),
        (["publish", "demo"], "not finished"),
    ],
)
def test_a_mistake_gets_a_short_message_and_starts_nothing(words, message, capsys):
    assert main(words) == 1
    error = capsys.readouterr().err
    assert message in error.partition("Error: ")[2]
    assert len(error.splitlines()) <= 3
    assert not list(Path().iterdir())


def test_snakemakes_own_complaint_is_shown():
    result = subprocess.run([sys.executable, "-m", "lipbnn.cli", "run", "demo", "nope"], capture_output=True, text=True)
    assert result.returncode == 1
    assert "No rule to produce nope" in result.stderr
    assert len(result.stderr.splitlines()) <= 6


def test_unlock_clears_the_lock_of_a_command_whose_jobs_may_live(capsys):
    OWNER.parent.mkdir(parents=True)
    OWNER.write_text("another host")
    assert main(["run"]) == 1
    assert "--unlock" in capsys.readouterr().err
    assert main(["run", "--unlock"]) == 0
    assert not OWNER.exists()


def test_list_shows_the_shipped_studies(capsys):
    assert main(["list"]) == 0
    first = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line.strip()]
    order = ["demo", "blaas", "paper"]
    assert [word for word in first if word in order] == order


def test_new_says_how_to_run_what_it_wrote(capsys):
    assert main(["new", "my study"]) == 0
    (study,) = Path("my study").glob("*.yaml")
    assert f"lipbnn run '{study}'" in capsys.readouterr().out
