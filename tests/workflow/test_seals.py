import pytest

from lipbnn.errors import LipbnnError
from lipbnn.files import write_text
from lipbnn.results import seals


def write(folder, stage, *names, text="whole"):
    with seals.writing(folder, stage) as fresh:
        for name in names:
            write_text(fresh / name, text)


@pytest.fixture
def study(tmp_path):
    more = {"tables": ["tables/main.tex"], "figures": ["figures/main.png", "figures/second.png"]}
    for stage, names in seals.STAGES.items():
        write(tmp_path, stage, *names, *more.get(stage, ()))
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
    write(study, "collect", *seals.STAGES["collect"], text="new numbers")
    assert seals.fault(study, "collect") is None
    assert "earlier results" in seals.fault(study, "tables")


def test_only_our_own_unchanged_files_are_deleted(study):
    (study / "figures/mine.png").write_text("mine")
    (study / "figures/second.png").write_text("touched up")
    write(study, "figures", "figures/index.json")
    assert {path.name for path in (study / "figures").iterdir()} == {"index.json", "mine.png", "second.png"}


@pytest.mark.parametrize("is_link", [False, True])
def test_a_users_file_under_a_name_that_we_need_is_refused_and_nothing_changes(study, is_link):
    mine = study / "figures/new.png"
    mine.symlink_to("absent") if is_link else mine.write_text("mine")
    with pytest.raises(LipbnnError, match=r"did not write .*new\.png"):
        write(study, "figures", "figures/main.png", "figures/new.png", text="other")
    assert mine.is_symlink() or mine.read_text() == "mine"
    seals.check_whole(study)


def test_what_an_interrupted_writer_left_is_still_ours(study):
    seals.reserve(study, "figures", ["figures/half.png"])
    (study / "figures/half.png").write_text("half")
    assert "not been finished" in seals.fault(study, "figures")
    write(study, "figures", "figures/index.json")
    assert [path.name for path in (study / "figures").iterdir()] == ["index.json"]
