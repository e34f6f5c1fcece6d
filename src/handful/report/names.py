"""An item's name in words, from its record in the manifest."""

from pathlib import PurePath
from typing import Any

from handful.drawing.timeline import clock


def item_name(record: dict[str, Any], *, short: bool = False) -> str:
    """Such as `cats/01.jpg` or `0:04.20, frame 105, film.mp4`. A short name leaves out the outer folders."""
    path = record.get("path")
    if "frame" in record:
        moment = f"{clock(record['time'])}, frame {record['frame']}"
        return f"{moment}, {PurePath(record['path']).name if short else path}"
    if "line" in record:
        return f"{PurePath(record['path']).name if short else path}, line {record['line']}"
    if path is None or "cells" in record or "text" in record:
        return f"index {record['index']}"
    return "/".join(PurePath(path).parts[-2:]) if short else path
