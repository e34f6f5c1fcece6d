"""Descriptors kept on disk between runs, so that another k needs no decoding.

An entry is a `.npz` file without pickles. Zip checksums expose damage, and a rename makes each write
atomic. The cache only saves time: an entry that cannot be read or written counts as absent.
"""

import hashlib
import os
import re
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

MAX_BYTES = 4 * 2**30

_LAYOUT = 2  # raise it whenever a descriptor changes
_OURS = re.compile(r"handful-\w+\.(npz|part)")


def cache_folder() -> Path:
    if chosen := os.environ.get("HANDFUL_CACHE_DIR"):
        return Path(chosen)
    from platformdirs import user_cache_path

    return user_cache_path("handful", appauthor=False)


def stamp(path: Path) -> str:
    """Text that changes when the file does, even if an edit keeps its size and modification time."""
    status = path.stat()
    return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"


def load(key: tuple) -> dict[str, Any] | None:
    """The arrays stored under `key`, if any."""
    path = _entry(key)
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as entry:
            arrays = dict(entry)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return None
    with suppress(OSError):
        os.utime(path)
    return arrays


def store(key: tuple, arrays: dict[str, Any]) -> None:
    """Keep `arrays` under `key`."""
    path = _entry(key)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        handle, partial = tempfile.mkstemp(prefix="handful-", suffix=".part", dir=path.parent)
        try:
            with open(handle, "wb") as file:
                np.savez(file, **arrays)
            os.replace(partial, path)
        finally:
            Path(partial).unlink(missing_ok=True)


def trim() -> None:
    """Delete the entries used longest ago, until the rest fit in `MAX_BYTES`."""
    with suppress(OSError):
        entries = [(path.stat(), path) for path in cache_folder().iterdir() if _OURS.fullmatch(path.name)]
        kept = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            kept += status.st_size
            if kept > MAX_BYTES:
                path.unlink()


def _entry(key: tuple) -> Path:
    digest = hashlib.sha256(ascii((_LAYOUT, key)).encode()).hexdigest()
    return cache_folder() / f"handful-{digest[:32]}.npz"
