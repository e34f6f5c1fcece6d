"""Image files as items."""

from __future__ import annotations

import os
import re
import shutil
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from handful.errors import InputError
from handful.progress import track
from handful.readers import cache, media, models
from handful.readers.arrays import load_embeddings
from handful.readers.items import Items, ReadOptions, Skipped
from handful.readers.pictures import SIDE, describe_pictures, open_picture

_BATCH = 32
_EXPORTED = re.compile(r"\d{3,}_(.+)")


@dataclass(kw_only=True, eq=False)
class ImageItems(Items):
    """The image files that could be read."""

    kind = "images"
    noun = "image"

    files: list[Path]

    @cached_property
    def _finder(self) -> media.Finder:
        return media.Finder(self.files)

    def describe(self, positions: Sequence[int]) -> list[dict[str, Any]]:
        return [{"path": str(self.files[i]), **self._finder.identity(i)} for i in positions]

    def locate(self, known: Sequence[dict[str, Any] | str]) -> list[int | None]:
        return [
            self._finder.by_record(item) if isinstance(item, dict) else self._find(item) for item in known
        ]

    def _find(self, line: str) -> int | None:
        position = self._finder.by_text(line)
        if position is None and (exported := _EXPORTED.fullmatch(Path(line).name)):
            return self._finder.by_text(exported[1])
        return position

    def preview(self, positions: Sequence[int], size: int) -> list[Image.Image | str | dict[str, str]]:
        def load(position: int) -> Image.Image:
            try:
                picture = open_picture(self.files[position], size)
            except InputError as error:
                raise InputError(f"{self.files[position]}: {error}") from None
            picture.thumbnail((size, size))
            return picture

        with _quiet_pillow():
            return list(track(media.in_threads(load, positions), "previews", len(positions), "image"))

    def export(self, positions: Sequence[int], weights: Sequence[float], folder: Path) -> list[str]:
        names = []
        for number, position in enumerate(track(positions, "copying picks", unit="image")):
            file = self.files[position]
            names.append(media.export_name(number, len(positions), file) + file.suffix)
            shutil.copyfile(file, folder / names[-1])
        return names


def read_images(paths: Sequence[Path], options: ReadOptions) -> Items:
    """Describe the image files named, and those under the folders named."""
    encoding = media.encoding_of(options)
    listed = media.list_files(paths, "images")
    with _quiet_pillow():
        results = _describe_files(listed, options)
    skipped = [
        Skipped(str(file), row) for file, row in zip(listed, results, strict=True) if isinstance(row, str)
    ]
    readable = [i for i, row in enumerate(results) if not isinstance(row, str)]
    if not readable:
        raise media.nothing_readable(skipped)
    files = [listed[i] for i in readable]
    if options.embeddings:
        features = _own_features(options.embeddings, readable, len(listed))
    else:
        features = np.stack([results[i] for i in readable])
    return ImageItems(
        features=features,
        metric="cosine" if options.model else "euclidean",
        groups=np.array(media.folder_names(files)) if options.by else None,
        encoding=encoding,
        skipped=skipped,
        files=files,
    )


def _own_features(path: Path, readable: list[int], n_listed: int) -> np.ndarray:
    """The user's rows, which may cover every listed file or only the readable ones."""
    if len(readable) < n_listed:
        with suppress(InputError):
            return load_embeddings(path, n_listed)[readable]
    return load_embeddings(path, len(readable))


def _describe_files(files: list[Path], options: ReadOptions) -> list[np.ndarray | str]:
    """Each file's descriptor, or why it has none. The cache has one entry for each folder."""
    method = ("images", options.model and models.model_version(options.model))
    results: list[np.ndarray | str] = [""] * len(files)
    entries: dict[str, dict[str, tuple[str, np.ndarray]]] = {}  # folder, name -> stamp, descriptor
    missing = []
    for i, file in enumerate(files):
        folder, name = os.path.split(os.path.abspath(file))
        if folder not in entries:
            entry = cache.load((*method, folder)) or defaultdict(list)
            stamped_rows = zip(entry["stamps"], entry["rows"], strict=True)
            entries[folder] = dict(zip(entry["names"], stamped_rows, strict=True))
        try:
            stamp = cache.stamp(file)
        except OSError as error:
            results[i] = str(error.strerror)
            continue
        if name in entries[folder] and entries[folder][name][0] == stamp:
            results[i] = entries[folder][name][1]
        else:
            missing.append((i, folder, name, stamp))
    if not missing:
        return results

    changed = set()
    fresh = _describe_fresh([files[i] for i, *_ in missing], options)
    try:
        for row, (i, folder, name, stamp) in zip(fresh, missing, strict=True):
            results[i] = row
            if not isinstance(row, str):
                entries[folder][name] = stamp, row
                changed.add(folder)
    finally:  # an interrupted run keeps what it has described
        for folder in changed:
            stamps, rows = zip(*entries[folder].values(), strict=True)
            cache.store((*method, folder), {"names": list(entries[folder]), "stamps": stamps, "rows": rows})
        cache.trim()
    return results


def _describe_fresh(files: list[Path], options: ReadOptions) -> Iterator[np.ndarray | str]:
    describe: Callable[[list[Image.Image]], np.ndarray]
    describe = models.image_embedder(options.model) if options.model else _describe_small

    def load(file: Path) -> Image.Image | str:
        try:
            if options.model:
                return open_picture(file, models.IMAGE_SIDE)
            return open_picture(file, 2 * SIDE).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
        except InputError as error:
            return str(error)

    loaded = iter(track(media.in_threads(load, files), "reading images", len(files), "image"))
    while batch := list(islice(loaded, _BATCH)):
        pictures = [picture for picture in batch if not isinstance(picture, str)]
        rows = iter(describe(pictures) if pictures else ())
        yield from (picture if isinstance(picture, str) else next(rows) for picture in batch)


def _describe_small(pictures: list[Image.Image]) -> np.ndarray:
    return describe_pictures(np.stack([np.asarray(picture) for picture in pictures]))


@contextmanager
def _quiet_pillow() -> Iterator[None]:
    """Pillow warns of large pictures and odd metadata that it then reads without trouble."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield
