"""Rows in .npy files, read through memory maps."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from handful.blocks.inputs import check_matrix
from handful.blocks.ops import Rows
from handful.blocks.source import ArraySource, RowSource, StackedSource
from handful.errors import InputError

_READ_AHEAD = 8  # tasks


class NpySource(ArraySource):
    """One .npy file. Items of several dimensions, such as images, are flattened."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.map = np.lib.format.open_memmap(path, mode="r")
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: cannot be read as a .npy array of numbers: {error}") from error
        stored = np.asarray(self.map)
        try:
            super().__init__(
                check_matrix(stored.reshape(len(stored), -1) if stored.ndim and stored.size else stored)
            )
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def read(self, span: slice) -> Rows:
        """Ask the system for rows further on, so that the disk works while the cores do."""
        if hasattr(os, "posix_fadvise") and self.map.flags.c_contiguous:
            row_bytes, count = self.array.strides[0], span.stop - span.start
            with self.path.open("rb") as file:
                ahead = self.map.offset + (span.start + _READ_AHEAD * count) * row_bytes
                os.posix_fadvise(file.fileno(), ahead, count * row_bytes, os.POSIX_FADV_WILLNEED)
        return super().read(span)


class FileRows(StackedSource):
    """The rows of one or more .npy files. `take(positions)` reads some of them."""

    def __init__(self, paths: list[Path]) -> None:
        self.files = [NpySource(path) for path in paths]
        for file in self.files:
            if file.shape[1] != self.files[0].shape[1]:
                raise InputError(
                    f"{file.path} has {file.shape[1]} columns, but {paths[0]} has {self.files[0].shape[1]}"
                )
        super().__init__(self.files)

    def to_dask(self) -> Any:
        """A Dask array whose tasks read the files themselves, so workers need them at the same paths."""
        from handful.blocks.cluster import lazy_rows

        return lazy_rows(self.files)


def natural_order(path: Path) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path.name))]


def open_rows(*paths: str | os.PathLike[str]) -> RowSource:
    """Open .npy files, or folders of .npy shards, as one matrix, without loading it.

    A folder's shards are taken in natural order: part-2.npy comes before part-10.npy.
    """
    files: list[Path] = []
    for path in map(Path, paths):
        if path.is_dir():
            shards = (p for p in path.iterdir() if p.suffix.lower() == ".npy" and not p.name.startswith("."))
            files += sorted(shards, key=natural_order)
        else:
            files.append(path)
    if not files:
        raise InputError(f"no .npy files in {', '.join(map(str, paths))}")
    return FileRows(files)
