"""A table that was read once. Its blocks stay in memory while they are small, and go to disk after that."""

from __future__ import annotations

import difflib
import io
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import IO

import numpy as np
import polars as pl

from handful.errors import InputError
from handful.progress import track
from handful.readers.tabular.cells import as_text, name_key
from handful.readers.tabular.formats import ORIGINAL, Source
from handful.readers.tabular.layout import check_width

MEMORY_BYTES = 1 << 27
SAMPLE_ROWS = 50_000
_SAMPLE_BYTES = 1 << 26
_BLOCK_BYTES = 1 << 25
_PIECE_BYTES = 1 << 20


@contextmanager
def scratch_space() -> Iterator[None]:
    """Say which disk is meant when a temporary file cannot be written."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write temporary files in {tempfile.gettempdir()} ({error.strerror}); "
            "set TMPDIR to a folder with more room"
        ) from None


def _read_ahead(blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Parse the next block on another thread while the caller deals with this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = pool.submit(next, blocks, None)
            yield block


def _bytes(block: pl.DataFrame) -> int:
    return int(block.estimated_size()) + 16 * len(block) * block.dtypes.count(pl.String()) + 1


def stack(blocks: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Blocks as one frame. Files may differ in the order and the types of their columns."""
    if len(blocks) == 1:
        return blocks[0]
    try:
        if all(block.schema == blocks[0].schema for block in blocks):
            return pl.concat(blocks)
        return pl.concat(blocks, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"a column differs in type between the files: {error}".partition("\n")[0]) from None


