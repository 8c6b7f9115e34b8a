from pathlib import Path
from textwrap import dedent

import pytest

from lipbnn.errors import LipbnnError
from lipbnn.study.planning import make_plan


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes files into an empty working directory."""
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write


@pytest.fixture
def plan(write):
    return lambda text, **overrides: make_plan(write("study.yaml", text), overrides)


@pytest.fixture
def experiment(plan):
    """Plans a study of one experiment, whose keys are given in YAML's flow style."""
    return lambda keys, **overrides: plan(f"experiments:\n  e: {{{keys}}}", **overrides).experiments["e"]


@pytest.fixture
def refusal(plan):
    def refusal(text, **overrides):
        with pytest.raises(LipbnnError) as caught:
            plan(text, **overrides)
        return str(caught.value)

    return refusal
