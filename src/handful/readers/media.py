"""What the image and video readers share: listing files, naming exports, finding files again, threads."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from handful.blocks.threads import map_in_order
from handful.errors import InputError
from handful.readers.items import ReadOptions, Skipped
from handful.readers.suffixes import walk

T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_PIECE, _PIECES = 2**20, 32
_STEM_BYTES = 120


def in_threads(job: Callable[[T], R], inputs: Iterable[T]) -> Iterator[R]:
    """`map` on all cores, in order, with only a few results waiting in memory."""
    with ThreadPoolExecutor(CORES) as pool:
        yield from map_in_order(pool, job, inputs, 4 * CORES)


def list_files(paths: Sequence[Path], kind: str) -> list[Path]:
    """The files named, and those of this kind under the folders named, each once."""
    files: dict[str, Path] = {}
    for path in paths:
        for file in walk(path, kind) if path.is_dir() else [path]:
            files.setdefault(os.path.abspath(file), file)
    if not files:
        raise InputError(f"no {kind} in {', '.join(map(str, paths))}")
    return list(files.values())


def encoding_of(options: ReadOptions) -> dict[str, Any]:
    """What fixes the feature space. Nothing is learnt from the data, so the descriptor's name is enough."""
    encoding = {"descriptor": options.model or ("embeddings" if options.embeddings else "built-in")}
    if options.encoding and options.encoding != encoding:
        earlier = options.encoding.get("descriptor")
        raise InputError(f"the earlier batches were described by {earlier}, not by {encoding['descriptor']}")
    return encoding


def nothing_readable(skipped: Sequence[Skipped]) -> InputError:
    others = f"; the other {len(skipped) - 1:,} could not be used either" if len(skipped) > 1 else ""
    return InputError(f"{skipped[0].path}: {skipped[0].reason}{others}")


def folder_names(files: Sequence[Path]) -> list[str]:
    """Each file's folder, as a path below the folder that holds them all."""
    folders = [os.path.dirname(os.path.abspath(file)) for file in files]
    top = os.path.commonpath(folders)
    names = {folder: Path(os.path.relpath(folder, top)).as_posix() for folder in set(folders)}
    names[top] = os.path.basename(top)
    return [names[folder] for folder in folders]


def short_stem(path: Path) -> str:
    """The file's name without its suffix, cut to leave room for numbers within a file system's limit."""
    return path.stem.encode(errors="replace")[:_STEM_BYTES].decode(errors="ignore")


def export_name(number: int, total: int, path: Path) -> str:
    """A name without a suffix for the pick at `number`, which sorts in order and that no other pick has."""
    return f"{number + 1:0{max(3, len(str(total)))}}_{short_stem(path)}"


def identity(path: Path) -> dict[str, Any]:
    """The manifest fields that find a file again under another name. Large files are hashed in pieces."""
    size = path.stat().st_size
    digest = hashlib.sha256()
    with path.open("rb") as file:
        if size <= _PIECE * _PIECES:
            digest.update(file.read())
        else:
            for piece in range(_PIECES):
                file.seek((size - _PIECE) * piece // (_PIECES - 1))
                digest.update(file.read(_PIECE))
    return {"bytes": size, "digest": digest.hexdigest()[:32]}


class Finder:
    """Finds a file among `files`, by its content or by what a user would call it."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._files = files
        self._identities: dict[int, dict[str, Any]] = {}

    def identity(self, position: int) -> dict[str, Any]:
        if position not in self._identities:
            self._identities[position] = identity(self._files[position])
        return self._identities[position]

    def by_record(self, record: dict[str, Any]) -> int | None:
        """The file with the content of a manifest's pick; among copies, the one at the same path."""
        if "digest" not in record:
            return self.by_text(record["path"]) if "path" in record else None
        same_size = self._by_size.get(record.get("bytes", -1), [])
        at_path = set(self._named(os.path.abspath(record.get("path", "")))).intersection(same_size)
        return next(
            (i for i in [*at_path, *same_size] if self.identity(i)["digest"] == record["digest"]), None
        )

    def by_text(self, text: str) -> int | None:
        """The file with this path, or with the content at this path, or whose path ends like this."""
        if exact := self._named(os.path.abspath(text)):
            return exact[0]
        if os.path.isfile(text) and (copy := self.by_record(identity(Path(text)))) is not None:
            return copy
        matches = self._named(text)
        if len(matches) > 1:
            first, second = (self._files[i] for i in matches[:2])
            raise InputError(f"{text} could be {first} or {second}; add its folder in the list")
        return matches[0] if matches else None

    def _named(self, text: str) -> list[int]:
        parts = Path(text.replace("\\", "/")).parts
        candidates = self._by_name.get(parts[-1], []) if parts else []
        return [i for i in candidates if Path(os.path.abspath(self._files[i])).parts[-len(parts) :] == parts]

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        return _positions_of(file.name for file in self._files)

    @cached_property
    def _by_size(self) -> dict[int, list[int]]:
        return _positions_of(file.stat().st_size for file in self._files)


def _positions_of(keys: Iterable[T]) -> dict[T, list[int]]:
    positions = defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    return positions
