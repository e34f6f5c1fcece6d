"""The state file: a zip of `.npy` arrays and one JSON header. It holds no pickle."""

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
from pathlib import Path
from typing import Any

import numpy as np

from handful import __version__
from handful.errors import InputError

FORMAT = 1

Arrays = dict[str, np.ndarray]

_GROUPS = ("stream", "contents", "sample")


@dataclass
class State:
    """All that is remembered of the batches so far. The fields of `_GROUPS` are arrays; the rest is JSON."""

    kind: str = ""  # of the input files
    n_features: int = 0
    settings: dict[str, Any] = field(default_factory=dict)  # the options that every batch must share
    encoding: dict[str, Any] = field(default_factory=dict)
    batches: list[dict[str, Any]] = field(default_factory=list)
    seen: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # by a file's digest, when it was fed
    records: list[dict[str, Any]] = field(default_factory=list)  # of the items that can still be picked
    stream: Arrays = field(default_factory=dict)
    contents: Arrays = field(default_factory=dict)  # by index, those items' thumbnails, cells or values
    sample: Arrays = field(default_factory=dict)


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
            state = State(**header)
            for name in archive.namelist():
                group, _, key = name.removesuffix(".npy").partition("/")
                if group in _GROUPS:
                    with archive.open(name) as file:
                        getattr(state, group)[key] = np.lib.format.read_array(file, allow_pickle=False)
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
    header = {name: value for name, value in vars(state).items() if name not in _GROUPS}
    with tempfile.TemporaryDirectory(prefix=".handful-", dir=path.parent) as folder:
        pending = Path(folder, path.name)
        with pending.open("wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr(
                    "header.json", json.dumps({"format": FORMAT, "handful": __version__, **header})
                )
                for group in _GROUPS:
                    for key, array in getattr(state, group).items():
                        with archive.open(f"{group}/{key}.npy", "w", force_zip64=True) as member:
                            np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, pending)
        yield
        pending.replace(path)
