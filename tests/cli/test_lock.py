import os
import socket

import pytest

from lipbnn.cli.lock import SnakemakeLock, exclusive
from lipbnn.errors import LipbnnError


def take(folder):
    """Do what Snakemake does."""
    file = folder / ".snakemake" / "locks" / "0.output.lock"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("results/demo/report.html\n")
    return file


def assert_kept(folder, file, doubt):
    with pytest.raises(LipbnnError, match=f"{doubt}.*--unlock"):
        SnakemakeLock(folder, local=True).clear_if_stale()
    assert file.exists()


def test_the_folder_is_held_by_one_at_a_time(tmp_path):
    with exclusive(tmp_path), pytest.raises(LipbnnError, match="Another command"), exclusive(tmp_path):
        pass
    with exclusive(tmp_path):
        assert os.read(0, 1) == b""


def test_our_own_dead_lock_is_cleared(tmp_path):
    ours = SnakemakeLock(tmp_path, local=True)
    assert not ours.clear_if_stale()
    ours.sign()
    file = take(tmp_path)
    ours.sign()
    assert SnakemakeLock(tmp_path, local=True).clear_if_stale()
    assert not file.exists()


def test_plain_snakemakes_lock_is_kept(tmp_path):
    assert_kept(tmp_path, take(tmp_path), "a Snakemake process")


def test_a_lock_taken_after_ours_is_kept(tmp_path):
    file = take(tmp_path)
    SnakemakeLock(tmp_path, local=True).sign()
    os.utime(file, (0, file.stat().st_mtime + 5))
    assert_kept(tmp_path, file, "a Snakemake process")


def test_another_hosts_lock_is_kept(tmp_path, monkeypatch):
    file = take(tmp_path)
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(socket, "gethostname", lambda: "login-2")
        SnakemakeLock(tmp_path, local=True).sign()
    assert_kept(tmp_path, file, "login-2")


def test_a_lock_that_cluster_jobs_may_outlive_is_kept(tmp_path):
    file = take(tmp_path)
    SnakemakeLock(tmp_path, local=False).sign()
    assert_kept(tmp_path, file, "cluster jobs")