class Table:
    """The rows of one or more files, with a uniform `sample` of them for learning what the columns hold."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = list(sources)
        self.notes: list[str] = []
        self._names: dict[str, str] = {}
        self._pieces: list[pl.DataFrame | tuple[int, int]] = []  # a frame, or its offset and size on disk
        self._starts = [0]
        self._ends: list[int] = []  # the number of rows up to the end of each file
        self._taken: dict[bytes, pl.DataFrame] = {}  # the picks are described, exported and shown in turn
        self._size = 0
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        sampler = _Sampler()
        for block in track(self._read(), "Reading", unit="block"):
            sampler.add(block)
            self._keep(block)
        if not len(self):
            what = sources[0].path if len(sources) == 1 else "the input"
            raise InputError(f"{what} has no {'text' if sources[0].format == 'lines' else 'data rows'}")
        self.sample = self._complete(sampler.rows()).rechunk()

    def __len__(self) -> int:
        return self._starts[-1]

    @property
    def names(self) -> list[str]:
        return list(self._names.values())

    def find(self, name: str) -> str | None:
        """The table's own spelling of a column's name."""
        return self._names.get(name_key(name))

    def require(self, name: str) -> str:
        found = self.find(name)
        if found is None:
            near = difflib.get_close_matches(name, self.names, 8, cutoff=0)
            raise InputError(f"there is no column {name!r}; the nearest are {', '.join(map(repr, near))}")
        return found

    def spans(self, most: int | None = None) -> list[slice]:
        """The rows in consecutive stretches that are of a handy size in memory, and of at `most` rows."""
        step = max(1_024, len(self) * _BLOCK_BYTES // self._size)
        step = min(step, most or step)
        return [slice(start, min(start + step, len(self))) for start in range(0, len(self), step)]

    def rows(self, span: slice) -> pl.DataFrame:
        first, last = np.searchsorted(self._starts, [span.start, span.stop - 1], side="right") - 1
        parts = [
            self._piece(piece)[max(span.start - start, 0) : span.stop - start]
            for piece, start in enumerate(self._starts[first : last + 1], first)
        ]
        return self._complete(stack(parts))

    def blocks(self) -> Iterator[pl.DataFrame]:
        return map(self.rows, self.spans())

    def text(self, name: str, span: slice) -> pl.Series:
        """A stretch of one column as text, with no nulls."""
        return as_text(self.rows(span).get_column(name)).fill_null("")

    def take(self, positions: Sequence[int] | np.ndarray) -> pl.DataFrame:
        """The rows at these positions, reading only the pieces that hold them."""
        wanted, order = np.unique(np.asarray(positions, dtype=np.int64), return_inverse=True)
        if not len(wanted):
            return self.sample.clear()
        key = wanted.tobytes()
        if key not in self._taken:
            pieces = np.searchsorted(self._starts, wanted, side="right") - 1
            parts = [
                _detached(self._piece(piece)[wanted[pieces == piece] - self._starts[piece]])
                for piece in np.unique(pieces)
            ]
            self._taken = {**dict(list(self._taken.items())[-3:]), key: self._complete(stack(parts))}
        return self._taken[key][order]

    def source_of(self, position: int) -> Source:
        return self.sources[int(np.searchsorted(self._ends, position, side="right"))]

    def rows_per_source(self) -> np.ndarray:
        return np.diff(self._ends, prepend=0)

    def _read(self) -> Iterator[pl.DataFrame]:
        for source in self.sources:
            for block in _read_ahead(source.blocks(self.notes)):
                if len(block):
                    yield self._renamed(block, source)
            self._ends.append(len(self))

    def _renamed(self, block: pl.DataFrame, source: Source) -> pl.DataFrame:
        """The block with its columns named as in the first file."""
        own = {name_key(name): name for name in block.columns if name != ORIGINAL}
        if self._names and source.format != "jsonl" and own.keys() != self._names.keys():
            odd = min(own.keys() ^ self._names.keys())
            raise InputError(
                f"{source.path} {'has' if odd in own else 'lacks'} the column {(own | self._names)[odd]!r}, "
                f"unlike {self.sources[0].path}; files that are read together need the same columns"
            )
        renamed = {
            name: first for key, name in own.items() if (first := self._names.setdefault(key, name)) != name
        }
        check_width(len(self._names), source.path)
        return block.rename(renamed) if renamed else block

    def _complete(self, block: pl.DataFrame) -> pl.DataFrame:
        present = set(block.columns)
        missing = [pl.lit(None, pl.String).alias(name) for name in self.names if name not in present]
        return block.with_columns(missing) if missing else block

    def _keep(self, block: pl.DataFrame) -> None:
        size = _bytes(block)
        self._size += size
        if self._size <= MEMORY_BYTES:
            self._pieces.append(block)
            self._starts.append(len(self) + len(block))
        else:
            # Small pieces let `take` read little more than the rows that it needs.
            for piece in block.iter_slices(max(256, len(block) * _PIECE_BYTES // size)):
                self._pieces.append(self._write(piece))
                self._starts.append(len(self) + len(piece))

    def _write(self, piece: pl.DataFrame) -> tuple[int, int]:
        buffer = io.BytesIO()
        piece.write_ipc(buffer)
        with scratch_space():
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            place = self._file.tell(), self._file.write(buffer.getbuffer())
            self._file.flush()
        return place

    def _piece(self, number: int) -> pl.DataFrame:
        piece = self._pieces[number]
        if isinstance(piece, pl.DataFrame):
            return piece
        assert self._file is not None
        with self._lock:
            self._file.seek(piece[0])
            data = self._file.read(piece[1])
        return pl.read_ipc(data)


def _detached(rows: pl.DataFrame) -> pl.DataFrame:
    """A copy of a few rows. Gathered strings would otherwise keep their whole block's buffers alive."""
    buffer = io.BytesIO()
    rows.write_ipc(buffer, compat_level=pl.CompatLevel.oldest())
    return pl.read_ipc(buffer.getvalue())


class _Sampler:
    """A uniform sample in file order: the rows with the lowest random tickets, wherever the blocks end."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.parts: list[pl.DataFrame] = []
        self.tickets = np.empty(0)
        self.size = 0
        self.cut = 1.0

    def add(self, block: pl.DataFrame) -> None:
        self.size = self.size or int(np.clip(len(block) * _SAMPLE_BYTES // _bytes(block), 2_000, SAMPLE_ROWS))
        tickets = self.random.random(len(block))
        drawn = tickets <= self.cut
        self.parts.append(block if drawn.all() else _detached(block.filter(drawn)))
        self.tickets = np.concatenate([self.tickets, tickets[drawn]])
        if len(self.tickets) > 2 * self.size:
            self.parts = [self.rows()]

    def rows(self) -> pl.DataFrame:
        rows = stack(self.parts)
        if len(rows) > self.size:
            self.cut = float(np.partition(self.tickets, self.size - 1)[self.size - 1])
            rows, self.tickets = rows.filter(self.tickets <= self.cut), self.tickets[self.tickets <= self.cut]
        return rows
