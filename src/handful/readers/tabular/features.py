"""A table's cells as one float32 matrix, built block by block, in a temporary file when it is large."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Sequence

import numpy as np

from handful.blocks.threads import parallel_map
from handful.errors import InputError
from handful.progress import track
from handful.readers.media import folder_names
from handful.readers.tabular import store
from handful.readers.tabular.cells import distinct, labels, name_key
from handful.readers.tabular.encoders import Encoder
from handful.readers.tabular.store import Table, scratch_space

MAX_FEATURES = 50_000
MAX_GROUPS = 10_000
_STEP_VALUES = 1 << 23


def feature_ranges(encoders: Sequence[Encoder]) -> dict[str, range]:
    """Each column's features. They are laid out by name, so the order of the columns changes nothing."""
    ranges, start = {}, 0
    for encoder in sorted(encoders, key=lambda encoder: name_key(encoder.name)):
        ranges[encoder.name] = range(start, start := start + encoder.width)
    if start > MAX_FEATURES:
        raise InputError(
            f"the columns and their categories make {start:,} features; the limit is {MAX_FEATURES:,}, "
            "so leave some out with --ignore"
        )
    return ranges


def encode(table: Table, encoders: Sequence[Encoder]) -> np.ndarray:
    """The features of every row."""
    ranges = feature_ranges(encoders)
    used = [encoder for encoder in encoders if encoder.width]
    width = sum(encoder.width for encoder in used)
    step = max(2_048, _STEP_VALUES // width)
    # Single features are written fastest down a column, and embeddings along a row.
    by_column = 2 * max(encoder.width for encoder in used) < width

    def encoded(stretch: slice) -> np.ndarray:
        rows = table.rows(stretch)
        out = np.zeros((len(rows), width), np.float32, order="F" if by_column else "C")
        for encoder in used:
            span = ranges[encoder.name]
            encoder.fill(rows.get_column(encoder.name), out[:, span.start : span.stop])
        return np.ascontiguousarray(out)

    spans = table.spans(step)
    return gather_rows(track(parallel_map(encoded, spans), "Encoding", len(spans), "block"), len(table))


def gather_rows(parts: Iterable[np.ndarray], n_rows: int) -> np.ndarray:
    """Consecutive float32 `parts` as one matrix: an array, or a map of a file that vanishes with it."""
    parts = iter(parts)
    first = next(parts)
    if 4 * n_rows * first.shape[1] <= store.MEMORY_BYTES:
        return first if len(first) == n_rows else np.concatenate([first, *parts])
    with scratch_space(), tempfile.TemporaryFile() as file:
        file.write(first.data)
        for part in parts:
            file.write(part.data)
        file.flush()
        return np.memmap(file, np.float32, "r", shape=(n_rows, first.shape[1]))


def group_column(table: Table, by: str | None) -> str | None:
    """The column that `--by` names. "folder" means each file's folder, unless a column has that name."""
    if by is None or by == "folder":
        return by and table.find(by)
    return table.require(by)


def group_labels(table: Table, by: str | None) -> np.ndarray | None:
    """Each row's folder, or its value in the column `by`, in the first spelling that the table has of it."""
    if by is None:
        return None
    if (name := group_column(table, by)) is None:
        folders = folder_names([source.path for source in table.sources])
        return np.repeat(np.array(folders, dtype=object), table.rows_per_source())
    numbers: dict[str, int] = {}
    spelled: list[str] = []
    codes = []
    for span in table.spans():
        values, positions = distinct(table.text(name, span))
        keys = labels(values).to_list()
        for key, value in zip(keys, values.to_list(), strict=True):
            if numbers.setdefault(key, len(numbers)) == len(spelled):
                spelled.append(value.strip())
            if len(spelled) > MAX_GROUPS:
                raise InputError(f"column {name!r} has more than {MAX_GROUPS:,} values, the limit for --by")
        codes.append(np.array([numbers[key] for key in keys], np.int32)[positions])
    return np.array(spelled, dtype=object)[np.concatenate(codes)]
