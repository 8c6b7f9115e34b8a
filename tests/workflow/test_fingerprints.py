import pytest

from lipbnn.settings.attack import METHODS
from lipbnn.settings.evaluation import CertificateEvaluation
from lipbnn.settings.run import RunSettings
from lipbnn.workflow import triggers
from lipbnn.workflow.fingerprints import parse_source, plugin_files

SOURCE = '''
"""A module."""
from lipbnn.model import priors

class Shape:
    size: int = 3
    """An attribute's docstring."""

def describe(value, *, width=2):
    """A function."""
    import math
    if value:
        value -= 1
        width += 1.0
    return f"α {value!r:>{width}} " f"{math.pi:.3f}", [None, (), b"x"]
'''


def fingerprint(source):
    return parse_source(source.encode())[0]


def test_the_hash_is_the_same_under_every_python():
    assert fingerprint(SOURCE)[:16] == "9de212dcc107781b"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"""A function."""', ""),
        ("A module.", "Other words."),
        ("An attribute's", "Its"),
        ("-= 1", "-= (\n1\n)  # Why."),
        ('b"x"', "b'x'"),
        ("\n", "\r\n"),
    ],
)
def test_words_and_layout_do_not_count(old, new):
    assert old in SOURCE
    assert fingerprint(SOURCE.replace(old, new)) == fingerprint(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("-= 1", "+= 1"),
        ("1.0", "1"),
        ("= 3", "= '3'"),
        ("        width +=", "    width +="),
        ("*, ", ""),
        ("!r", ""),
        (".3f", ".2f"),
        ("None, ()", "(), None"),
        ("None, ", ""),
    ],
)
def test_every_change_of_meaning_counts(old, new):
    assert fingerprint(SOURCE.replace(old, new)) != fingerprint(SOURCE)


def test_imports_are_found_inside_functions_too():
    assert parse_source(SOURCE.encode())[1] == {"lipbnn.model", "lipbnn.model.priors", "math"}


def test_a_plugin_brings_the_modules_beside_it_that_it_imports(tmp_path):
    for name, source in {"a": "import torch, b", "b": "from c import x", "c": "import a", "unused": ""}.items():
        (tmp_path / f"{name}.py").write_text(source)
    assert [file.name for file in plugin_files(tmp_path / "a.py")] == ["a.py", "b.py", "c.py"]


def test_a_changed_preset_reruns_the_jobs_that_resolve_it_themselves(monkeypatch):
    run = RunSettings(source={"name": "blobs", "digest": "0"}, training={"adversarial_epsilon": 0.1})
    job = CertificateEvaluation(certificate={})
    before = triggers.training(run), triggers.evaluation(run, job)
    for method in ("fgsm", "adaptive"):
        monkeypatch.setitem(METHODS, method, METHODS[method] | {"steps": 7})
    assert triggers.training(run) != before[0] and triggers.evaluation(run, job) != before[1]
