"""The losses that the papers' attacks ascend, and their gradients with respect to the images."""

import torch
from torch import Tensor

from lipbnn.attacks.margins import spread_temperature
from lipbnn.model.posterior import Sampler
from lipbnn.model.predictive import batches, log_predictive, log_softmax
from lipbnn.settings.attack import Attack


def attack_loss(
    sampler: Sampler, images: Tensor, labels: Tensor, settings: Attack, generator: torch.Generator
) -> Tensor:
    """Cross-entropy per image, from the source that `settings.gradient` names."""
    if settings.gradient == "mean_network":
        logits = sampler.mean_logits(images)
        log_probabilities = (logits / spread_temperature(logits) if settings.rescale else logits).log_softmax(-1)
    else:
        logits = sampler.marginal_logits(images, settings.gradient_samples, generator)
        if settings.gradient == "expected_loss":
            log_probabilities = log_softmax(logits).mean(0)
        else:
            log_probabilities = log_predictive(logits, settings.prediction.average)
    return -log_probabilities.gather(1, labels[:, None]).squeeze(1)


@torch.enable_grad()
def loss_gradient(
    sampler: Sampler, images: Tensor, labels: Tensor, settings: Attack, generator: torch.Generator
) -> Tensor:
    """Each image's gradient of its own loss."""
    gradients: list[Tensor] = []
    samples = sampler.count(1 if settings.gradient == "mean_network" else settings.gradient_samples)
    for batch in batches(sampler.network, images, samples):
        inputs = images[batch].detach().requires_grad_()
        loss = attack_loss(sampler, inputs, labels[batch], settings, generator).sum()
        gradients += torch.autograd.grad(loss, inputs)
    return torch.cat(gradients).nan_to_num_(0)
