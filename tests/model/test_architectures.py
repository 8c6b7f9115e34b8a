import pytest
import torch
from pydantic import ValidationError
from torch.nn.functional import avg_pool2d, batch_norm, conv2d, linear

import lipbnn
from lipbnn.model.build import build_network
from lipbnn.model.stored import save
from lipbnn.settings.architectures import CONVOLUTIONS, smallest_side
from lipbnn.settings.model import ModelSettings
from lipbnn.settings.run import RunSettings


def test_lenet_bn_normalises_each_convolution_and_pools_by_averages(random_posterior, blobs):
    posterior, (images, _) = random_posterior("lenet-bn", shape=(1, 28, 28), scale=0.2), blobs(6, (1, 28, 28))
    parts, values = iter(posterior.network.unflatten(posterior.mean)), images
    for padding in (2, 0):
        values = conv2d(values, next(parts), next(parts), padding=padding)
        values = avg_pool2d(batch_norm(values, None, None, next(parts), next(parts), training=True).relu(), 2)
    values = values.flatten(1)
    for _ in range(3):
        logits = linear(values, next(parts), next(parts))
        values = logits.relu()
    torch.testing.assert_close(posterior.network.train()(images, posterior.mean), logits, rtol=1e-4, atol=1e-4)
    assert [tuple(mean.shape) for mean, _ in posterior.matrices()] == [
        (6, 25),
        (16, 150),
        (120, 400),
        (84, 120),
        (3, 84),
    ]


@pytest.mark.parametrize("name", [name for name in CONVOLUTIONS if name != "vgg16"])
def test_the_smallest_side_is_the_smallest_that_works(name):
    side = smallest_side(name)
    assert build_network(ModelSettings(name=name), (1, side, side + 3), 2).size
    with pytest.raises(RuntimeError), pytest.warns(UserWarning, match="zero-element"):
        build_network(ModelSettings(name=name), (1, side - 1, side), 2)


def test_a_given_normalisation_replaces_that_of_the_images_and_is_stored(new_trainer, tmp_path):
    model = {"name": "mlp-1200", "widths": [], "input_mean": 0, "input_std": [0.5, 0.25]}
    trainer = new_trainer(shape=(2, 4, 4), model=model)
    save(tmp_path, trainer.posterior(), trainer.run.model, "abc")
    scaled = trainer.images / torch.tensor([0.5, 0.25]).view(2, 1, 1)
    expected = linear(scaled.flatten(1), *trainer.network.unflatten(trainer.mean))
    torch.testing.assert_close(lipbnn.load(tmp_path).posterior.mean_logits(trainer.images), expected)


@pytest.mark.parametrize(
    "model", [{"input_std": 1}, {"input_mean": 0}, {"input_mean": 0, "input_std": 1, "normalize": True}]
)
def test_half_a_normalisation_or_two_are_refused(model):
    with pytest.raises(ValidationError, match="input_mean"):
        ModelSettings(**model)


@pytest.mark.parametrize("start", ["module", "uniform"])
def test_the_start_of_batch_norm(new_trainer, start):
    trainer = new_trainer(shape=(1, 12, 12), model="lenet-bn", training={"initial_batch_norm": start})
    parts = trainer.network.unflatten(trainer.mean.detach())
    scales, shifts = torch.cat([parts[2], parts[6]]), torch.cat([parts[3], parts[7]])
    assert not shifts.any()
    if start == "module":
        assert (scales == 1).all()
    else:
        assert 0 <= scales.min() < 0.25 < 0.75 < scales.max() < 1


def test_a_run_keeps_the_name_that_the_first_release_gave_it():
    assert RunSettings(source={"name": "x", "digest": "0"}, model="lenet").name == "x_lenet_var1_lam0_seed0_4fe874f5"
