"""One matrix for each draw, which is multiplied many times from either side. A convolution's are mostly zeros."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

SPARSE_SHARE, SPARSE_NUMBERS = 0.12, 2**16
"""On a CPU, it pays to skip the zeros if no more than this share of at least so many entries are not zero."""


class Matrices:
    def __init__(self, entries: Tensor) -> None:
        """[S, out, in]"""
        self.entries, size = entries, entries.numel()
        self.is_sparse = entries.is_cpu and size >= SPARSE_NUMBERS and entries.count_nonzero() <= SPARSE_SHARE * size

    @cached_property
    def single(self) -> "Matrices":
        return Matrices(self.entries.float())

    def times(self, values: Tensor) -> Tensor:
        """[S, B, in] → [S, B, out]"""
        return _sparse_product(values, *self._rows) if self.is_sparse else values @ self.entries.mT

    def pull(self, rows: Tensor) -> Tensor:
        """[S, B, out] → [S, B, in]"""
        return _sparse_product(rows, *self._columns) if self.is_sparse else rows @ self.entries

    @cached_property
    def _rows(self) -> tuple[Tensor, Tensor, Tensor]:
        return _by_row(self.entries)

    @cached_property
    def _columns(self) -> tuple[Tensor, Tensor, Tensor]:
        return _by_row(self.entries.mT)


def _by_row(entries: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of the draws' matrices as one block-diagonal one: each entry's column, where each row starts, and the entries."""
    draws, rows, columns = entries.nonzero(as_tuple=True)
    counts = torch.bincount(draws * entries.shape[1] + rows, minlength=entries.shape[:2].numel())
    return draws * entries.shape[2] + columns, counts.cumsum(0) - counts, entries[draws, rows, columns]


def _sparse_product(values: Tensor, columns: Tensor, starts: Tensor, entries: Tensor) -> Tensor:
    """By weighted sums of a table's lines, which is faster than torch's sparse tensors."""
    sums = embedding_bag(columns, values.mT.flatten(0, 1).contiguous(), starts, mode="sum", per_sample_weights=entries)
    return sums.unflatten(0, (len(values), -1)).mT
