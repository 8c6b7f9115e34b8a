"""The Jacobian of the mean logits at each image, for any differentiable model, and two numbers that follow from it.

It is the gradient that the module's `backward` gives, and one image's whole Jacobian must fit in memory.
"""

from collections.abc import Callable, Iterable, Iterator
from math import ceil

import torch
from torch import Tensor

from lipbnn.model.network import Network
from lipbnn.model.posterior import Ensemble
from lipbnn.model.predictive import batches


def linearized(
    network: Network, draws: Callable[[], Iterable[Ensemble]], images: Tensor
) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """For a few images at a time: their mean logits [N, K] and its Jacobian [N, K, D] with respect to the pixels.

    `draws` gives the same samples, in parts, whenever it is called. The Jacobian is NaN if the model has none.
    """
    classes, pixels = network.classes, images[0].numel()
    # A Jacobian, with the copies that are made of it, takes as much memory as the activations of so many samples.
    for block in batches(network, images, ceil(4 * classes * pixels / network.activations)):
        chosen, samples = images[block], 0
        logits, jacobians = chosen.new_zeros(len(chosen), classes), chosen.new_zeros(len(chosen), classes, pixels)
        for ensemble in draws():
            samples += len(ensemble)
            for batch in batches(network, chosen, len(ensemble)):
                _add_samples(ensemble, chosen[batch], logits[batch], jacobians[batch])
        yield block, logits.div_(samples), jacobians.div_(samples)


@torch.enable_grad()
def _add_samples(ensemble: Ensemble, images: Tensor, logits: Tensor, jacobians: Tensor) -> None:
    """An image's logits depend on no other image, so one backward pass gives a class's gradient at all of them."""
    images = images.detach().requires_grad_()
    summed = ensemble(images).sum(0)
    logits += summed.detach()
    for index, row in enumerate(jacobians.unbind(1)):
        total = summed[:, index].sum()
        found = torch.autograd.grad(total, images, retain_graph=True, allow_unused=True) if total.requires_grad else ()
        row += found[0].flatten(1) if found and found[0] is not None else torch.nan


def spectral_norms(jacobians: Tensor) -> Tensor:
    """‖J‖₂ of each finite Jacobian: the L2 constant of the logits is at least as large."""
    sizes = jacobians.abs().amax((1, 2), keepdim=True).clamp(min=torch.finfo(jacobians.dtype).tiny)
    scaled = jacobians / sizes  # Or the squares could leave the range of float32.
    grams = scaled @ scaled.mT if scaled.shape[1] <= scaled.shape[2] else scaled.mT @ scaled
    return torch.linalg.eigvalsh(grams.double())[:, -1].sqrt() * sizes.flatten()


def linear_radii(logits: Tensor, jacobians: Tensor, labels: Tensor) -> Tensor:
    """min over the wrong classes of margin / ‖∇margin‖₁: the L∞ distance to a boundary, were the logits linear.

    It is negative for a misclassified image, and certifies nothing.
    """
    margins = logits.gather(1, labels[:, None]) - logits
    own = jacobians[torch.arange(len(labels), device=labels.device), labels]
    slopes = (own[:, None] - jacobians).abs_().sum(2)
    return torch.where(margins == 0, 0, margins / slopes).scatter(1, labels[:, None], torch.inf).amin(1)
