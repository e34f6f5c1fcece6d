"""Which file is which kind, and which files a folder holds. Imports nothing heavy."""

import os
from collections.abc import Iterator
from pathlib import Path

from handful.ledger import MANIFEST, own_files, read_manifest

ARRAY = frozenset({".npy"})
IMAGE = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"}
    | {".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp"}
)
TABLE = frozenset({".csv", ".jsonl", ".ndjson", ".parquet", ".pq", ".tab", ".tsv", ".xlsx"})
TEXT = frozenset({".log", ".md", ".text", ".txt"})
VIDEO = frozenset(
    {".3gp", ".asf", ".avi", ".dv", ".flv", ".h264", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov"}
    | {".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m"}
)
KINDS = {"images": IMAGE, "video": VIDEO, "array": ARRAY, "table": TABLE, "text": TEXT}

_KIND_OF = {suffix: kind for kind, suffixes in KINDS.items() for suffix in suffixes}


def kind_of(path: Path) -> str | None:
    """The key of `KINDS` that the file's name belongs to, in any letter case. A table may end in `.gz`."""
    suffix = path.suffix.lower()
    if suffix == ".gz" and Path(path.stem).suffix.lower() in TABLE:
        return "table"
    return _KIND_OF.get(suffix)


def walk(folder: Path, kind: str | None = None) -> Iterator[Path]:
    """The files under `folder`, or those of one kind: a folder's own by name, then its subfolders'.

    Hidden files and handful's own output are left out. Linked folders are followed, each once.
    """
    ours: set[Path] = set()
    seen: set[str] = set()
    for root, folders, names in os.walk(folder, followlinks=True):
        here, real = Path(root), os.path.realpath(root)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if MANIFEST in names and read_manifest(here) is not None:
            ours.update(own_files(here), [here / MANIFEST])
        for name in sorted(names):
            path = here / name
            if not name.startswith(".") and path not in ours and kind in (None, kind_of(path)):
                yield path
