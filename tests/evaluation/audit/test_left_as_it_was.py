"""`lipbnn.audit` hands back the model, the data and torch's settings as they were."""

import copy
import threading

import pytest
import torch
from torch import nn

import lipbnn
from lipbnn.settings.attack import METHODS
from tests.evaluation.audit.models import IMAGES, LABELS, Applying, Noisy, OwnNorm, linear, values


def test_the_model_the_data_and_torch_are_left_as_they_were(unchecked, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = linear(nn.BatchNorm1d(2), first=Applying(lambda images: images.mul_(1.01))).train()
    model.cached = 2 * model[2].weight
    state, images, drawn = copy.deepcopy(model.state_dict()), IMAGES.clone(), torch.get_rng_state()
    with torch.inference_mode():
        found = values(model, images)
    torch.testing.assert_close(
        (model.state_dict(), images, torch.get_rng_state()), (state, IMAGES, drawn), atol=0, rtol=0
    )
    assert all(layer.training and not layer._forward_hooks for layer in model.modules())
    assert all(parameter.requires_grad and parameter.grad is None for parameter in model.parameters())
    assert found["samples"] == 1 and not list(tmp_path.iterdir())


def test_it_computes_in_full_precision_and_puts_the_callers_settings_back(monkeypatch, request):
    def state():
        backends = torch.backends
        flags = backends.cudnn.deterministic, backends.cudnn.benchmark, torch.is_autocast_enabled("cpu")
        return backends.cuda.matmul.fp32_precision, backends.cudnn.conv.fp32_precision, *flags

    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision("high")
    seen = set()
    with torch.autocast("cpu"):
        before = state()
        values(linear(Applying(lambda logits: seen.add(state()) or logits)), epsilon=0)
        assert state() == before and torch.get_float32_matmul_precision() == "high"
    assert seen == {("ieee", "ieee", True, False, False)}


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_function_gets_the_numbers_of_its_module_and_leaves_that_as_it_was(unchecked, monkeypatch, noise):
    monkeypatch.setitem(METHODS, "adaptive", METHODS["adaptive"] | {"steps": 3, "restarts": 1, "queries": 3})
    model, lock = linear(nn.BatchNorm1d(2), first=nn.Dropout(noise)).train(), threading.Lock()  # No lock can be copied.
    state = copy.deepcopy(model.state_dict())

    def function(images):
        with lock:
            return model(images)

    found, expected = (values(one, IMAGES[:10], LABELS[:10], samples=4) for one in (function, model))
    assert found | {"notes": []} == expected | {"notes": []} and found["samples"] == (4 if noise else 1)
    torch.testing.assert_close(model.state_dict(), state, atol=0, rtol=0)
    assert all(layer.training for layer in model.modules()) and all(p.grad is None for p in model.parameters())
    assert not torch.nn.modules.module._has_any_global_hook()


def test_the_buffers_that_a_functions_layers_change_are_put_back_even_after_a_refusal():
    class Counting(nn.Module):
        def forward(self, logits):
            self.calls = self.calls + 1
            return logits

    model = linear(OwnNorm(), Noisy("into a buffer"), Counting()).train()
    model[-1].register_buffer("calls", torch.zeros(()))
    state = copy.deepcopy(model.state_dict())
    with pytest.raises(lipbnn.LipbnnError, match="in another batch"):
        values(lambda images: model(images))
    torch.testing.assert_close(model.state_dict(), state, atol=0, rtol=0)
