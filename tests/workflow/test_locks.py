import os
import socket

import pytest

from lipbnn.errors import LipbnnError
from lipbnn.workflow.locks import OWNER, working_directory


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def kill_a_command(**where):
    """Leave what it would."""
    with working_directory(**where):
        left = OWNER.read_text()
    OWNER.write_text(left)


def test_the_folder_is_held_by_one_at_a_time():
    with working_directory(), pytest.raises(LipbnnError, match="Another command"), working_directory():
        pass
    with working_directory():
        assert os.read(0, 1) == b""
    assert not OWNER.exists()


def test_our_own_dead_lock_is_cleared(capsys):
    kill_a_command()
    with working_directory():
        assert "Cleared" in capsys.readouterr().err


def test_another_hosts_lock_is_kept(monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(socket, "gethostname", lambda: "login-2")
        kill_a_command()
    with pytest.raises(LipbnnError, match=r"login-2.*--unlock"), working_directory():
        pass


def test_a_lock_that_cluster_jobs_may_outlive_is_kept():
    kill_a_command(on_cluster=True)
    with pytest.raises(LipbnnError, match=r"a cluster.*--unlock"), working_directory():
        pass
    assert OWNER.exists()
