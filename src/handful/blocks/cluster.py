"""Rows in a Dask array or frame. Passes run where the blocks are, through the current client."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from handful.blocks.files import NpySource
from handful.blocks.inputs import check_matrix, host_array
from handful.blocks.ops import Rows, is_sparse, stack, to_host
from handful.blocks.source import Pass, PerRow, RowSource, cut
from handful.blocks.threads import spans
from handful.errors import InputError

try:
    import dask
    import dask.array
except ImportError as error:
    raise InputError("this needs Dask; install handful with its dask extra") from error

_CHUNK_BYTES = 1 << 27
_FAN_IN = 8


class DaskSource(RowSource):
    """Tasks are pure, so Dask rebuilds whatever a lost worker held, and results merge in a fixed order."""

    def __init__(self, array: Any, positions: np.ndarray | None = None) -> None:
        self.array, self.positions = array, positions
        self.shape = (array.shape[0] if positions is None else len(positions), array.shape[1])
        self.sparse = is_sparse(array._meta)
        self.blocks = array.to_delayed()[:, 0].tolist()
        self.edges = np.cumsum([0, *array.chunks[0]])

    @classmethod
    def of(cls, X: Any) -> DaskSource:
        if hasattr(X, "columns"):
            host_array(X._meta)  # refuses a column that is not numbers
            X = X.astype(np.float64).to_dask_array(lengths=True)
        elif np.isnan(X.shape).any():
            X = X.copy().compute_chunk_sizes()
        check_matrix(X)
        return cls(X if X.numblocks[1] == 1 else X.rechunk({1: -1}))

    def _stored_at(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.positions is None else self.positions[positions]

    def _pieces(self, stored: np.ndarray | None) -> Iterable[tuple[Any, slice]]:
        """Each block's share of the rows at `stored`, still on its worker, and its place among them."""
        bounds = (self.edges if stored is None else np.searchsorted(stored, self.edges)).tolist()
        for block, edge, first, last in zip(self.blocks, self.edges, bounds, bounds[1:], strict=False):
            if first < last:
                own = None if stored is None else stored[first:last] - edge
                yield dask.delayed(_rows_of)(block, own) if own is not None else block, slice(first, last)

    def run(self, job: Pass, start: int, per_row: PerRow, stage: str) -> Iterable[tuple]:
        shared = dask.delayed(job, traverse=False)  # in the graph once, however many blocks there are
        tasks = [
            dask.delayed(_run)(shared, block, start + span.start, cut(per_row, span))
            for block, span in self._pieces(self.positions)
        ]
        while len(tasks) > _FAN_IN**2:
            tasks = [dask.delayed(_merge)(shared, tasks[span]) for span in spans(len(tasks), _FAN_IN)]
        return dask.compute(*tasks)

    def fetch(self, positions: np.ndarray) -> Rows:
        if not len(positions):
            return self.fetch(np.zeros(1, np.intp))[:0]
        parts = dask.compute(*(piece for piece, _ in self._pieces(self._stored_at(positions))))
        return stack([to_host(part) for part in parts])

    def subset(self, positions: np.ndarray) -> RowSource:
        return DaskSource(self.array, self._stored_at(positions)).viewed(**vars(self.view))


def _plain(block: Any) -> Rows:
    if not is_sparse(block):
        return np.asarray(block) if isinstance(block, np.ndarray) else block
    from scipy.sparse import csr_array

    return csr_array(block)


def _rows_of(block: Any, positions: np.ndarray) -> Rows:
    return _plain(block)[positions]


def _run(job: Pass, block: Any, start: int, per_row: PerRow) -> tuple:
    return job(_plain(block), start, per_row)


def _merge(job: Pass, results: list[tuple]) -> tuple:
    return job.merge(results)


def _mapped(path: Path, span: slice) -> np.ndarray:
    return NpySource(path).array[span]


def lazy_rows(files: Sequence[NpySource]) -> Any:
    """The files as one Dask array. Each task maps its own stretch, so no rows pass through the client."""
    blocks = []
    for file in files:
        (n, m), dtype = file.shape, file.array.dtype
        for span in spans(n, max(1, _CHUNK_BYTES // (m * dtype.itemsize))):
            task = dask.delayed(partial(_mapped, file.path.resolve(), span))()
            blocks.append(dask.array.from_delayed(task, (span.stop - span.start, m), dtype))
    return dask.array.concatenate(blocks)
