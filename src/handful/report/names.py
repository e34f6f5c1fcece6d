"""An item's name in words, from its record in the manifest."""

from pathlib import PurePath
from typing import Any

from handful.drawing.timeline import clock


def item_name(record: dict[str, Any], *, short: bool = False) -> str:
    """Such as `cats/01.jpg` or `film.mp4, 0:04.20, frame 105`. A short name leaves out the outer folders."""
    path = record.get("path")
    if "frame" in record:
        moment = f"{clock(record['time'])}, frame {record['frame']}"
        return f"{PurePath(record['path']).name if short else path}, {moment}"
    place = [f"{key} {record[key]}" for key in ("line", "row") if key in record]
    if path is not None and not place:
        return "/".join(PurePath(path).parts[-2:]) if short else path
    return ", ".join(([] if short or path is None else [path]) + place) or f"index {record['index']}"
