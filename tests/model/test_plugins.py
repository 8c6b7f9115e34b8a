import os
import py_compile

import pytest

from lipbnn.errors import LipbnnError
from lipbnn.model import plugins
from lipbnn.model.plugins import load_plugin
from lipbnn.settings.run import RunSettings
from lipbnn.workflow import fingerprints, triggers


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def forget():
    """As a new process would."""
    for cached in (fingerprints.source_of, fingerprints._parsed, fingerprints.plugin_files):
        cached.cache_clear()


def test_each_folder_has_its_own_modules_even_when_they_are_imported_late(tmp_path):
    method = "import utils\ndef value():\n    from pkg.core import K\n    return utils.K, K\n"
    for name in "ab":
        files = {"method.py": method, "utils.py": f"K = '{name}'", "pkg/core.py": "from utils import K"}
        write(tmp_path / name, files)
    first, second = (load_plugin(f"{name}/method.py:value", tmp_path) for name in "ab")
    assert (first(), second()) == (("a", "a"), ("b", "b"))


def test_an_installed_module_comes_before_a_neighbour(tmp_path):
    write(tmp_path, {"method.py": "from numpy import pi\nfrom math import e", "numpy.py": "pi = 3", "math.py": "e = 3"})
    assert load_plugin("method.py:pi", tmp_path) > 3 > load_plugin("method.py:e", tmp_path)


def test_old_byte_code_is_not_run(tmp_path):
    write(tmp_path, {"method.py": "from helper import K", "helper.py": "K = 1"})
    helper = tmp_path / "helper.py"
    py_compile.compile(helper)
    before = helper.stat()
    helper.write_text("K = 2")
    os.utime(helper, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load_plugin("method.py:K", tmp_path) == 2


@pytest.mark.parametrize("edited", ["pkg/__init__.py", "pkg/core.py", "pkg/deep/leaf.py", "pkg/base.py", "named.py"])
def test_a_job_runs_the_planned_text_of_every_module_or_fails(tmp_path, monkeypatch, edited):
    files = {
        "method.py": "import importlib, pkg.deep.leaf\nK = pkg.K\nimportlib.import_module('named')",
        "pkg/__init__.py": "from .core import K",
        "pkg/core.py": "K = 1",
        "pkg/deep/leaf.py": "from .. import base",
        "pkg/base.py": "",
        "named.py": "",
    }
    write(tmp_path, files)
    run = RunSettings(source={"name": "blobs", "digest": "0"}, prior=f"{tmp_path}/method.py:K")
    planned = triggers.training(run)
    monkeypatch.setattr(plugins, "PLANNED_SOURCES", triggers.planned_sources(triggers.training_plugins(run), planned))

    (tmp_path / edited).write_text(files[edited] + "\nK = 2")
    assert load_plugin(run.prior.name) == 1
    forget()
    with pytest.raises(LipbnnError, match="changed after the command started"):
        triggers.planned_sources(triggers.training_plugins(run), planned)
