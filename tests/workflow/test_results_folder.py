"""Studies, working directories and the user share a results folder, and none loses anything to another."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from lipbnn.results import seals

REPORTING = {"collect": 1, "tables": 1, "figures": 1, "report": 1}


def test_deleting_one_study_leaves_the_other_runs_on_its_data(site):
    site.copy_study("second.yaml")
    site.edit_study("seed: [1]", "seed: [2]", "second.yaml")
    site.snakemake("--delete-all-output", config=["study=second.yaml"])
    assert not list((site.work / "results/.prepared").iterdir())
    assert site.pending(config=["seeds=[1,3]"])[0]["train"] == 2


def test_a_namesake_from_another_folder_gets_its_own_numbers(site):
    (site.work / "results").rename(site.root / "results")
    shutil.rmtree(site.work / ".snakemake")
    config = [f"results_dir={site.root / 'results'}"]
    assert "Nothing to be done" in site.snakemake("--dry-run", config=config)
    site.edit_study("title: Tiny", "title: Namesake")
    assert site.pending(config)[0] == REPORTING


def test_a_later_format_is_refused_and_not_replaced(site):
    path = next(site.work.glob("results/runs/*/settings.json"))
    path.write_text(path.read_text().replace('"format": 1', '"format": 2'))
    output = site.snakemake(succeeds=False)
    assert "upgrade lipbnn" in output and "Traceback" not in output


def test_a_users_files_outlive_a_rerun_and_the_deletion_of_all_output(site):
    (site.work / "results").symlink_to((site.work / "results").rename(site.root / "scratch"))
    folder = site.work / "results/tiny"
    (folder / "tables/mine.tex").write_text("mine")
    site.snakemake("--forcerun", "tables", "--until", "tables")
    site.snakemake("--delete-all-output")
    assert (folder / "figures/mine.png").read_text() == (folder / "tables/mine.tex").read_text() == "mine"


def test_neither_a_users_file_nor_a_namesakes_results_are_replaced(site):
    (site.work / "results/other").mkdir()
    (site.work / "results/other/report.html").write_text("mine")
    site.copy_study("other.yaml")
    assert "did not write results/other/report.html" in site.snakemake(config=["study=other.yaml"], succeeds=False)

    (site.work / "b").mkdir()
    (site.work / "b/tiny.yaml").write_text("experiments: {e: {dataset: ../other.npz}}")
    assert "would replace" in site.snakemake(config=["study=b/tiny.yaml"], succeeds=False)
    seals.check_whole(site.work / "results/tiny")


def test_results_are_outdated_until_a_new_seed_is_collected(site):
    site.snakemake("--until", "data", config=["seeds=[1,2]"])
    assert seals.is_outdated(site.work / "results/tiny")
    site.snakemake("collect")
    assert not seals.is_outdated(site.work / "results/tiny")


def test_numbers_that_another_working_directory_has_replaced_are_made_again(site):
    seals.amend(site.work / "results/tiny", "collect", fingerprint="study=another")
    assert site.pending()[0] == REPORTING


def test_two_working_directories_that_share_runs_both_finish_and_train_them_once(site):
    site.copy_study("second.yaml")
    (other := site.root / "other").mkdir()
    for file in site.work.glob("[!.]*"):
        (other / file.name).symlink_to(file)
    commands = [(site.work, "tiny.yaml"), (other, "second.yaml")]
    with ThreadPoolExecutor() as pool:
        outputs = pool.map(
            lambda given: site.snakemake("evaluations", "-d", given[0], config=[f"study={given[1]}", "seeds=[5]"]),
            commands,
        )
        assert sum(output.count("rule train:") for output in outputs) == 2
