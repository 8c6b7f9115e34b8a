"""The choice of a GPU, without one: only torch's count of cards and its first kernel are replaced."""

import threading
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from lipbnn.errors import LipbnnError
from lipbnn.model.device import chosen_device
from lipbnn.workflow import gpus
from lipbnn.workflow.config import read_config
from lipbnn.workflow.jobs import Jobs


@pytest.fixture
def machine(monkeypatch):
    def with_cards(*faults):
        def ones(size, device):
            if fault := faults[int(device.removeprefix("cuda:"))]:
                raise RuntimeError(fault)
            return torch.tensor([1.0])

        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(faults))
        monkeypatch.setattr(torch, "ones", ones)

    return with_cards


def chosen(*arguments, **keywords):
    with chosen_device(*arguments, **keywords) as device:
        return device


def test_auto_takes_only_a_card_that_runs_a_kernel_and_says_when_there_is_none(machine, caplog):
    machine("no kernel image", None)
    assert (chosen("auto"), chosen("cuda"), chosen("cpu")) == ("cuda:1", "cuda:1", "cpu")
    machine()
    assert chosen("auto") == "cpu" and not caplog.text
    machine("no kernel image")
    assert chosen("auto") == "cpu"
    assert "fall back to the CPU" in caplog.text and "no kernel image" in caplog.text


@pytest.mark.parametrize(
    ("faults", "name", "needs_gpu", "cause"),
    [
        ((), "auto", True, "asked for a GPU"),
        (("no kernel image",), "auto", True, "no kernel image"),
        (("no kernel image", None), "cuda:0", False, "no kernel image"),
        ((None,), "cuda:1", False, "no such GPU"),
        (("CUDA error: out of memory",), "auto", False, "jobs_per_gpu"),
    ],
)
def test_a_job_that_cannot_have_its_gpu_fails(machine, faults, name, needs_gpu, cause):
    machine(*faults)
    with pytest.raises(LipbnnError, match=cause):
        chosen(name, needs_gpu)


def test_jobs_spread_evenly_over_the_cards_that_work(machine, tmp_path):
    machine(None, "no kernel image", None)
    share = partial(gpus.place_on_card, places=2, folder=tmp_path)
    with ExitStack() as jobs:
        devices = [jobs.enter_context(chosen_device("auto", share=share)) for _ in range(4)]
    assert devices == ["cuda:0", "cuda:2", "cuda:0", "cuda:2"]


@pytest.mark.parametrize(("running", "comes_alone"), [([False, False], False), ([False], True), ([True], False)])
def test_a_job_waits_for_a_full_card_and_timing_shares_none(tmp_path, monkeypatch, running, comes_alone):
    place = partial(gpus.place_on_card, [0], 2, folder=tmp_path)
    events, happened = [], threading.Event()

    def note(event):
        events.append(event)
        happened.set()

    def newcomer():
        with place(comes_alone):
            note("runs")

    monkeypatch.setattr(gpus, "sleep", lambda _: note("waits"))
    thread = threading.Thread(target=newcomer, daemon=True)
    with ExitStack() as jobs:
        for alone in running:
            jobs.enter_context(place(alone))
        thread.start()
        happened.wait()
        assert "runs" not in events
    thread.join()
    assert events[-1] == "runs"


def test_a_cluster_hands_out_its_cards_itself():
    def words(**where):
        jobs = Jobs.planned(read_config({"gpus": 1, "jobs_per_gpu": 3}), **where)
        return {*jobs.training_script(SimpleNamespace(run=next(iter(jobs.plan.runs))), output=None)}

    assert {"--device=auto", "--needs-gpu"} <= words(is_remote=True) == words() - {"--jobs-per-gpu=3"} != words()
