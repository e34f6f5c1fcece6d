"""The manifest and the page of `handful columns`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from handful.drawing.charts import error_curve
from handful.report.folder import ResultFolder, new_manifest
from handful.report.page import NAME, Listing, Page, column_uses, count


@dataclass(frozen=True, kw_only=True)
class ColumnsPage(Page):
    """The report of `handful columns`."""

    template = "columns.html"

    columns: Sequence[dict[str, Any]]
    measures: Sequence[str]
    errors: Sequence[float]


def write_columns(
    out: Path | None,
    *,
    inputs: Sequence[Path],
    method: str,
    n_rows: int,
    columns: Sequence[dict[str, Any]],
    dropped: Sequence[dict[str, Any]] = (),
    uses: Sequence[dict[str, str]] = (),
    errors: Sequence[float] = (),
    random_errors: Sequence[float] = (),
    notes: Sequence[str] = (),
    export: Callable[[Path], object] | None = None,
) -> dict[str, Any]:
    """Return the manifest of a ranking of columns. Given `out`, write it and the page there.

    Parameters
    ----------
    columns : the kept columns in order, each a `name` and any other JSON fields, which the page tabulates.
    dropped : the others, each a `name`, a `reason` in words and any other JSON fields.
    uses : for every column, its `name` and its `use` in words.
    errors, random_errors : the share of variance left after each kept column, and after as many random ones.
    export : writes further files of the result into the empty folder that it is given.
    """
    fields = {
        "kind": "columns",
        "inputs": [str(path) for path in inputs],
        "method": method,
        "n_items": int(n_rows),
        "columns": list(columns),
        "dropped": list(dropped),
        "column_uses": list(uses),
        "errors": [float(error) for error in errors],
        "notes": list(notes),
    }
    if out is None:
        return new_manifest(fields)
    random = np.asarray(random_errors) if len(random_errors) else None
    reasons = [(column["name"], column["reason"]) for column in dropped]
    page = ColumnsPage(
        title=f"{len(columns):,} of {count(len(columns) + len(dropped), 'column')}",
        source=", ".join(map(str, inputs)),
        tags=[count(n_rows, "row"), f"method: {method}"],
        notes=notes,
        columns=columns,
        errors=list(errors),
        measures=[key for key in columns[0] if key not in ("name", "rank", "index")] if columns else [],
        charts=[error_curve(np.asarray(errors), random, unit="columns")] if len(errors) else [],
        chart_note="The error is the share of the table's variance that the columns so far cannot rebuild.",
        listings=[Listing("dropped", "Dropped columns", ("Column", "Reason"), reasons), column_uses(uses)],
    )
    with ResultFolder(out, keep=inputs) as folder:
        if export is not None:
            export(scratch := folder.scratch())
            fields["exported"] = [folder.adopt(file, file.name) for file in sorted(scratch.iterdir())]
        return folder.publish({**fields, "report": folder.write(NAME, page.render())})
