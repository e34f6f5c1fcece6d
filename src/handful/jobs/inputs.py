"""Which kind of collection the inputs are, which options apply to it, and which reader reads it."""

from __future__ import annotations

import mimetypes
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from handful.errors import InputError
from handful.readers.items import Items, Loss, ReadOptions
from handful.readers.suffixes import KINDS, kind_of, walk

_READERS = {
    "array": ("arrays", "read_arrays"),
    "images": ("images", "read_images"),
    "table": ("tables", "read_tables"),
    "text": ("text", "read_texts"),
    "video": ("video", "read_videos"),
}
_OPTIONS = {
    "array": set(),
    "images": {"model", "embeddings", "by"},
    "table": {"model", "embeddings", "by", "text_column", "ignore"},
    "text": {"model", "embeddings", "by"},
    "video": {"model", "embeddings", "by", "start", "end", "crop"},
}
WORDS = {"array": "arrays", "images": "images", "table": "tables", "text": "text files", "video": "videos"}


@dataclass(frozen=True)
class Inputs:
    """Files and folders of one kind."""

    kind: str
    paths: list[Path]
    notes: tuple[str, ...] = ()

    def files(self) -> list[Path]:
        """The files, with each folder replaced by those of this kind in it."""
        return [file for path in self.paths for file in (walk(path, self.kind) if path.is_dir() else [path])]

    def check(self, options: ReadOptions) -> None:
        """Refuse an option that this kind would ignore."""
        given = set(options.record())
        for name in sorted(given - _OPTIONS[self.kind]):
            raise InputError(f"--{name.replace('_', '-')} does not apply to {WORDS[self.kind]}")
        if self.kind != "table" and options.by not in (None, "folder"):
            raise InputError(f"{WORDS[self.kind]} have no column {options.by!r}; they take only --by folder")
        for name in sorted(given & {"model", "ignore"}) if "embeddings" in given else ():
            raise InputError(f"--{name} does not apply with --embeddings, which gives the features")
        if {"ignore", "text_column"} <= given:
            raise InputError("--ignore does not apply with --text-column, which reads that column alone")

    def read(self, options: ReadOptions) -> Items:
        """The items, with their features."""
        module, function = _READERS[self.kind]
        reader = getattr(import_module(f"handful.readers.{module}"), function)
        items: Items = reader(self.paths, options)
        items.notes.extend(self.notes)
        return items


def classify(paths: Sequence[Path]) -> Inputs:
    """Tell what `paths` are by their names. A folder is of the kind that most of its files are."""
    if not paths:
        raise InputError("there is no input")
    first_of_kind: dict[str, Path] = {}
    notes = []
    found = []
    for path in {path.resolve(): path for path in paths}.values():
        if path.is_dir():
            kind, others = _folder_kind(path)
            notes += [
                Loss(f"{path} also holds {WORDS[other]} ({n:,}), which were left out.") for other, n in others
            ]
        else:
            kind = _file_kind(path)
        files = Inputs(kind, [path]).files() if kind == "text" else []
        if files and all(map(is_table, files)):
            kind = "table"
            found += files
        else:
            found.append(path)
        first_of_kind.setdefault(kind, path)
    if len(first_of_kind) > 1:
        mix = " and ".join(f"{WORDS[kind]} ({path})" for kind, path in first_of_kind.items())
        raise InputError(f"the inputs mix {mix}; give one kind at a time")
    return Inputs(kind, found, tuple(notes))


def is_table(file: Path) -> bool:
    """Whether its name says so, or it is a `.txt` file of tab-separated cells, as spreadsheets save them."""
    if file.suffix.lower() != ".txt":
        return kind_of(file) == "table"
    from handful.readers.tabular.delimited import is_tab_separated

    return is_tab_separated(file)


def _file_kind(path: Path) -> str:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if kind := kind_of(path):
        return kind
    if (mimetypes.guess_type(path.name)[0] or "").startswith("audio/"):
        raise InputError(f"{path}: an audio file, with no video in it")
    raise InputError(
        f"{path}: unknown kind of file; handful reads videos, images, "
        "tables (.csv, .tsv, .parquet, .jsonl, .xlsx), .txt and .npy"
    )


def _folder_kind(folder: Path) -> tuple[str, list[tuple[str, int]]]:
    """Its kind, and the counts of other kinds. Text files beside others are taken for notes or labels."""
    counts = Counter(map(kind_of, walk(folder)))
    found = [kind for kind in KINDS if counts[kind]]
    found.sort(key=lambda kind: (kind == "text", -counts[kind], kind != "video"))  # a video may have a poster
    if not found:
        raise InputError(f"{folder}: this folder holds no images, videos, tables, text files or .npy files")
    return found[0], [(kind, counts[kind]) for kind in found[1:] if kind != "text"]
