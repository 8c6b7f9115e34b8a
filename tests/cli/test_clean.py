from pathlib import Path

from lipbnn.cli import main
from lipbnn.workflow.locks import OWNER, announce, working_directory


def stored():
    return {path for path in Path("results").rglob("*") if path.is_file() and path.name != ".running"}


def test_only_lipbnns_files_of_unused_runs_go_and_only_when_asked_and_idle(own_study, finish, capsys, monkeypatch):
    monkeypatch.setattr("lipbnn.cli.clean.files_of", lambda studies: [read])
    finish(study="mine/own.yaml", seeds=[1, 2, 3, 4])
    (linked, read), (annotated, plain) = (sorted(Path("results/runs").glob(f"*seed{seed}*")) for seed in (4, 3))
    read /= "posterior.safetensors"
    linked.symlink_to(linked.rename("elsewhere").absolute())
    (annotated / "evaluations/mine.json").write_text("{}")
    Path("results/runs/copy").mkdir()
    Path("results/runs/copy/posterior.safetensors").touch()
    Path("mine").rename("moved")  # The kept runs with a plug-in now have other names.
    before, command = stored(), ["clean", "--keep", "moved/own.yaml"]

    assert main(command) == 0
    listed = capsys.readouterr().out
    assert annotated.name in listed and "results/own was made from 2 of them" in listed
    assert main(["clean", "--yes"]) == main([*command, "absent.yaml", "--yes"]) == 1
    with announce(Path("results")):
        assert main([*command, "--yes"]) == 1
    with working_directory():
        assert main([*command, "--yes"]) == 1
    OWNER.write_text("a cluster")
    assert main([*command, "--yes"]) == 1
    OWNER.unlink()
    assert stored() == before

    assert main([*command, "--yes"]) == 0
    assert f"{annotated} stays" in capsys.readouterr().out
    gone = {path for path in before if "seed3" in str(path) and path.name != "mine.json"}
    assert len(gone) == 8 and stored() == before - gone
    assert not plain.exists() and (linked / "posterior.safetensors").exists()
