"""The operator norm of a convolution, at the size and padding of its image."""

from collections.abc import Callable
from functools import partial
from math import ceil, pi, prod
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import conv2d
from torch.nn.grad import conv2d_input

from lipbnn.model.norms import spectral_norm

EXACT_UNITS = 2048
"""With no more inputs or no more outputs than this, the norm is computed from the explicit Gram matrix."""
HELD_NUMBERS = 2**22

Map = Callable[[Tensor], Tensor]


class Geometry(NamedTuple):
    shape: tuple[int, ...]
    """Of the input: channels, height and width."""
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int

    def forward(self, kernel: Tensor, images: Tensor) -> Tensor:
        """On flat values [B, units], as `transposed` is."""
        options = self.stride, self.padding, self.dilation, self.groups
        return conv2d(images.reshape(-1, *self.shape), kernel, None, *options).flatten(1)

    def transposed(self, kernel: Tensor, rows: Tensor) -> Tensor:
        options, outputs = (self.stride, self.padding, self.dilation, self.groups), self.output(kernel)
        return conv2d_input((len(rows), *self.shape), kernel, rows.reshape(-1, *outputs), *options).flatten(1)

    def output(self, kernel: Tensor) -> tuple[int, ...]:
        axes = zip(self.shape[1:], kernel.shape[2:], self.stride, self.padding, self.dilation, strict=True)
        return len(kernel), *(
            (side + 2 * pad - gap * (taps - 1) - 1) // step + 1 for side, taps, step, pad, gap in axes
        )


def convolution_norm(kernel: Tensor, geometry: Geometry) -> Tensor:
    if min(prod(geometry.shape), prod(geometry.output(kernel))) <= EXACT_UNITS:
        return exact_norm(kernel, geometry)
    return periodic_norm(kernel, geometry)


def exact_norm(kernel: Tensor, geometry: Geometry) -> Tensor:
    if prod(geometry.shape[1:]) <= prod(kernel.shape[2:]):
        return torch.stack([*map(spectral_norm, _matrices(kernel, geometry))]).max()
    maps = partial(geometry.forward, kernel), partial(geometry.transposed, kernel)
    outputs = prod(geometry.output(kernel))
    return gram_norm(*maps, prod(geometry.shape), outputs, kernel, kernel[0].numel() * outputs // len(kernel))


def _matrices(kernel: Tensor, geometry: Geometry) -> Tensor:
    """[groups, outputs, inputs], from the response of each plane of the kernel to each pixel.

    On an image with no more pixels than the kernel has taps, as at the end of VGG16, they are far faster to multiply
    than it is to convolve.
    """
    plane = geometry._replace(shape=(1, *geometry.shape[1:]), groups=1)
    responses = plane.forward(kernel.flatten(0, 1)[:, None], torch.eye(prod(plane.shape)).to(kernel))
    by_group = responses.unflatten(1, (geometry.groups, len(kernel) // geometry.groups, kernel.shape[1], -1))
    return torch.einsum("qgocp->gopcq", by_group).flatten(3).flatten(1, 2)


def gram_norm(forward: Map, transposed: Map, inputs: int, outputs: int, like: Tensor, workspace: int) -> Tensor:
    """Of a linear map on flat values [B, units], which needs `workspace` numbers for each of the B."""
    there, back = (forward, transposed) if inputs <= outputs else (transposed, forward)
    basis = torch.eye(min(inputs, outputs)).to(like).split(max(1, HELD_NUMBERS // (workspace + inputs + outputs)))
    return torch.linalg.eigvalsh(torch.cat([back(there(part)) for part in basis]))[-1].clamp(min=0).sqrt()


def periodic_norm(kernel: Tensor, geometry: Geometry) -> Tensor:
    """An upper bound, which is the tighter the larger the image.

    The convolution is a part of one that wraps around the padded image. That one acts on each frequency apart, by a
    small matrix (Sedghi, Gupta & Long, "The Singular Values of Convolutional Layers"). With a stride, the pixels of
    each phase count as channels of their own.
    """
    waves = []
    axes = zip(geometry.shape[1:], kernel.shape[2:], geometry.stride, geometry.padding, geometry.dilation, strict=True)
    for side, taps, stride, padding, dilation in axes:
        places = dilation * torch.arange(taps)
        period = ceil((side + 2 * padding) / stride) if places[-1] >= stride else 1
        angles = 2 * pi / period * torch.arange(period, dtype=torch.float64)[:, None] * (places // stride)
        phases = (places % stride)[:, None] == (places % stride).unique()
        waves.append(((1j * angles).exp()[..., None] * phases).to(kernel.device))
    grouped, (down, across) = kernel.unflatten(0, (geometry.groups, -1)).to(waves[0]), waves
    largest = []
    for wave in down[: len(down) // 2 + 1]:  # A real kernel's other frequencies are the conjugates of these.
        matrices = torch.einsum("gochw,hp,fwq->fgocpq", grouped, wave, across).flatten(3)
        grams = matrices @ matrices.mH if matrices.shape[2] <= matrices.shape[3] else matrices.mH @ matrices
        largest.append(torch.linalg.eigvalsh(grams).max())
    return torch.stack(largest).max().clamp(min=0).sqrt().to(kernel)
