import json

import pytest
import torch

import lipbnn
from lipbnn.layout import POSTERIOR
from lipbnn.model.stored import save
from lipbnn.model.tensors import write_tensors
from lipbnn.settings.model import ModelSettings

PLUGIN = """
from torch import nn

def net(shape, classes, width={width}):
    return nn.Sequential(nn.Conv2d(1, width, 3), nn.BatchNorm2d(width), nn.Flatten(), nn.Linear(4 * width, classes))
"""


@pytest.fixture
def stored(random_posterior, blobs, tmp_path, monkeypatch):
    """A run whose plug-in model has batch norm, saved from another working directory."""
    (tmp_path / "own.py").write_text(PLUGIN.format(width=2))
    settings = ModelSettings(name="own.py:net", normalize=True)
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        posterior = random_posterior(settings)
        posterior.network.set_normalization(torch.tensor([0.2]), torch.tensor([0.5]))
        posterior.network.train()(blobs()[0], posterior.mean)
        posterior.network.eval()
        save(tmp_path / "run", posterior, settings, ["a", "b", "c"])
    return posterior, tmp_path / "run"


def test_a_stored_model_opens_whole(stored, blobs):
    (posterior, folder), (images, _) = stored, blobs()
    model = lipbnn.load(str(folder))
    assert model.classes == ("a", "b", "c")
    assert torch.equal(model.posterior.std, posterior.std)
    assert torch.equal(model.posterior.mean_logits(images), posterior.mean_logits(images))


def test_a_predictor_is_deterministic_and_ignores_its_batch_even_in_training_mode(stored, blobs):
    model, (images, _) = lipbnn.load(stored[1]), blobs()
    predictor = model.predictor(samples=5, seed=1).train()
    buffers = [buffer.clone() for buffer in predictor.buffers()]
    output = predictor(images)
    torch.testing.assert_close(output.exp().sum(1), torch.ones(len(images)))
    torch.testing.assert_close(predictor(images[:1]), output[:1])
    torch.testing.assert_close(list(predictor.buffers()), buffers)
    assert torch.equal(model.predictor(samples=5, seed=1)(images), output)
    assert not torch.equal(model.predictor(samples=5, seed=2)(images), output)


@pytest.mark.parametrize("damage", [lambda raw: raw[:-9], lambda raw: raw[:-1] + bytes([raw[-1] ^ 1]), lambda raw: b""])
def test_a_damaged_file_is_named(stored, damage):
    path = stored[1] / POSTERIOR
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(lipbnn.LipbnnError, match=f"{POSTERIOR} is damaged"):
        lipbnn.load(stored[1])


@pytest.mark.parametrize(("inference", "is_exact"), [("map", True), ("trained", False)])
def test_in_an_older_file_only_an_imported_network_keeps_its_singular_vectors(tmp_path, blobs, inference, is_exact):
    layers = "nn.Sequential(nn.Flatten(), nn.utils.spectral_norm(nn.Linear(16, 3, bias=False)))"
    (tmp_path / "own.py").write_text(f"from torch import nn\ndef net(shape, classes): return {layers}")
    (tmp_path / "settings.json").write_text(json.dumps({"format": 1, "run": {"inference": {"name": inference}}}))
    weight, images = torch.eye(3, 16) * torch.tensor([[2.0], [4], [1]]), blobs()[0]
    tensors = {"weights.1.weight_orig": weight[None], "buffer.input_mean": torch.zeros(1, 1, 1)}
    tensors |= {"buffer.input_std": torch.ones(1, 1, 1)}
    tensors |= {"buffer.body.1.weight_u": torch.eye(3)[0], "buffer.body.1.weight_v": torch.eye(16)[0]}
    description = {"kind": "samples", "model": {"name": "own.py:net"}, "shape": [1, 4, 4], "classes": "abc"}
    write_tensors(tmp_path / POSTERIOR, tensors, description)
    expected = images.flatten(1) @ weight.T / (4 if is_exact else 2)
    torch.testing.assert_close(lipbnn.load(tmp_path).posterior.mean_logits(images), expected)


def test_a_later_format_is_refused(stored):
    path = stored[1] / POSTERIOR
    path.write_bytes(path.read_bytes().replace(b'format\\": 1', b'format\\": 9'))
    with pytest.raises(lipbnn.LipbnnError, match="format version 9"):
        lipbnn.load(stored[1])


def test_an_edited_architecture_is_named(stored):
    (stored[1].parent / "own.py").write_text(PLUGIN.format(width=3))
    with pytest.raises(lipbnn.LipbnnError, match=r"does not fit the model own\.py:net"):
        lipbnn.load(stored[1])


def test_vgg16_has_thirteen_convolutions_and_takes_small_images(random_posterior, blobs):
    posterior = random_posterior("vgg16", shape=(3, 8, 8), scale=0.02)
    assert [len(mean) for mean, _ in posterior.matrices()] == [64] * 2 + [128] * 2 + [256] * 3 + [512] * 6 + [3]
    assert posterior.matrices()[1][0].shape == (64, 64 * 9)
    assert posterior.mean_logits(blobs(2, (3, 8, 8))[0]).shape == (2, 3)


def test_a_predictor_takes_any_floats_but_no_bytes(stored, blobs):
    predictor, (images, _) = lipbnn.load(stored[1]).predictor(3), blobs()
    assert torch.equal(predictor(images.double()), predictor(images))
    with pytest.raises(lipbnn.LipbnnError, match="by 255"):
        predictor((255 * images).byte())


@pytest.mark.parametrize(
    ("description", "words"),
    [
        ({"shape": [1, 2, 2]}, "lacks model, classes"),
        ({"model": {"depth": 3}, "shape": [1, 2, 2], "classes": "ab"}, "depth"),
        ({"model": {"widths": []}, "shape": [1, 2, 2], "classes": "ab"}, r"lacks std.1.weight \[2, 4\]"),
    ],
)
def test_a_file_from_elsewhere_is_told_what_it_lacks(tmp_path, description, words):
    write_tensors(tmp_path / POSTERIOR, {"mean.1.weight": torch.ones(2, 4), "mean.1.bias": torch.ones(2)}, description)
    with pytest.raises(lipbnn.LipbnnError, match=words):
        lipbnn.load(tmp_path)
