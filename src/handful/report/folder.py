"""The output folder. A result appears there whole or not at all, and never at the cost of a user's file."""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from handful import __version__
from handful.errors import InputError
from handful.ledger import MANIFEST, own_files, read_manifest

FORMAT = 1

_RESULT_NAME = re.compile(
    r"(picks|labels|outliers|report|selection|contact.sheet)(-\d+)?"
    r"(\.(csv|tsv|txt|jsonl?|parquet|xlsx|npy|html|jpg))?",
    re.IGNORECASE,
)
_REDRAWN = ("report", "contact_sheet", "labels_file", "outliers_file")


def file_digest(path: Path, n_bytes: int = sys.maxsize) -> str:
    """A short fingerprint of the file, or of its first `n_bytes`."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(min(n_bytes, 1 << 20)):
            digest.update(piece)
            n_bytes -= len(piece)
    return digest.hexdigest()[:16]


def check_folder(path: Path, continues: bool = False) -> None:
    """Refuse, before any work is done, a folder that a result cannot go into.

    A record of earlier batches may be replaced only by a result that `continues` it.
    """
    nearest = next(folder for folder in [path, *path.absolute().parents] if os.path.lexists(folder))
    if not nearest.is_dir():
        raise InputError(f"cannot write into {path}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"cannot write into {path}: permission denied")
    if os.path.lexists(path / MANIFEST) and read_manifest(path) is None:
        raise InputError(
            f"{path / MANIFEST} is not handful's and would be lost; choose another output folder"
        )
    if not continues and (read_manifest(path) or {}).get("earlier"):
        raise InputError(
            f"{path} records earlier batches, which this run would forget; "
            f"continue them with handful pick --after {path}, or choose another folder with -o"
        )


def is_result_path(path: Path, folder: Path) -> bool:
    """Whether a result in `folder` may need `path` for itself."""
    path, folder = path.resolve(), folder.resolve()
    if folder.is_relative_to(path):
        return True
    return path.is_relative_to(folder) and bool(_RESULT_NAME.fullmatch(path.relative_to(folder).parts[0]))


def exported_files(folder: Path) -> list[Path]:
    """The files that hold the picks of the result in `folder`, and of the batches kept with it."""
    manifest = read_manifest(folder) or {}
    redrawn = {folder / manifest[key] for key in _REDRAWN if key in manifest}
    return [file for file in own_files(folder) if file not in redrawn]


class ResultFolder:
    """Collects a result's files in a hidden subfolder, then swaps them for the previous result's.

    The previous result's files are those that its manifest lists and that nobody has edited since. All else
    is the user's, and a new file whose name is taken gets another, such as `picks-2.csv`. Files at or under
    a path in `keep`, such as the inputs of this run, stay too, and so does a whole subfolder that holds a
    file of the user's, such as a label beside its picture.
    """

    def __init__(self, path: Path, keep: Iterable[Path] = (), continues: bool = False) -> None:
        check_folder(path, continues)
        self.path = path = path.resolve()
        inside = {kept for kept in map(Path.resolve, keep) if path in kept.parents}
        ours = {
            file: digest
            for file, digest in own_files(path).items()
            if file.resolve() == file and file.is_file() and file_digest(file) == digest
        }
        for folder in {file.parent for file in ours} - {path}:
            if any(file not in ours and not file.name.startswith(".") for file in _files_under(folder)):
                inside.add(folder)
        self._kept = {file: digest for file, digest in ours.items() if inside & {file, *file.parents}}
        self._stale = ours.keys() - self._kept.keys()

    def __enter__(self) -> ResultFolder:
        self._is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        self._work = Path(tempfile.mkdtemp(prefix=".handful-", dir=self.path))
        self._staged = self.scratch()
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._work, ignore_errors=True)
        if self._is_new:
            _remove_if_empty([self.path])

    def scratch(self) -> Path:
        """A new empty folder to build files in, before `adopt`."""
        return Path(tempfile.mkdtemp(dir=self._work))

    def adopt(self, source: Path, name: str) -> str:
        """Make a file or folder from `scratch` part of the result, and return the name that it gets."""
        name = self._free_name(name)
        source.rename(self._staged / name)
        return name

    def write(self, name: str, content: bytes) -> str:
        """Add a file to the result, and return the name that it gets."""
        name = self._free_name(name)
        (self._staged / name).write_bytes(content)
        return name

    def publish(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Put the files in place, the manifest last, and return the manifest."""
        names = [file.relative_to(self._staged) for file in _files_under(self._staged)]
        files = {name.as_posix(): file_digest(self._staged / name) for name in names}
        files |= {file.relative_to(self.path).as_posix(): digest for file, digest in self._kept.items()}
        manifest = {**new_manifest(fields), "files": files}
        pending = self._work / MANIFEST
        with pending.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(json.dumps(manifest, ensure_ascii=False, indent=2, allow_nan=False) + "\n")
            file.flush()
            os.fsync(file.fileno())

        moves = [(file, self._work / f"old-{number}") for number, file in enumerate(self._stale)]
        moves += [(self._staged / name, self.path / name) for name in names]
        begun = []
        try:
            for source, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
                begun.append((source, target))
                source.replace(target)
            pending.replace(self.path / MANIFEST)
        finally:
            if pending.exists():  # stopped short of the manifest, so put the previous result back
                for source, target in reversed(begun):
                    if not source.exists() and target.exists():
                        target.replace(source)
            touched = {folder for move in moves for file in move for folder in file.parents}
            _remove_if_empty(folder for folder in touched if self.path in folder.parents)
        return manifest

    def _free_name(self, name: str) -> str:
        stem, suffix = os.path.splitext(name)
        others = (f"{stem}-{number}{suffix}" for number in itertools.count(2))
        return next(candidate for candidate in itertools.chain([name], others) if self._is_free(candidate))

    def _is_free(self, name: str) -> bool:
        target = self.path / name
        if target.is_symlink():
            return False
        if target.is_dir():
            visible = (file for file in _files_under(target) if not file.name.startswith("."))
            return not target.suffix and all(file in self._stale for file in visible)
        return target in self._stale or not target.exists()


def new_manifest(fields: dict[str, Any]) -> dict[str, Any]:
    """`fields` under the format's and the writer's versions."""
    return {"format": FORMAT, "handful": __version__, **fields}


def _files_under(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()
