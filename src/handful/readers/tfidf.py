"""Texts as weighted word counts: TF-IDF with damped counts, on rows of unit length."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from handful.readers.tabular.cells import distinct

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_WORDS = 30_000
RARE_COLUMNS = 4_096
_STEM = 6

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_TERM = rf"[\w--_--{UNSPACED}]+|{UNSPACED}|\p{{So}}"


def _terms(texts: pl.Series) -> pl.DataFrame:
    """Each `term` with the `row` that it occurs in. A text without any gets the empty term.

    Terms are emoji and the first letters of words, which joins inflected forms in most languages.
    Scripts without spaces give their characters and each adjacent pair.
    Numbers of three digits or more count as one word, since they are mostly references and amounts.
    """
    if texts.str.len_bytes().sum() > texts.str.len_chars().sum():  # ASCII has only one form
        texts = texts.str.normalize("NFKC")
    plain = texts.str.replace_all(r"(\p{Ll})(\p{Lu})", "${1} ${2}")
    plain = plain.str.to_lowercase().str.replace_all(r"[0-9]{3,}", "000")
    found = pl.first()
    lists = plain.str.extract_all(_TERM).to_frame()
    lists = lists.select(term=pl.when(found.list.len() > 0).then(found).otherwise(pl.lit([""])))
    terms = lists.with_row_index("row").explode("term").with_columns(pl.col("term").str.head(_STEM))
    if not plain.str.contains(UNSPACED).any():
        return terms
    term, row = pl.col("term"), pl.col("row")
    character = term.str.contains(UNSPACED)
    adjacent = character & character.shift(-1) & (row == row.shift(-1))
    return pl.concat([terms, terms.select(row, pl.when(adjacent).then(term + term.shift(-1))).drop_nulls()])


@dataclass(frozen=True)
class Vocabulary:
    """The words that recur in a sample of texts. Other words share `n_rare` columns, by a hash.

    So a later batch about something new has features too, and its texts lie close to one another.
    """

    words: list[str]
    counts: list[int]  # in how many of the `n_texts` each word occurs
    n_texts: int
    n_rare: int

    @classmethod
    def learn(cls, texts: pl.Series, most: int = MAX_WORDS, n_rare: int = RARE_COLUMNS) -> Vocabulary:
        found = _terms(texts).unique().group_by("term").len().filter(pl.col("len") > 1)
        found = found.sort("len", "term", descending=[True, False]).head(most)
        return cls(found["term"].to_list(), found["len"].to_list(), len(texts), n_rare)

    @cached_property
    def _places(self) -> pl.Enum:
        return pl.Enum(self.words)

    @cached_property
    def _weights(self) -> np.ndarray:
        """Inverse document frequency, times the root of the length: short words tend to be grammar."""
        counts = np.concatenate([self.counts, np.ones(self.n_rare)])
        lengths = [len(word) or 1 for word in self.words] + [_STEM - 2] * self.n_rare
        return ((1 + np.log((1 + self.n_texts) / (1 + counts))) * np.sqrt(lengths)).astype(np.float32)

    def features(self, texts: pl.Series) -> csr_array:
        """One float32 row for each text."""
        from scipy.sparse import coo_array

        terms = _terms(texts)
        known = terms["term"].cast(self._places, strict=False).to_physical().cast(pl.Int32)
        columns = known.fill_null(-1).to_numpy(writable=True)
        if known.null_count():
            rare, positions = distinct(terms["term"].filter(known.is_null()))
            shared = np.array([zlib.crc32(word.encode()) % self.n_rare for word in rare.to_list()])
            columns[columns < 0] = len(self.words) + shared[positions]
        entries = np.ones(len(terms), np.float32), (terms["row"].cast(pl.Int32).to_numpy(), columns)
        rows = coo_array(entries, shape=(len(texts), len(self._weights))).tocsr()
        rows.data = (1 + np.log(rows.data)) * self._weights[rows.indices]
        lengths = np.sqrt(np.add.reduceat(rows.data**2, rows.indptr[:-1]))
        rows.data /= np.repeat(lengths, np.diff(rows.indptr))
        return rows
