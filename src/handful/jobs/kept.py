"""What a state keeps of the items that it may still pick, to show and export them without their files."""

from __future__ import annotations

import io
import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from handful.jobs.outcome import Entry
from handful.ledger import read_manifest
from handful.readers.arrays import npy_bytes, show_values
from handful.readers.items import Items

if TYPE_CHECKING:
    from handful.readers.tabular.store import Table

_AT_ONCE = 256  # pictures in memory


def whole_rows(table: Table, positions: Sequence[int]) -> list[dict[str, str]]:
    """Every cell of the rows at `positions`, as text."""
    from handful.readers.tabular.cells import as_text

    rows = table.take(positions)
    columns = [as_text(rows.get_column(name)).fill_null("").to_list() for name in table.names]
    return [dict(zip(table.names, row, strict=True)) for row in zip(*columns, strict=True)]


def keep_contents(items: Items, positions: Sequence[int], size: int) -> list[bytes]:
    """What the record and the features leave out: a JPEG within `size` pixels, or a whole row as JSON."""
    if items.kind == "array" or not positions:
        return [b""] * len(positions)
    if items.kind in ("table", "text"):
        return [json.dumps(cells).encode() for cells in whole_rows(vars(items)["table"], positions)]
    chunks = (positions[start : start + _AT_ONCE] for start in range(0, len(positions), _AT_ONCE))
    return [_jpeg(picture) for chunk in chunks for picture in items.preview(chunk, size)]


def preview_kept(
    kind: str, record: dict[str, Any], content: bytes, features: Any
) -> Image.Image | str | dict[str, str]:
    """An item of an earlier batch, as `Items.preview` showed it."""
    if kind == "array":
        return show_values(features)
    if kind in ("table", "text"):
        return record["cells" if kind == "table" else "text"]
    return Image.open(io.BytesIO(content))


def export_kept(
    items: Items, picks: list[Entry], contents: list[bytes], features: Any, out: Path, folder: Path
) -> Sequence[str | None]:
    """Write the picks of all batches under `folder`, and give each one's file if it has one.

    A picture from an earlier batch is copied from the previous result in `out`, or else from its own file.
    """
    if items.kind == "array":
        (folder / "picks.npy").write_bytes(npy_bytes(features))
        return ["picks.npy"] * len(picks)
    if items.kind in ("table", "text"):
        return [_write_cells(contents, [entry.record["weight"] for entry in picks], folder)] * len(picks)
    new = {entry.position: entry.record["weight"] for entry in picks if entry.position is not None}
    fresh = iter(items.export(list(new), list(new.values()), folder) if new else [])
    previous = (read_manifest(out) or {}).get("picks", [])
    copies = {_identity(pick): out / pick["file"] for pick in previous if "file" in pick}
    return [_copy(entry.record, copies, folder) if entry.position is None else next(fresh) for entry in picks]


def _write_cells(rows: list[bytes], weights: list[float], folder: Path) -> str:
    """The batches may differ in format, so their rows meet as JSON Lines on the way to the table writer."""
    from handful.readers.tables import open_table
    from handful.readers.tabular.export import write_rows

    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        lines = Path(scratch, "rows.jsonl")
        lines.write_bytes(b"".join(row + b"\n" for row in rows))
        table = open_table([lines])
        write_rows(table, table.take(range(len(rows))), weights, folder)
    return "picks.csv"


def _identity(record: dict[str, Any]) -> tuple[Any, ...]:
    return record.get("digest"), record.get("frame")


def _copy(record: dict[str, Any], copies: dict[tuple[Any, ...], Path], folder: Path) -> str | None:
    from handful.readers.media import identity

    source = copies.get(_identity(record))
    if source is None or not source.is_file():
        source = Path(record["path"])
        if "frame" in record or not source.is_file() or identity(source)["digest"] != record["digest"]:
            return None
    name = f"kept_{record['index']}{source.suffix}"
    shutil.copyfile(source, folder / name)
    return name


def _jpeg(picture: Any) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=80)
    return file.getvalue()
