"""The state file: a zip of a JSON header, thumbnails and `.npy` arrays. It holds no pickle."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from handful import __version__
from handful.errors import InputError

FORMAT = 1


@dataclass
class State:
    """All that is remembered of the batches so far."""

    kind: str = ""  # of the input files
    n_features: int = 0
    settings: dict[str, Any] = field(default_factory=dict)  # the options that every batch must share
    encoding: dict[str, Any] = field(default_factory=dict)
    batches: list[dict[str, Any]] = field(default_factory=list)
    seen: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # by a file's digest, when it was fed
    records: list[dict[str, Any]] = field(default_factory=list)  # of the items that can still be picked
    outliers: list[int] = field(default_factory=list)  # the indices of those among them
    contents: list[bytes] = field(default_factory=list)  # one for each record
    stream: dict[str, np.ndarray] = field(default_factory=dict)


def load_state(path: Path) -> State:
    """The state in `path`, or an empty one if there is no such file yet."""
    if not path.exists():
        return State()
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read("header.json"))
            if header.pop("format") > FORMAT:
                raise InputError(f"{path} was written by a newer handful ({header['handful']}); upgrade")
            del header["handful"]
            joined, edges = archive.read("contents.bin"), [0, *header.pop("content_ends")]
            state = State(**header, contents=[joined[start:end] for start, end in pairwise(edges)])
            for name in archive.namelist():
                if name.startswith("stream/"):
                    with archive.open(name) as file:
                        state.stream[Path(name).stem] = np.lib.format.read_array(file, allow_pickle=False)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, IsADirectoryError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a handful state file, or is damaged; it was left as it is"
        ) from error
    return state


@contextmanager
def saving_state(state: State, path: Path) -> Iterator[None]:
    """Write `state` beside `path`, and move it into place only if the body succeeds."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".handful-", dir=path.parent) as folder:
        pending = Path(folder, path.name)
        with pending.open("wb") as file:
            _write(state, file)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, pending)
        yield
        pending.replace(path)


def _write(state: State, file: BinaryIO) -> None:
    header = {"format": FORMAT, "handful": __version__}
    header |= {name: value for name, value in vars(state).items() if name not in ("contents", "stream")}
    header["content_ends"] = list(accumulate(map(len, state.contents)))
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("header.json", json.dumps(header), zipfile.ZIP_DEFLATED)
        archive.writestr("contents.bin", b"".join(state.contents))
        for key, array in state.stream.items():
            with archive.open(f"stream/{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
