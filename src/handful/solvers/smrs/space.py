"""The coordinates in which SMRS is solved: the targets' principal axes, largest first.

There the targets' scatter is diagonal, and tall data, wide data and kernels all look alike.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from handful.blocks.ops import product, squared_norms
from handful.blocks.screen import Screen, shortlist
from handful.blocks.source import ArraySource, RowSource
from handful.blocks.sums import multiply
from handful.errors import InputError

_HEAD = 128
PRECISIONS = ("leading columns", "single", "double")  # of a scan, cheapest first


@dataclass(frozen=True)
class Sums:
    """All that the linear q = 2 program needs to know of its targets."""

    count: int
    mean: np.ndarray
    scatter: np.ndarray  # about the mean

    def __add__(self, other: Sums) -> Sums:
        if not other.count or not self.count:
            return self if self.count else other
        count, apart = self.count + other.count, other.mean - self.mean
        scatter = self.scatter + other.scatter + self.count * other.count / count * np.outer(apart, apart)
        return Sums(count, self.mean + other.count / count * apart, scatter)


@dataclass(frozen=True)
class Space:
    """Candidate rows, whose coordinates are `(row - centre) @ basis`, then a 1 if `affine`."""

    source: RowSource
    centre: np.ndarray
    basis: np.ndarray | None  # orthonormal columns; None if the rows are coordinates already
    spread: np.ndarray  # the targets' sum of squares along each axis
    count: int  # of targets
    affine: bool
    targets: np.ndarray | None = None  # their positions, if they are only some of the candidates

    def __len__(self) -> int:
        return self.source.shape[0]

    @cached_property
    def lengths(self) -> np.ndarray:
        """The root of the targets' sum of squares, for each coordinate."""
        return np.sqrt(np.append(self.spread, self.count) if self.affine else self.spread)

    def coordinates(self, positions: np.ndarray) -> np.ndarray:
        rows = self.source.take(positions)
        if self.basis is None:
            return np.pad(rows, ((0, 0), (0, int(self.affine))), constant_values=1)
        out = product(rows, np.pad(self.basis, ((0, 0), (0, int(self.affine)))).T)
        out[:, len(self.spread) :] = 1
        if self.centre.any():
            out[:, : len(self.spread)] -= self.centre @ self.basis
        return out

    def _on_rows(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """W and an offset such that `row @ W + offset` is `coordinates @ matrix`."""
        linear = matrix[: len(self.spread)]
        linear = linear if self.basis is None else product(self.basis, linear.T)
        return linear, (matrix[-1] if self.affine else 0) - self.centre @ linear

    def times(self, matrix: np.ndarray, positions: np.ndarray | None = None) -> np.ndarray:
        """The coordinates of all rows, or those at the increasing `positions`, times `matrix`."""
        linear, offset = self._on_rows(matrix)
        out = multiply(self.source if positions is None else self.source.subset(positions), linear)
        out += offset
        return out

    def scan(
        self, matrix: np.ndarray, count: int, precision: int, gains: np.ndarray | None = None
    ) -> tuple[np.ndarray, float]:
        """One pass for the largest `|gain * coordinates @ matrix|^2`, where `matrix` is square.

        It returns `count` likely positions and a bound that holds for every other row, rounding included.
        """
        d, m = len(self.spread), self.source.shape[1]
        in_range = d > 0 and 1e-20 < self.spread[0] / self.count < 1e20
        dtype = np.float32 if PRECISIONS[precision] != "double" and in_range else np.float64
        rest = np.zeros(matrix.shape[1], bool)
        rest[_HEAD:d] = PRECISIONS[precision] == "leading columns" and d > 1.5 * _HEAD
        head, offset = self._on_rows(matrix[:, ~rest])
        tail = (0.0, 0.0)
        if rest.any():
            others = matrix[:, rest]
            stretch = np.sqrt(np.linalg.eigvalsh(others[:d].T @ others[:d])[-1])
            tail = (stretch, stretch * np.linalg.norm(self.centre) + self.affine * np.linalg.norm(others[-1]))
        # The worst case for sums of m and d terms, and for a shift that is rounded before it is subtracted.
        unit, size, shift = float(np.finfo(dtype).eps), np.linalg.norm(head) + tail[0], self.source.view.shift
        growth = unit * (m + d + 8) / 2
        moved = 0.0 if shift is None else unit * np.linalg.norm(shift) * size
        rounding = (float(growth * size), float(growth * np.linalg.norm(offset) + moved))
        if dtype is np.float64:
            rounding = (0.0, 0.0)
        screen = Screen(head, offset, tail, rounding)
        found = shortlist(self.source.viewed(dtype=dtype), screen, count, gains)
        return found.positions, found.ceiling**2


def _axes(matrix: np.ndarray, noise: float = 0.0) -> tuple[np.ndarray, np.ndarray, int]:
    """Eigenvalues and vectors, largest first, and how many stand above rounding."""
    values, vectors = np.linalg.eigh(matrix)
    values, vectors = values[::-1], np.ascontiguousarray(vectors[:, ::-1])
    floor = max(len(matrix), 32) * np.finfo(np.float64).eps * max(values[0], noise)
    return values, vectors, int(np.count_nonzero(values > floor))


def linear_space(source: RowSource, sums: Sums, affine: bool, targets: np.ndarray | None = None) -> Space:
    """From the targets' sums. Unless `targets` is given, the candidates must be among the targets."""
    centre = sums.mean * affine
    uncentred = sums.count * np.outer(sums.mean, sums.mean)
    noise = float(np.trace(uncentred)) if source.sparse else 0.0  # sparse rows were summed unshifted
    values, basis, rank = _axes(sums.scatter if affine else sums.scatter + uncentred, noise)
    spread = np.where(np.arange(len(values)) < rank, values, 0)
    if targets is None:
        spread, basis = spread[:rank], basis[:, :rank]
    if affine and not source.sparse:
        source, centre = source.viewed(shift=centre), np.zeros_like(centre)
    return Space(source, centre, basis, spread, sums.count, affine, targets)


def gram_space(gram: np.ndarray, affine: bool) -> Space:
    """From the inner products of all pairs of rows."""
    noise = float(np.trace(gram)) / 32
    if affine:
        gram = gram - gram.mean(axis=0)
        gram -= gram.mean(axis=1, keepdims=True)
    values, vectors, rank = _axes(gram, noise)
    if values[-1] < -1e-5 * max(values[0], noise):
        raise InputError(
            f"the kernel is not positive semidefinite: its eigenvalues run from {values[-1]:.3g} to "
            f"{values[0]:.3g}; SMRS needs inner products, not distances"
        )
    rows = vectors[:, :rank] * np.sqrt(values[:rank])
    return Space(ArraySource(rows), np.zeros(rank), None, values[:rank], len(gram), affine)


def with_targets(space: Space, targets: np.ndarray) -> Space:
    """The same candidates, of which only those at `targets` have to be rebuilt."""
    rows = space.coordinates(np.arange(len(space)))[:, : len(space.spread)]
    if not rows.size:
        return replace(space, count=len(targets), targets=targets)
    mean = rows[targets].mean(axis=0)
    centred = rows[targets] - mean
    return linear_space(
        ArraySource(rows), Sums(len(targets), mean, centred.T @ centred), space.affine, targets
    )


def distinct(coordinates: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Of the rows that are equal up to rounding, the position of the one with the lowest `order`."""
    leading = coordinates[:, :16]
    keys = leading @ np.sin(np.arange(1.0, 1 + leading.shape[1])) if leading.size else np.zeros(len(order))
    ranked = np.argsort(keys, kind="stable")
    slack = 1e-8 * np.sqrt(squared_norms(coordinates))[ranked[1:]]
    close = np.flatnonzero(np.diff(keys[ranked]) <= slack)
    same = np.zeros(len(ranked), bool)
    apart = squared_norms(coordinates[ranked[close + 1]] - coordinates[ranked[close]])
    same[close + 1] = np.sqrt(apart) <= slack[close]
    by_group = np.lexsort((order[ranked], np.cumsum(~same)))
    return np.sort(ranked[by_group][~same])
