"""Short audits."""

import pytest

from lipbnn.evaluation import audit


@pytest.fixture(autouse=True)
def short(monkeypatch):
    monkeypatch.setattr(audit, "ONE_NETWORK", {"steps": 10, "restarts": 1, "queries": 20})


@pytest.fixture
def unchecked(monkeypatch):
    """The masking checks take most of the time."""
    monkeypatch.setattr(audit, "add_masking", lambda *_: None)
