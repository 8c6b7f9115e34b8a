import pytest

from lipbnn import columns
from lipbnn.errors import LipbnnError
from lipbnn.results import seals


@pytest.fixture
def study(tmp_path):
    for name in [*columns.FILES, "tables/main.tex", "figures/main.png", "report.html"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("whole")
    for stage in seals.STAGES:
        seals.seal(tmp_path, stage, "planned")
    return tmp_path


@pytest.mark.parametrize("name", ["metrics.csv", "tables/main.tex", "figures/main.png", "report.html"])
def test_a_file_that_is_changed_or_lost_is_named(study, name):
    (study / "tables/mine.pdf").write_text("A user's own file does not count.")
    seals.check_whole(study)
    (study / name).write_text("whol3")
    with pytest.raises(LipbnnError, match=f"{name} was cut off or changed"):
        seals.check_whole(study)
    (study / name).unlink()
    with pytest.raises(LipbnnError, match=f"{name} is missing"):
        seals.check_whole(study)


def test_tables_of_earlier_numbers_are_outdated_whatever_their_time_stamps(study):
    (study / "metrics.csv").write_text("new numbers")
    seals.seal(study, "collect", "planned")
    assert seals.fault(study, "collect", "planned") is None
    assert "another version" in seals.fault(study, "collect", "other")
    assert "earlier results" in seals.fault(study, "tables", "planned")
