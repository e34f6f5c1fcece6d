"""Earlier picks, which a new batch is to complement."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from handful.errors import InputError
from handful.jobs.inputs import is_table
from handful.ledger import MANIFEST
from handful.readers.items import Items
from handful.readers.suffixes import kind_of, walk
from handful.report.folder import FORMAT

Known = dict[str, Any] | str

_OF_ONE_RUN = ("rank", "weight", "spans", "n_spans", "file", "added")


@dataclass(frozen=True)
class Earlier:
    """An earlier result's picks, with all that it complemented in turn, or the lines of a list."""

    path: Path
    known: Sequence[Known]
    kind: str | None = None  # of the earlier result
    header: Sequence[str] = ()  # of a table of earlier picks, whose rows are `known`

    def locate(self, items: Items, out: Path | None) -> tuple[dict[int, str | None], list[Known]]:
        """The positions of those among `items`, each with its exported file in `out`; and those not found."""
        if self.kind not in (None, items.kind):
            raise InputError(f"{self.path} holds picks from {self.kind}, but the input is {items.kind}")
        if self.header:
            return Earlier(self.path, self._from_table(items)).locate(items, out)
        same_folder = self.is_in(out)
        found: dict[int, str | None] = {}
        missing: list[Known] = []
        for known, position in zip(self.known, items.locate(self.known), strict=True):
            if position is not None:
                file = known.get("file") if same_folder and isinstance(known, dict) else None
                found.setdefault(int(position), file)
            elif isinstance(known, dict):
                missing.append({key: value for key, value in known.items() if key not in _OF_ONE_RUN})
            else:
                missing.append(known)
        if self.known and not found:
            raise InputError(
                f"none of the {len(self.known):,} earlier picks in {self.path} is among the inputs; "
                "give the files that they came from as well"
            )
        return found, missing

    def _from_table(self, items: Items) -> Sequence[Known]:
        """A table's rows are matched by their cells; anything else by the first column that names some."""
        if items.kind == "table":
            return self.known
        rows = [row["cells"] for row in self.known if isinstance(row, dict)]
        for name in self.header if items.kind != "array" else ():
            cells = [row[name] for row in rows if row[name].strip()]
            in_header, *in_cells = items.locate([name, *cells])
            if any(position is not None for position in in_cells):
                return cells if in_header is None else [name, *cells]  # the table has no header
        return [row[self.header[0]] for row in rows]

    def is_in(self, folder: Path | None) -> bool:
        """Whether the earlier result was written to `folder`."""
        return folder is not None and folder.resolve() == self.path.resolve()


def read_earlier(path: Path, of_table: bool = False) -> Earlier:
    """Read an output folder, its manifest, a folder of images, a table, or a text file of one item a line."""
    if path.is_dir():
        if (path / MANIFEST).exists():
            return _from_manifest(path / MANIFEST)
        if images := [str(file) for file in walk(path, "images")]:
            return Earlier(path, images, "images")
        raise InputError(f"{path} holds no {MANIFEST} from handful pick, and no images")
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.suffix.lower() == ".json":
        return _from_manifest(path)
    if kind_of(path) == "table" or (of_table and is_table(path)):
        from handful.jobs.kept import whole_rows
        from handful.readers.tables import open_table

        table = open_table([path])
        rows = whole_rows(table, range(len(table)))
        return Earlier(path, [{"cells": cells} for cells in rows], header=table.names)
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: a list of earlier picks must be UTF-8 text, one item a line") from error
    return Earlier(path, [line.strip() for line in lines if line.strip()])


def _from_manifest(path: Path) -> Earlier:
    try:
        manifest = json.loads(path.read_bytes())
        is_newer = manifest["format"] > FORMAT
        known = [*manifest.get("earlier", []), *manifest["picks"], *manifest.get("earlier_missing", [])]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a manifest from handful pick") from error
    if is_newer:
        raise InputError(f"{path} was written by a newer handful; upgrade")
    return Earlier(path.parent if path.name == MANIFEST else path, known, manifest.get("kind"))
