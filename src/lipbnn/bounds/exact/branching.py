"""Branch and bound on the signs of units: many trees that grow in step, each at its lowest leaves."""

from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from lipbnn.bounds.exact.dual import Objective, Solution, solve
from lipbnn.bounds.exact.linear import solve_leaf
from lipbnn.bounds.exact.region import Region

ROOT_STEPS, CHILD_STEPS = 30, 10
BATCH_NUMBERS = 2**17
"""Units times nodes that are bounded at a time on a CPU. More would fall out of its cache."""
STORED_NUMBERS = 2**26
"""Units times leaves that are kept, at five bytes each."""


class Forest:
    """One tree for each draw and each of the objective's R rows. A joint objective has one for all draws.

    A node is one bound for all draws. The leaves of a tree cover the ball, so the lowest bounds its objective.
    """

    def __init__(self, region: Region, objective: Objective, nodes: int) -> None:
        self.region, self.objective = region, objective
        self.last = solve(region, objective, ROOT_STEPS)
        draws, self.rows, units = self.last.losses.shape
        room = max(1, min((nodes // self.rows + 1) // 2, STORED_NUMBERS // self.last.losses.numel())) if units else 1
        self.batch = max(1, min(128, batch_size(self.last.losses[:, 0]) // (2 * self.rows)))
        self.floors = self.last.floor.new_empty(len(self.last.floor), self.rows, room)
        self.choices = torch.empty_like(self.floors, dtype=torch.long)
        self.sides = self.floors.new_empty(draws, self.rows, room, units, dtype=torch.int8)
        self.duals = self.floors.new_empty(2, draws, self.rows, room, units, dtype=torch.bfloat16)
        self.leaves = 1
        self._store(torch.zeros_like(self.choices[..., :1]), self.last.floor, self.last, self.sides.new_zeros(()))

    @property
    def floor(self) -> Tensor:
        """[S, R], or [1, R] if joint."""
        return self.floors[..., : self.leaves].amin(-1)

    @property
    def nodes(self) -> int:
        return self.rows * (2 * self.leaves - 1)

    def grow(self, goal: float = torch.inf) -> bool:
        """Split the lowest leaves, but none that surely needs no split for the trees' sum to pass `goal`."""
        floors = self.floors[..., : self.leaves]
        wanted = (floors <= goal - self.floor.sum() + self.floor[..., None]).sum(-1).max()
        count = min(self.batch, self.floors.shape[-1] - self.leaves, int(wanted))
        if not count:
            return False
        parents, places = (found.repeat(1, 1, 2) for found in floors.topk(count, largest=False))
        trees, leaves = self._index(places)
        sides, choices = self.sides[leaves], self.choices[trees]
        second = torch.arange(2 * count, device=places.device) >= count
        draws, units = len(sides), sides.shape[-1]
        numbers = torch.arange(draws * units, device=places.device).view(draws, 1, 1, units)
        chosen = choices[..., None] == (numbers if self.objective.joint else numbers[:1])
        sides = torch.where(chosen, 1 - 2 * second[:, None].to(sides), sides)

        rows, offset = (part.repeat_interleave(2 * count, 1) for part in self.objective[:2])
        objective, duals = self.objective._replace(rows=rows, offset=offset), self.duals[:, *leaves].flatten(2, 3)
        self.last = solve(self.region, objective, CHILD_STEPS, sides.flatten(1, 2), duals)
        # A leaf with no unit left to split is only solved further, and needs no second copy.
        floor = self.last.floor.view_as(parents).maximum(parents).masked_fill(second & (choices < 0), torch.inf)
        places[..., count:] = torch.arange(self.leaves, self.leaves + count)
        self._store(places, floor, self.last, sides)
        self.leaves += count
        return True

    def grown(self) -> Self:
        """With all its nodes spent."""
        while self.grow():
            pass
        return self

    def settle(self, goal: float) -> Tensor | None:
        """Solve a joint tree's leaves that have no open unit. Returns the point of one that stays below `goal`."""
        if self.region.ball.norm != "inf":
            return None
        floors = self.floors[0, 0, : self.leaves]
        for leaf in ((self.choices[0, 0, : self.leaves] < 0) & (floors <= goal)).nonzero()[:, 0]:
            floor, point = solve_leaf(self.region, self.objective, self.sides[:, :, leaf])
            floors[leaf] = floors[leaf].maximum(floor)
            if floors[leaf] <= goal:
                return point
        return None

    def _store(self, places: Tensor, floor: Tensor, solution: Solution, sides: Tensor) -> None:
        trees, leaves = self._index(places)
        losses = solution.losses.transpose(0, 1).flatten(1)[None] if self.objective.joint else solution.losses
        loss, unit = pad(losses, (0, 1)).max(-1)  # A region may have no units.
        self.floors[trees] = floor.view_as(places)
        self.choices[trees] = unit.masked_fill(loss <= 0, -1).view_as(places)
        self.sides[leaves] = sides
        self.duals[:, *leaves] = solution.duals.unflatten(2, places.shape[1:]).to(self.duals)

    def _index(self, places: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Into what is kept for each tree, and for each draw."""
        rows = torch.arange(self.rows, device=places.device)[:, None]
        counts = len(self.floors), len(self.sides)
        return [(torch.arange(count, device=places.device)[:, None, None], rows, places) for count in counts]


def batch_size(units: Tensor) -> int:
    """How many nodes with these units are bounded at a time."""
    return max(16, BATCH_NUMBERS * (64 if units.is_cuda else 1) // max(1, units.numel()))
