"""One encoder for each kind of column. All share a scale: two unrelated cells are about sqrt(2) apart."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from handful.errors import InputError
from handful.readers.tabular.cells import as_text, distinct, is_blank, labels
from handful.readers.tabular.dates import read_dates
from handful.readers.tabular.numbers import read_numbers
from handful.readers.tfidf import Vocabulary

MAX_LEVELS = 64
_WILD = 10  # a value this many times further out than nine in ten of the others does not set the scale
_KNEE = 6.0  # beyond this many standard deviations, distance grows only by its logarithm
_LEAST_WIDTH = 6  # of a category: room for 64 different vectors of signs
_TEXT_WIDTH = 48


@dataclass
class Encoder(ABC):
    """Turns one column's cells into `width` features. Its fields are JSON, and fix what the features mean."""

    name: str
    use: str

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def fill(self, cells: pl.Series, out: np.ndarray) -> None:
        """Write the features into `out`, which is `len(cells)` x `width` and holds zeros."""

    def to_json(self) -> dict[str, Any]:
        return {"kind": type(self).__name__.lower(), **asdict(self)}

    @staticmethod
    def from_json(fields: dict[str, Any]) -> Encoder:
        kinds = {kind.__name__.lower(): kind for kind in (Ignored, Number, Date, Category, Vector, Words)}
        return kinds[fields["kind"]](**{key: value for key, value in fields.items() if key != "kind"})


@dataclass
class Ignored(Encoder):
    """A column that has no say."""

    @property
    def width(self) -> int:
        return 0

    def fill(self, cells: pl.Series, out: np.ndarray) -> None:
        pass


