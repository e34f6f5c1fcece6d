"""The row source: the one way in which solvers reach data, wherever it lives."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np

from handful.blocks.ops import Rows, beside, gather, is_sparse, namespace, squared_norms, stack, to_host
from handful.blocks.threads import own_threads, parallel_map, spans
from handful.errors import InputError
from handful.progress import track

Merge = Any  # called with a list of one field's values, it gives one
PerRow = Sequence[np.ndarray | None]

_BLOCK_VALUES = 1 << 19  # a block and its products stay near the core's cache
_DEVICE_BLOCK_VALUES = 1 << 25


@dataclass(frozen=True)
class View:
    """How stored rows become the rows that a pass sees: `(unit(row) - shift) * scale`, as `dtype`."""

    dtype: type = np.float64
    unit: bool = False  # scale each row to length 1; a zero row stays zero
    shift: np.ndarray | None = None  # dense rows only
    scale: float = 1.0

    def __call__(self, rows: Rows) -> Rows:
        if is_sparse(rows):
            return self._sparse(rows)
        xp = namespace(rows)
        wanted = getattr(xp, np.dtype(self.dtype).name)
        # Round to single precision only after the shift and scale, which may need every digit.
        short = rows.dtype in (xp.float32, xp.uint8, xp.int8, xp.int16, xp.bool) or (
            xp is np and rows.dtype.itemsize <= 2
        )
        plain = self.shift is None and self.scale == 1 and not self.unit
        stored = rows
        rows = xp.astype(rows, wanted if short or plain else xp.float64, copy=False)
        if self.unit:
            rows = _unit_rows(rows)
        if self.shift is not None:
            if rows is stored:
                rows = rows - beside(rows, self.shift)
            else:
                rows -= beside(rows, self.shift)
        if self.scale != 1:
            rows = rows * self.scale
        return xp.astype(rows, wanted, copy=False)

    def _sparse(self, rows: Rows) -> Rows:
        rows = rows.astype(np.float64)
        rows.sum_duplicates()
        if self.unit:
            lengths = np.sqrt(squared_norms(rows))
            rows.data /= np.repeat(np.where(lengths > 0, lengths, 1), np.diff(rows.indptr))
        rows.data *= self.scale
        return rows.astype(self.dtype, copy=False)


def _unit_rows(rows: Rows) -> Rows:
    xp = namespace(rows)
    squares = squared_norms(rows)
    if not xp.all((squares > 1e-30) & (squares < 1e30)):  # the squares may have left the number range
        largest = xp.max(xp.abs(rows), axis=1, keepdims=True)
        rows = rows / xp.where(largest > 0, largest, xp.ones_like(largest))
        squares = squared_norms(rows)
    return rows / xp.sqrt(xp.where(squares > 0, squares, xp.ones_like(squares)))[:, None]


@dataclass(frozen=True)
class Pass:
    """A pass, ready to run on any stretch of stored rows, here or on a worker."""

    function: Callable[..., tuple]
    merges: Sequence[Merge]
    view: View
    block_rows: int

    def __call__(self, stored: Rows, start: int, per_row: PerRow) -> tuple:
        with own_threads(), np.errstate(over="ignore", invalid="ignore"):
            return self.merge(
                self.function(self.view(stored[span, :]), start + span.start, *cut(per_row, span))
                for span in spans(stored.shape[0], self.block_rows)
            )

    def merge(self, results: Iterable[tuple]) -> tuple:
        """Merge results in order, as a tree, so that few are held and none is copied often."""
        held: list[tuple] = []
        for count, result in enumerate(results, 1):
            held.append(result)
            while count % 4 == 0:
                held[-4:] = [self._merge(held[-4:])]
                count //= 4
        return self._merge(held)

    def _merge(self, results: list[tuple]) -> tuple:
        if len(results) == 1:
            return results[0]
        fields = zip(*results, strict=True)
        return tuple(merge(list(field)) for merge, field in zip(self.merges, fields, strict=True))


def cut(per_row: PerRow, span: slice) -> list[np.ndarray | None]:
    return [None if values is None else values[span] for values in per_row]


class RowSource(ABC):
    """An N x m matrix that is read block by block and never changed or copied whole."""

    shape: tuple[int, int]
    sparse: bool = False
    view: View = View()

    @abstractmethod
    def run(self, job: Pass, start: int, per_row: PerRow, stage: str) -> Iterable[tuple]:
        """The results of `job` on consecutive stretches of rows, which are numbered from `start`."""

    @abstractmethod
    def fetch(self, positions: np.ndarray) -> Rows:
        """The stored rows at the increasing `positions`, on the host."""

    @abstractmethod
    def subset(self, positions: np.ndarray) -> RowSource:
        """The rows at the increasing `positions`, as a source of their own."""

    def block_rows(self, width: int) -> int:
        return max(512, _BLOCK_VALUES // max(self.shape[1], width, 32))

    def viewed(self, **changes: Any) -> Self:
        """The same rows, with some fields of the `View` changed."""
        other = copy.copy(self)
        other.view = replace(self.view, **changes)
        return other

    def take(self, positions: Any) -> Rows:
        """The rows at `positions`, in that order and through the view: a NumPy or CSR array."""
        positions = np.asarray(positions, dtype=np.intp)
        if np.all(positions[1:] > positions[:-1]):
            stored = self.fetch(positions)
        else:
            distinct, order = np.unique(positions, return_inverse=True)
            stored = self.fetch(distinct)[order]
        with np.errstate(over="ignore", invalid="ignore"):
            return self.view(stored)

    def peek(self, positions: np.ndarray) -> Rows:
        """`take` at increasing `positions`, for a caller that only reads: it may share the user's memory."""
        return self.take(positions)

    def reduce(
        self,
        function: Callable[..., tuple],
        merges: Sequence[Merge],
        *per_row: np.ndarray | None,
        stage: str = "reading",
        width: int = 0,
        block_rows: int | None = None,
    ) -> tuple:
        """One pass: `function(block, first_row, *slices of per_row)` on every block, merged field by field.

        `function` returns a tuple of small host values and must be pure and picklable. Each of `merges`
        turns a list of that field's values, in row order, into one: `sum`, `max`, `np.concatenate`.
        `width` is how many numbers `function` makes for each row, which sets the size of a block.
        """
        job = Pass(function, merges, self.view, block_rows or self.block_rows(width))
        return job.merge(self.run(job, 0, per_row, stage))

    def refuse_non_finite(self) -> NoReturn:
        """Raise the error for a pass whose sums were not finite, naming the first value at fault."""
        plain = self.viewed(dtype=np.float64, unit=False, shift=None, scale=1.0)
        ((row, column, value),) = plain.reduce(_first_non_finite, [min], stage="checking")
        if row == np.inf:
            raise InputError("the data holds values too large to square; rescale it")
        raise InputError(
            f"the data holds {'NaN' if np.isnan(value) else value} at row {row}, column {column}"
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.shape[0]:,} x {self.shape[1]:,})"


