"""Which rows are exact copies of each other."""

from functools import lru_cache

import numpy as np

from handful.blocks.ops import Rows, is_sparse, to_host
from handful.blocks.source import RowSource


def _scramble(values: np.ndarray) -> np.ndarray:
    """Spread every bit of 64-bit integers over all the others."""
    for shift in (32, 29):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(0xD6E8FEB86659FD93)
    return values ^ (values >> np.uint64(32))


@lru_cache(8)
def _multipliers(count: int) -> np.ndarray:
    return _scramble(np.arange(1, count + 1, dtype=np.uint64)) | np.uint64(1)


def fingerprints(rows: Rows) -> np.ndarray:
    """A 64-bit hash of each host row, in integer arithmetic, so equal rows always agree."""
    if is_sparse(rows):
        values = rows.data.astype(np.float64).view(np.uint64)
        terms = np.where(rows.data != 0, _scramble(_scramble(values) + rows.indices.astype(np.uint64)), 0)
        return np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])[rows.indptr])
    words = np.add(rows, 0.0, order="C").view(np.uint32)  # adding zero turns -0.0 into 0.0
    return np.einsum("ij,j->i", words, _multipliers(words.shape[1]), dtype=np.uint64)


def fingerprints_among(rows: Rows) -> np.ndarray:
    """Hashes that hold only among `rows`: a row that a few columns already tell apart is not read whole."""
    if is_sparse(rows) or rows.shape[1] < 128:
        return fingerprints(rows)
    middle = rows.shape[1] // 2
    prints = fingerprints(rows[:, middle - 16 : middle + 16])
    _, sets, sizes = np.unique(prints, return_inverse=True, return_counts=True)
    shared = np.flatnonzero(sizes[sets] > 1)
    prints[shared] = fingerprints(rows[shared])
    return prints


def _fingerprint_block(block: Rows, start: int) -> tuple:
    return (fingerprints(to_host(block)),)


def all_fingerprints(source: RowSource) -> np.ndarray:
    return source.reduce(_fingerprint_block, [np.concatenate], stage="finding copies")[0]


def distinct(prints: np.ndarray, preference: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """One row for each set of copies, and each row's set.

    That row is the first of those with the highest `preference`. Sets are ordered by their contents, so
    what follows does not depend on the order of the rows.
    """
    order = np.argsort(prints, kind="stable") if preference is None else np.lexsort((-preference, prints))
    opens = np.concatenate([[True], prints[order[1:]] != prints[order[:-1]]])
    sets = np.empty(len(prints), np.intp)
    sets[order] = np.cumsum(opens) - 1
    return order[opens], sets
