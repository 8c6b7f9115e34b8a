"""The real workflow finishes, or says in one message why it cannot."""

import csv
import json
import re
import shutil
import subprocess
import sys
import zipfile

from lipbnn.shipped import ROOT


def test_the_study_reaches_its_report(finished):
    folder = finished.work / "results/tiny"
    with (folder / "metrics.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    values = {(row["experiment"], row["attack"], row["metric"]): float(row["value"]) for row in rows}
    assert values["plain", "", "posterior_lipschitz_l2"] > 0
    assert values["own", "strongest", "adversarial_accuracy"] == values["own", "", "clean_accuracy"]
    assert {row["run"] for row in rows} == {run.name for run in (finished.work / "results/runs").iterdir()}
    assert "Tiny" in (folder / "report.html").read_text()


def test_snakemakes_own_report_has_the_captions(site):
    site.snakemake("--report", "report.zip")
    with zipfile.ZipFile(site.work / "report.zip") as archive:
        page = archive.read("report/report.html").decode()
    for kind in ("tables", "figures"):
        item = json.loads((site.work / "results/tiny" / kind / "index.json").read_text())["items"][0]
        assert max(re.findall(r"[A-Za-z ]+", item["caption"]), key=len).strip() in page


def test_an_edited_plugin_reruns_its_run_and_its_fault_is_named(site):
    (site.work / "method.py").write_text("def decay(layers, generator):\n    return 1 / 0\n")
    output = site.snakemake(succeeds=False)
    [run] = set(re.findall(r"output: results/runs/(\S+)/posterior", output))
    assert run.startswith("other_")
    message = (
        f"Error: training {run}: ZeroDivisionError in {site.work / 'method.py'}, line 2: division by zero\n"
        f"  Log: results/logs/runs/{run}/train.log\n"
    )
    assert message in output.partition("Exiting because")[2]
    assert "Traceback" not in output
    assert "Traceback" in (site.work / f"results/logs/runs/{run}/train.log").read_text()


def test_a_bad_study_gives_one_message(site):
    site.edit_study("epochs: 1}", "epoch: 1}")
    output = site.snakemake(succeeds=False)
    assert output.count("Did you mean 'epochs'?") == 1
    assert "Traceback" not in output
    assert "Snakefile" not in output


def test_a_command_ends_with_its_last_job_whatever_the_span_of_the_rate_limit(site):
    assert "rule data:" in site.snakemake("--forcerun", "data", "--until", "data", "--max-jobs-per-timespan", "9/1d")


def test_a_copy_of_the_workflow_is_no_module_of_itself(tmp_path):
    """As a checkout is beside an installed package. Only a module may pass over config keys that it does not know."""
    shutil.copy(ROOT / "Snakefile", tmp_path)
    command = [sys.executable, "-m", "snakemake", "-n", "--config", "sudy=demo"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode and "Did you mean 'study'?" in done.stdout + done.stderr
