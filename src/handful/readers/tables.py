"""Tables: CSV, TSV, Parquet, JSON Lines and xlsx files, and folders of them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from handful.errors import InputError
from handful.readers.arrays import load_embeddings
from handful.readers.items import ColumnUse, Items, ReadOptions
from handful.readers.suffixes import walk
from handful.readers.tabular.encoders import Encoder, Ignored, Words
from handful.readers.tabular.features import encode, feature_ranges, group_column, group_labels
from handful.readers.tabular.formats import Source
from handful.readers.tabular.infer import adapt_encoders, infer_encoders
from handful.readers.tabular.rows import TableItems
from handful.readers.tabular.store import Table
from handful.readers.text import text_items


def open_table(paths: Sequence[Path]) -> Table:
    """The rows of the files, and of the table files in the folders, one under the other."""
    sources = []
    for path in paths:
        if not path.is_dir():
            sources.append(Source.of(path))
        elif shards := [Source.of(file, path) for file in walk(path, "table") if _is_shard(file, path)]:
            sources += shards
        else:
            raise InputError(f"{path} holds no table files")
    return Table(sources)


def _is_shard(file: Path, folder: Path) -> bool:
    """Spark and Delta keep their own records under `_` names, and Excel its locks under `~$`."""
    return not any(part.startswith(("_", "~$")) for part in file.relative_to(folder).parts)


def read_tables(paths: Sequence[Path], options: ReadOptions) -> Items:
    """Read tables as rows or, if one column of text is named or is all that they hold, as texts."""
    table = open_table(paths)
    column = options.text_column or (options.encoding or {}).get("text_column")
    if column is not None:
        return text_items(table, table.require(column), options)
    if options.embeddings is not None:
        return _embedded_rows(table, options)
    encoders = column_encoders(table, options)
    used = [encoder for encoder in encoders if encoder.width]
    texts = [encoder.name for encoder in used if isinstance(encoder, Words)]
    if len(texts) == 1 and len(used) == 1 and not options.encoding:
        return text_items(table, texts[0], options)
    if options.model is not None:
        raise InputError("--model reads one column of text; name it with --text-column")
    return table_items(table, encoders, options)


def column_encoders(table: Table, options: ReadOptions) -> list[Encoder]:
    """An encoder for every column, in the table's order."""
    left_out = {table.require(name): "ignored, as asked" for name in options.ignore}
    if by := group_column(table, options.by):
        left_out[by] = "groups the rows"
    if options.encoding:
        if "columns" not in options.encoding:
            raise InputError("the earlier batches were not read from the columns of a table")
        encoders = adapt_encoders(
            table, [Encoder.from_json(column) for column in options.encoding["columns"]]
        )
        for encoder in encoders:
            if encoder.width and encoder.name in left_out:
                raise InputError(
                    f"the earlier batches used the column {encoder.name!r}, so it cannot be left out"
                )
    else:
        encoders = infer_encoders(table, [name for name in table.names if name not in left_out])
    found = {encoder.name: encoder for encoder in encoders}
    new = "ignored: not in the first batch"
    return [found.get(name) or Ignored(name, left_out.get(name, new)) for name in table.names]


def table_items(table: Table, encoders: Sequence[Encoder], options: ReadOptions) -> TableItems:
    """The table's rows, with the features that `encoders` give them."""
    if not any(encoder.width for encoder in encoders):
        reasons = ", ".join(f"{encoder.name!r} ({encoder.use})" for encoder in encoders[:5]) or "it has none"
        raise InputError(f"no column is left to compare rows by: {reasons}; for words, use --text-column")
    ranges = feature_ranges(encoders)
    groups = group_labels(table, options.by)
    return TableItems(
        features=encode(table, encoders),
        groups=groups,
        encoding=options.encoding or {"columns": [encoder.to_json() for encoder in encoders]},
        notes=list(table.notes),
        columns=[ColumnUse(encoder.name, encoder.use, ranges[encoder.name]) for encoder in encoders],
        table=table,
    )


def _embedded_rows(table: Table, options: ReadOptions) -> TableItems:
    assert options.embeddings is not None
    features = load_embeddings(options.embeddings, len(table))
    encoding = {"embeddings": features.shape[1]}
    if options.encoding and options.encoding != encoding:
        raise InputError("these embeddings are not of the kind that the earlier batches had")
    by = group_column(table, options.by)
    unused = "ignored: the embeddings are used instead"
    return TableItems(
        features=features,
        groups=group_labels(table, options.by),
        encoding=encoding,
        notes=list(table.notes),
        columns=[
            ColumnUse(name, "groups the rows" if name == by else unused, range(0)) for name in table.names
        ],
        table=table,
    )
