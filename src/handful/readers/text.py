"""Texts: the lines of files, or one column of a table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from handful.blocks.threads import parallel_map
from handful.errors import InputError
from handful.progress import track
from handful.readers.arrays import load_embeddings
from handful.readers.items import ColumnUse, Items, ReadOptions
from handful.readers.media import list_files
from handful.readers.tabular.cells import as_text
from handful.readers.tabular.features import group_column, group_labels
from handful.readers.tabular.formats import Source
from handful.readers.tabular.rows import TableItems, find_rows
from handful.readers.tabular.store import Table
from handful.readers.tfidf import Vocabulary

if TYPE_CHECKING:
    from PIL.Image import Image

_STEP = 20_000


@dataclass(kw_only=True, eq=False)
class TextItems(TableItems):
    """Texts, each known by what it says. Those from a table come back with their whole rows."""

    kind = "text"
    noun = "text"

    column: str

    def describe(self, positions: Sequence[int]) -> list[dict[str, Any]]:
        rows = self.table.take(positions)
        fields = [{"text": text or ""} for text in as_text(rows.get_column(self.column)).to_list()]
        for position, row, known in zip(positions, range(len(rows)), fields, strict=True):
            source = self.table.source_of(position)
            if source.format == "lines":
                known.update(path=str(source.path), line=rows["line"][row])
            else:
                known.update(self._origin(position))
        return fields

    def preview(self, positions: Sequence[int], size: int) -> list[Image | str | dict[str, str]]:
        return [fields["text"] for fields in self.describe(positions)]

    def locate(self, known: Sequence[dict[str, Any] | str]) -> list[int | None]:
        """A line that the user wrote is the text itself."""
        texts = [item if isinstance(item, str) else item.get("text") for item in known]
        if None in texts:
            raise InputError("the earlier picks are not texts")
        return find_rows(self.table, [{self.column: str(text)} for text in texts], known)


def read_texts(paths: Sequence[Path], options: ReadOptions) -> Items:
    """Read each line that is not blank, of the files and of the text files in the folders."""
    return text_items(Table([Source(file, "lines") for file in list_files(paths, "text")]), "text", options)


def text_items(table: Table, column: str, options: ReadOptions) -> TextItems:
    """The texts in one column, with features from `options.embeddings`, `options.model` or their words."""
    blank = np.concatenate(
        [~table.text(column, span).str.contains(r"\S").to_numpy() for span in table.spans()]
    )
    if blank.all():
        raise InputError(f"column {column!r} holds no text")
    groups, uses = group_labels(table, options.by), {}
    if table.sources[0].format != "lines":
        uses = dict.fromkeys(table.names, "ignored: only the text is compared")
        if by := group_column(table, options.by):
            uses[by] = "groups the texts"
    features, encoding, use = _features(table, column, options)
    notes = [f"Texts that are blank and stand for nothing: {blank.sum():,}."] if blank.any() else []
    return TextItems(
        features=features,
        metric="cosine",
        sample_weight=(~blank).astype(np.float32) if blank.any() else None,
        unfit=np.flatnonzero(blank) if blank.any() else None,
        groups=groups,
        encoding={**encoding, "text_column": column} if uses else encoding,
        notes=[*table.notes, *notes],
        columns=[
            ColumnUse(name, use, range(features.shape[1]))
            if name == column
            else ColumnUse(name, other, range(0))
            for name, other in uses.items()
        ],
        table=table,
        column=column,
    )


def _features(table: Table, column: str, options: ReadOptions) -> tuple[Any, dict[str, Any], str]:
    """The features, the encoding that fixes their space, and that space in words."""
    earlier = options.encoding or {}
    model = options.model or earlier.get("model")
    if options.embeddings is not None:
        features = load_embeddings(options.embeddings, len(table))
        _require_same(earlier, "embeddings", features.shape[1])
        return features, {"embeddings": features.shape[1]}, "text, by the given embeddings"
    if model is not None:
        from handful.readers.text_models import CHUNK, embed_texts

        _require_same(earlier, "model", model)
        chunks = (table.text(column, span) for span in table.spans(CHUNK))
        return embed_texts(chunks, len(table), model), {"model": model}, f"text, by {model}"

    from scipy.sparse import vstack

    _require_same(earlier, "vocabulary", earlier.get("vocabulary", {}))
    if earlier:
        vocabulary = Vocabulary(**earlier["vocabulary"])
    else:
        vocabulary = Vocabulary.learn(as_text(table.sample.get_column(column)).fill_null(""))
    spans = table.spans(_STEP)
    parts = parallel_map(lambda span: vocabulary.features(table.text(column, span)), spans)
    rows = list(track(parts, "Counting words", len(spans), "block"))
    return vstack(rows, format="csr"), {"vocabulary": asdict(vocabulary)}, "text, by its words (TF-IDF)"


def _require_same(earlier: dict[str, Any], key: str, value: object) -> None:
    if earlier and earlier.get(key) != value:
        how = f"--model {earlier['model']}" if "model" in earlier else "TF-IDF"
        how = f"--embeddings of {earlier['embeddings']} numbers" if "embeddings" in earlier else how
        how = "the columns of a table" if "columns" in earlier else how
        raise InputError(f"the earlier batches were read with {how}, so this one must be too")