def centre_and_scale(values: np.ndarray) -> tuple[float, float]:
    """The mean and standard deviation of finite `values`, leaving out wild ones.

    The scale is at least half the usual distance of the values that differ from the median. Otherwise the
    few ones in a column of zeros would outweigh all other columns.
    """
    ordered = np.sort(values)
    median = ordered[len(ordered) // 2]
    distances = np.abs(ordered - median)
    moved = np.sort(distances[distances > 0])
    if not len(moved):
        return float(median), max(abs(float(median)), 1.0)
    usual = moved[(len(moved) - 1) // 2]
    tame = (ordered[distances / _WILD <= moved[int(0.9 * (len(moved) - 1))]] - median) / usual
    return float(median + usual * tame.mean()), float(usual * max(tame.std(), 0.5))


@dataclass
class Number(Encoder):
    """Standardised. A blank sits at the centre, and one step aside where the column has blanks at all."""

    centre: float
    scale: float
    blanks: bool
    spelling: str  # the decimal mark; for dates, whether the "day" or the "month" comes first
    unit: str = ""

    @property
    def width(self) -> int:
        return 1 + self.blanks

    def read(self, cells: pl.Series) -> np.ndarray:
        return read_numbers(cells, self.spelling, self.unit)

    def fill(self, cells: pl.Series, out: np.ndarray) -> None:
        values = self.read(cells)
        with np.errstate(over="ignore"):
            scores = (values - self.centre) / self.scale
        odd = np.flatnonzero(~(np.abs(scores) <= _KNEE))
        if len(odd):
            blank = ~np.isfinite(values[odd])
            excess = np.minimum(np.abs(scores[odd]), 1e30) - _KNEE
            scores[odd] = np.where(blank, 0, np.copysign(_KNEE + 3 * np.log1p(excess / 3), scores[odd]))
            if self.blanks:
                out[odd[blank], 1] = 1
        out[:, 0] = scores


@dataclass
class Date(Number):
    """A date, time or duration, standardised like a number."""

    def read(self, cells: pl.Series) -> np.ndarray:
        return read_dates(cells, self.spelling)


def _signs(names: list[str], width: int) -> np.ndarray:
    """For each name, a unit vector of signs that depends on the name alone."""
    size = -(-width // 8)
    digests = b"".join(hashlib.shake_128(name.encode()).digest(size) for name in names)
    bits = np.unpackbits(np.frombuffer(digests, np.uint8).reshape(-1, size), axis=1)[:, :width]
    return (2 * bits.astype(np.float32) - 1) / np.float32(np.sqrt(width))


@dataclass
class Category(Encoder):
    """One feature for each common value. A blank has none of them.

    A rare value, or one that first appears in a later batch, gets a vector of signs in the same features.
    That keeps it away from the common values and, for the most part, from other rare ones.
    """

    levels: list[str]

    @property
    def width(self) -> int:
        return max(len(self.levels), _LEAST_WIDTH)

    def fill(self, cells: pl.Series, out: np.ndarray) -> None:
        values, positions = distinct(cells)
        names = labels(values)
        known = {level: place for place, level in enumerate(self.levels)}
        places = np.array([known.get(name, -1) for name in names.to_list()])
        common = np.flatnonzero(places[positions] >= 0)
        out[common, places[positions[common]]] = 1
        unknown = (places < 0) & (names != "").to_numpy()
        if unknown.any():
            rare = np.flatnonzero(unknown[positions])
            codes = _signs(names.filter(unknown).to_list(), self.width)
            out[rare] = codes[(np.cumsum(unknown) - 1)[positions[rare]]]


def as_lists(cells: pl.Series) -> pl.Series:
    """Lists of numbers, from a list type or from text such as `[0.1, 0.2]`. Anything else is null."""
    if not isinstance(cells.dtype, pl.List | pl.Array):
        items = as_text(cells).str.strip_chars().str.strip_chars("[] ")
        commas = items.str.contains(",", literal=True).any()
        cells = (
            items.str.replace_all(" ", "", literal=True).str.split(",")
            if commas
            else items.str.extract_all(r"\S+")
        )
    return cells.cast(pl.List(pl.Float32), strict=False)


def read_vectors(lists: pl.Series, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Which lists hold `length` finite numbers, and those lists as rows."""
    whole = (lists.list.len() == length).fill_null(False)
    rows = np.flatnonzero(whole.to_numpy())
    vectors = lists.filter(whole).explode().head(len(rows) * length).to_numpy().reshape(len(rows), length)
    finite = np.isfinite(vectors).all(axis=1)
    return (rows, vectors) if finite.all() else (rows[finite], vectors[finite])


@dataclass
class Vector(Encoder):
    """An embedding, centred and scaled as a whole so that it keeps its shape."""

    centre: list[float]
    scale: float
    weight: float = 1.0  # how many ordinary columns it counts as

    @property
    def width(self) -> int:
        return len(self.centre) + 1

    def fill(self, cells: pl.Series, out: np.ndarray) -> None:
        lists = as_lists(cells)
        odd = (lists.list.len() != len(self.centre)) & (lists.list.len() > 1)
        if odd.any():
            found = lists.filter(odd).list.len()[0]
            raise InputError(
                f"column {self.name!r} holds vectors of {len(self.centre)} numbers and of {found}"
            )
        rows, vectors = read_vectors(lists, len(self.centre))
        out[:, -1] = np.sqrt(self.weight)
        out[rows, -1] = 0
        centred = (vectors - np.array(self.centre, np.float32)) * np.float32(
            np.sqrt(self.weight) / self.scale
        )
        out[rows if len(rows) < len(out) else slice(None), :-1] = centred


@dataclass
class Words(Encoder):
    """Free text beside other columns: its TF-IDF row, projected onto a few features."""

    vocabulary: dict[str, Any]

    @property
    def width(self) -> int:
        return _TEXT_WIDTH

    @cached_property
    def _projection(self) -> np.ndarray:
        # Rare words project to zero: between names or addresses they would only add noise.
        rare = np.zeros((self.vocabulary["n_rare"], _TEXT_WIDTH), np.float32)
        return np.vstack([_signs(self.vocabulary["words"], _TEXT_WIDTH), rare])

    def fill(self, cells: pl.Series, out: np.ndarray) -> None:
        values, positions = distinct(cells)
        rows = Vocabulary(**self.vocabulary).features(values) @ self._projection
        rows[is_blank(values)] = 0
        out[:] = rows[positions]
