"""A manifest as the few aligned columns that the command prints."""

import unicodedata
from collections.abc import Sequence
from typing import Any

_TEXT_SHOWN = 100


def one_line(text: str) -> str:
    """`text` without line breaks or other control characters, which a terminal would act on."""
    return "".join(" " if unicodedata.category(letter) in ("Cc", "Zl", "Zp") else letter for letter in text)


def list_picks(manifest: dict[str, Any]) -> str:
    """A line for each pick. With a state, `+` marks those that this batch added and `-` those it removed."""
    from handful.report.names import item_name
    from handful.report.page import shorten

    def row(record: dict[str, Any], rank: object) -> list[object]:
        words = record.get("text") or ", ".join(record.get("cells", {}).values())
        name = "" if manifest["kind"] == "array" else shorten(words, _TEXT_SHOWN) or item_name(record)
        group = f"[{record['group']}] " if "group" in record else ""
        return [rank, record["index"], record.get("weight", ""), group + name]

    rows = [row(pick, "+" * pick.get("added", False) + str(pick["rank"])) for pick in manifest["picks"]]
    rows += [row(record, "-") for record in manifest.get("state", {}).get("removed", [])]
    return _aligned([["rank", "index", "weight", "item" if any(row[-1] for row in rows) else ""], *rows])


def list_columns(manifest: dict[str, Any]) -> str:
    """A line for each kept column."""
    ranked = enumerate(manifest["columns"], 1)
    return _aligned([["rank", "column"], *([rank, column["name"]] for rank, column in ranked)])


def _aligned(rows: Sequence[Sequence[object]]) -> str:
    """Numbers to the right in each column, then the last cell as it is."""
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)][:-1]
    return "\n".join("  ".join([*map(str.rjust, row, widths), row[-1]]).rstrip() for row in cells)
