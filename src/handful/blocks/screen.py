"""Passes that single out long rows: as they are, or after a linear map."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from handful.blocks.ops import Rows, beside, is_sparse, namespace, squared_norms, to_host
from handful.blocks.source import RowSource
from handful.blocks.sums import add, block_scatter, scatter_block_rows


def sum_short_rows(source: RowSource, limit: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The m x m scatter and the sum of the rows whose squared length is at most `limit`, then the positions
    and squared lengths of the others. A row that holds NaN is among the others."""
    rows = scatter_block_rows(source)
    merges = [add, add, np.concatenate, np.concatenate]
    return source.reduce(partial(_block_sums, limit), merges, stage="summing", block_rows=rows)


def _block_sums(limit: float, block: Rows, start: int) -> tuple:
    squares = to_host(squared_norms(block))
    short = squares <= limit
    if not short.all():
        kept, xp = np.flatnonzero(short), namespace(block)
        block = (
            block[kept] if is_sparse(block) else xp.take(block, xp.asarray(kept, device=block.device), axis=0)
        )
    return *block_scatter(block, start, None), start + np.flatnonzero(~short), squares[~short]


@dataclass(frozen=True)
class Screen:
    """An upper bound on `|row @ W + offset|`, from the leading columns of W and in the view's precision."""

    head: np.ndarray  # those columns
    offset: np.ndarray
    tail: tuple[float, float]  # (a, b): the other columns give a length of at most a * |row| + b
    rounding: tuple[float, float]  # likewise for the error of the arithmetic


@dataclass(frozen=True)
class Shortlist:
    """The rows with the highest bounds, and a bound on all the others."""

    positions: np.ndarray
    keys: np.ndarray  # bound + 1j * fingerprint: equal for copies of a row, which are listed once
    ceiling: float


def shortlist(source: RowSource, screen: Screen, count: int, gains: np.ndarray | None = None) -> Shortlist:
    """The `count` rows with the highest bounds, each bound being multiplied by the row's gain."""
    function, merge = partial(_block_shortlist, screen, count), partial(_merge_shortlists, count)
    return merge([*source.reduce(function, [merge], gains, stage="scanning", width=screen.head.shape[1])])


def _block_shortlist(screen: Screen, count: int, block: Rows, start: int, gains: np.ndarray | None) -> tuple:
    images = block @ beside(block, screen.head)
    images += beside(block, screen.offset)
    lengths = np.sqrt(to_host(squared_norms(block)), dtype=np.float64)
    bounds = np.sqrt(to_host(squared_norms(images)) + (screen.tail[0] * lengths + screen.tail[1]) ** 2)
    bounds += screen.rounding[0] * lengths + screen.rounding[1]
    keys = (bounds if gains is None else bounds * gains) + 1j * to_host(images[:, 0])
    whole = Shortlist(np.arange(start, start + len(keys)), keys, 0.0)
    return (whole if len(keys) <= 8 * count else _merge_shortlists(count, [whole]),)


def _merge_shortlists(count: int, parts: list[Shortlist]) -> Shortlist:
    positions = np.concatenate([part.positions for part in parts])
    keys = np.concatenate([part.keys for part in parts])
    bounds = keys.real.copy()
    for wanted in (count + count // 8, len(keys)):  # sort everything only if copies crowd the top
        first = max(len(keys) - wanted, 0)
        top = np.flatnonzero(bounds >= np.partition(bounds, first)[first])
        chosen = np.sort(top[np.unique(keys[top], return_index=True)[1][-count:]])
        if len(chosen) == count:
            break
    bounds[chosen] = 0
    return Shortlist(positions[chosen], keys[chosen], max(bounds.max(), *(part.ceiling for part in parts)))
