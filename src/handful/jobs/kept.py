"""What a state keeps of the items that it may still pick, to show and export them without their files."""

from __future__ import annotations

import io
import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from handful.jobs.outcome import Entry
from handful.ledger import read_manifest
from handful.readers.arrays import ArrayItems, show_values
from handful.readers.items import Items

_THUMBNAIL = 240
_AT_ONCE = 256  # pictures in memory


def keep_contents(items: Items, positions: Sequence[int]) -> list[np.ndarray]:
    """For each item its values, its cells as JSON, or a JPEG thumbnail."""
    if isinstance(items, ArrayItems):
        return list(items.rows(positions))
    if items.kind in ("table", "text"):
        from handful.readers.tabular.export import cell_texts

        table = vars(items)["table"]
        return [_bytes(json.dumps(cells).encode()) for cells in cell_texts(table, table.take(positions))]
    chunks = (positions[start : start + _AT_ONCE] for start in range(0, len(positions), _AT_ONCE))
    return [_jpeg(picture) for chunk in chunks for picture in items.preview(chunk, _THUMBNAIL)]


def preview_kept(
    kind: str, record: dict[str, Any], content: np.ndarray
) -> Image.Image | str | dict[str, str]:
    """An item of an earlier batch, as `Items.preview` showed it."""
    if kind == "array":
        return show_values(content)
    if kind in ("table", "text"):
        return record["cells" if kind == "table" else "text"]
    return Image.open(io.BytesIO(content.tobytes()))


def export_kept(
    items: Items, picks: list[Entry], contents: dict[str, np.ndarray], out: Path, folder: Path
) -> Sequence[str | None]:
    """Write the picks of all batches under `folder`, and give each one's file if it has one.

    A picture from an earlier batch is copied from the previous result in `out`, or else from its own file.
    """
    own = [contents[str(entry.record["index"])] for entry in picks]
    if items.kind == "array":
        np.save(folder / "picks.npy", np.stack(own))
        return ["picks.npy"] * len(picks)
    if items.kind in ("table", "text"):
        return [_write_cells(own, [entry.record["weight"] for entry in picks], folder)] * len(picks)
    new = {entry.position: entry.record["weight"] for entry in picks if entry.position is not None}
    fresh = iter(items.export(list(new), list(new.values()), folder) if new else [])
    previous = (read_manifest(out) or {}).get("picks", [])
    copies = {_identity(pick): out / pick["file"] for pick in previous if "file" in pick}
    return [_copy(entry.record, copies, folder) if entry.position is None else next(fresh) for entry in picks]


def _write_cells(contents: list[np.ndarray], weights: list[float], folder: Path) -> str:
    from handful.readers.tables import open_table
    from handful.readers.tabular.export import write_rows

    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        rows = Path(scratch, "rows.jsonl")
        rows.write_bytes(b"".join(content.tobytes() + b"\n" for content in contents))
        table = open_table([rows])
        write_rows(table, table.take(range(len(contents))), weights, folder)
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


def _jpeg(picture: Any) -> np.ndarray:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=80)
    return _bytes(file.getvalue())


def _bytes(content: bytes) -> np.ndarray:
    return np.frombuffer(content, np.uint8)
