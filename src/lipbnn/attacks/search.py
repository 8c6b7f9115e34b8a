"""A gradient-free search after Andriushchenko et al., "Square Attack: a query-efficient black-box adversarial attack
via random search"."""

import torch
from torch import Tensor

from lipbnn.attacks.balls import Box, L2Ball, ball, unit
from lipbnn.attacks.margins import margin
from lipbnn.attacks.worst_case import WorstCase
from lipbnn.model.predictive import fixed_logits, log_predictive
from lipbnn.settings.attack import Attack

FIRST_SIDE, LAST_SIDE = 0.5, 0.1
ROUNDS_PER_REVIEW = 20


@torch.no_grad()
def square_search(
    worst: WorstCase, images: Tensor, epsilon: float, settings: Attack, generator: torch.Generator
) -> None:
    """From each unbroken image's worst case, push random squares to the ball's edge, and keep what raises the margin.

    An image is given up once its pace, even if doubled, would not reach the boundary in the rounds that remain,
    or once its gain holds only for the search's own samples.
    """
    rows = worst.left()
    if not settings.queries or not len(rows):
        return
    # Fresh samples in each round would drown a square's small effect in noise.
    ensemble = worst.sampler.draw(settings.gradient_samples, generator)

    def loss_of(candidates: Tensor, rows: Tensor) -> Tensor:
        labels, average = worst.labels[rows], settings.prediction.average
        tiles = fixed_logits(ensemble, candidates)
        return torch.cat([margin(log_predictive(logits, average), labels[part]) for part, logits in tiles])

    current = worst.images[rows]
    loss = loss_of(current, rows)
    initial = torch.zeros_like(worst.lead).index_put((rows,), loss)
    for first in range(0, settings.queries, ROUNDS_PER_REVIEW):
        last = min(first + ROUNDS_PER_REVIEW, settings.queries)
        region = ball(images[rows], epsilon, settings)
        for index in range(first, last):
            side = FIRST_SIDE * (LAST_SIDE / FIRST_SIDE) ** (index / settings.queries)
            candidates = _with_squares(current, region, side, generator)
            trial = loss_of(candidates, rows)
            current, loss = candidates.where((trial > loss).view(-1, 1, 1, 1), current), loss.fmax(trial)
        gain = loss - initial[rows]
        goes_on = (gain > 0) & (loss + 2 * gain * (settings.queries - last) / last > 0) & (last < settings.queries)
        shown = (gain > 0) & (~goes_on | (loss > 0))
        lead = worst.lead[rows]
        worst.offer(rows[shown], current[shown])
        overfits = shown & (worst.lead[rows] <= lead)
        kept = (goes_on & ~overfits & ~worst.broken[rows]).nonzero().squeeze(1)
        if not len(kept):
            break
        rows, current, loss = rows[kept], current[kept], loss[kept]


def _with_squares(current: Tensor, region: Box, side: float, generator: torch.Generator) -> Tensor:
    """Each image gets a square of its own, `side` times its size, with each channel at one of its bounds.

    In L₂, the square is added with a norm of `side` × ε, and the sum is scaled to the ball's edge.
    """
    count, channels, height, width = current.shape

    def interval(size: int) -> Tensor:
        length = max(1, round(side * size))
        first = torch.randint(1 - length, size, (count, 1), generator=generator, device=current.device)
        positions = torch.arange(size, device=current.device)
        return (positions >= first) & (positions < first + length)

    inside = interval(height).view(count, 1, height, 1) & interval(width).view(count, 1, 1, width)
    raised = torch.rand(count, channels, 1, 1, generator=generator, device=current.device) < 0.5
    if isinstance(region, L2Ball):
        offsets = current - region.center + side * region.epsilon * unit(inside * (2 * raised.to(current) - 1))
        return region.project_(region.center + 2 * region.epsilon * unit(offsets))
    return region.upper.where(raised, region.lower).where(inside, current)
