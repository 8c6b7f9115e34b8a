from pathlib import Path

import pytest

from lipbnn.errors import LipbnnError
from lipbnn.settings.run import RunSettings
from lipbnn.workflow import fingerprints, triggers


@pytest.mark.parametrize(
    ("source", "options", "counts"),
    [
        ("torch.load('study/weights/a.pt')", {}, True),
        ("torch.load(Path(__file__).parent / 'weights' / 'a.pt')", {}, True),
        ("load_file(os.path.join(HERE, 'weights', 'a.pt'))", {}, True),
        ("def net(shape, classes, parts): torch.load(parts[0])", {"parts": ["study/weights/a.pt"]}, True),
        ("torch.save(state, 'study/weights/a.pt')", {}, False),
    ],
)
def test_the_weights_that_a_plugin_loads_are_part_of_it(tmp_path, monkeypatch, source, options, counts):
    monkeypatch.chdir(tmp_path)
    weights, plugin = Path("study/weights/a.pt"), tmp_path / "study/own.py"
    weights.parent.mkdir(parents=True)
    plugin.write_text(source)
    run = RunSettings(source={"name": "x", "digest": "0"}, model={"name": f"{plugin}:net", "options": options})

    def fingerprint(content):
        weights.write_bytes(content)
        fingerprints.content_hash.cache_clear()
        return triggers.training(run)

    planned = fingerprint(b"old")
    assert list(triggers.planned_sources(triggers.training_plugins(run), planned)) == [plugin]
    assert (fingerprint(b"new") != planned) == counts
    if counts:
        with pytest.raises(LipbnnError, match=r"a\.pt.*changed after"):
            triggers.planned_sources(triggers.training_plugins(run), planned)