def _first_non_finite(block: Rows, start: int) -> tuple:
    if is_sparse(block):
        entries = block.tocoo()
        bad = ~np.isfinite(entries.data)
        rows, columns = entries.row[bad], entries.col[bad]
    else:
        block = to_host(block)
        rows, columns = np.nonzero(~np.isfinite(block))
    if not len(rows):
        return ((np.inf, 0, 0.0),)
    return ((start + int(rows[0]), int(columns[0]), float(block[rows[0], columns[0]])),)


class ArraySource(RowSource):
    """A NumPy array or memory map, or a SciPy CSR array."""

    def __init__(self, array: Rows, positions: np.ndarray | None = None) -> None:
        self.array, self.positions = array, positions
        self.shape = (array.shape[0] if positions is None else len(positions), array.shape[1])
        self.sparse = is_sparse(array)

    def block_rows(self, width: int) -> int:
        if not self.sparse:
            return super().block_rows(width)
        return max(512, 4 * _BLOCK_VALUES // max(self.array.nnz // self.array.shape[0], width, 32))

    def read(self, span: slice) -> Rows:
        return self.array[span if self.positions is None else self.positions[span]]

    def run(self, job: Pass, start: int, per_row: PerRow, stage: str) -> Iterable[tuple]:
        blocks_per_task = min(8, max(1, self.shape[0] // (16 * job.block_rows)))
        tasks = spans(self.shape[0], blocks_per_task * job.block_rows)
        results = parallel_map(partial(self._task, job, start, per_row), tasks)
        return track(results, stage, len(tasks), "block") if len(tasks) > 8 else results

    def _task(self, job: Pass, start: int, per_row: PerRow, span: slice) -> tuple:
        return job(self.read(span), start + span.start, cut(per_row, span))

    def _stored_at(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.positions is None else self.positions[positions]

    def fetch(self, positions: np.ndarray) -> Rows:
        return gather(self.array, self._stored_at(positions))

    def peek(self, positions: np.ndarray) -> Rows:
        if self.sparse or len(positions) < len(self.array) or not self.array.flags.c_contiguous:
            return self.take(positions)
        return self.view(np.asarray(self.array))

    def subset(self, positions: np.ndarray) -> RowSource:
        return ArraySource(self.array, self._stored_at(positions)).viewed(**vars(self.view))


class DeviceSource(RowSource):
    """An array of the array API, such as PyTorch's or CuPy's. Passes run where it lives."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.shape = (int(array.shape[0]), int(array.shape[1]))

    def block_rows(self, width: int) -> int:
        values = _BLOCK_VALUES if "cpu" in str(self.array.device).lower() else _DEVICE_BLOCK_VALUES
        return max(512, values // max(self.shape[1], width, 32))

    def run(self, job: Pass, start: int, per_row: PerRow, stage: str) -> Iterable[tuple]:
        yield job(self.array, start, per_row)

    def _rows(self, positions: np.ndarray) -> Any:
        xp = namespace(self.array)
        return xp.take(self.array, xp.asarray(positions, device=self.array.device), axis=0)

    def fetch(self, positions: np.ndarray) -> Rows:
        xp = namespace(self.array)
        return to_host(xp.astype(self._rows(positions), xp.float64))  # NumPy lacks bfloat16

    def subset(self, positions: np.ndarray) -> RowSource:
        return DeviceSource(self._rows(positions)).viewed(**vars(self.view))


class StackedSource(RowSource):
    """Several sources, one under the other."""

    def __init__(self, parts: Sequence[RowSource]) -> None:
        self.parts = list(parts)
        self.starts = np.cumsum([0, *(part.shape[0] for part in parts)])
        self.shape = (int(self.starts[-1]), parts[0].shape[1])
        self.sparse = parts[0].sparse

    def block_rows(self, width: int) -> int:
        return self.parts[-1].block_rows(width)

    def run(self, job: Pass, start: int, per_row: PerRow, stage: str) -> Iterable[tuple]:
        for part, first in zip(self.parts, self.starts.tolist(), strict=False):
            yield from part.run(job, start + first, cut(per_row, slice(first, first + part.shape[0])), stage)

    def _split(self, positions: np.ndarray) -> list[tuple[RowSource, np.ndarray]]:
        pieces = np.split(positions, np.searchsorted(positions, self.starts[1:-1]))
        found = zip(self.parts, pieces, self.starts, strict=False)
        return [(part, own - first) for part, own, first in found if len(own)] or [(self.parts[0], positions)]

    def fetch(self, positions: np.ndarray) -> Rows:
        return stack([part.fetch(own) for part, own in self._split(positions)])

    def subset(self, positions: np.ndarray) -> RowSource:
        parts = [part.subset(own) for part, own in self._split(positions)]
        return StackedSource(parts).viewed(**vars(self.view))
