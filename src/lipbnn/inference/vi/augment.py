"""Random crops and mirror images, for a whole batch at once and on its own device."""

import torch
from torch import Tensor
from torch.nn.functional import pad

PADDING = 4


def crop_and_flip(images: Tensor, generator: torch.Generator) -> Tensor:
    count, channels, height, width = images.shape
    device = images.device
    top, left = torch.randint(2 * PADDING + 1, (2, count, 1), generator=generator, device=device)
    mirrored = torch.rand(count, 1, generator=generator, device=device) < 0.5
    rows = top + torch.arange(height, device=device)
    columns = left + torch.arange(width, device=device)
    columns = torch.where(mirrored, columns.flip(1), columns)
    pixels = (rows[:, :, None] * (width + 2 * PADDING) + columns[:, None, :]).view(count, 1, -1)
    return pad(images, (PADDING,) * 4).flatten(2).gather(2, pixels.expand(-1, channels, -1)).view_as(images)
