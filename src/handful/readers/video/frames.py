"""Video frames as items: name them, find them again, show them and write them."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from handful.errors import InputError
from handful.progress import track
from handful.readers import media
from handful.readers.items import Items
from handful.readers.pictures import open_picture
from handful.readers.suffixes import kind_of
from handful.readers.video.decoding import View
from handful.readers.video.looks import sketches
from handful.readers.video.scan import Scan
from handful.readers.video.scenes import Scene, cover_scenes
from handful.readers.video.thumbnails import WIDTH, picture_of, thumbnail_of

if TYPE_CHECKING:
    from handful.estimators.selection import Selection

_KEPT, _KEPT_SIDE = 200, 640  # how many exported frames stay in memory for the report, and how large
_SMALL = 2 * WIDTH  # previews within this size come from thumbnails
_SAME_FRAME = 0.2  # sketch distance
_EXPORTED = re.compile(r"\d{3,}_(.+)_(\d{6,})\.\w+")
_PATH_AND_FRAME = re.compile(r"(.+?)[\s,:;#]+(\d+)")

Run = tuple[Scan, int, list[int], list[int]]  # the frame to start from, those to reach, and their positions


@dataclass(kw_only=True, eq=False)
class FrameItems(Items):
    """The frames of one or more videos. No picture is held, so those that are asked for are decoded again."""

    kind = "video"
    noun = "frame"

    scans: list[Scan]  # one for each of `clips`
    scenes: list[Scene]  # each is owed a pick
    suggested: int
    crop: tuple[int, int, int, int] | None
    _kept: dict[int, Image.Image] = field(default_factory=dict, init=False)

    def suggest_k(self) -> int:
        return self.suggested

    def polish(self, selection: Selection, fixed: np.ndarray) -> Selection:
        """The objective may spend two picks on a lively scene before a quiet one has any; undo that."""
        if selection.mode != "typical":
            return selection
        picks = cover_scenes(selection, fixed, self.scenes)
        if np.array_equal(picks, selection.indices):
            return selection
        from handful.estimators.select import describe_picks

        covered = describe_picks(
            self.features,
            picks,
            metric=self.metric,
            sample_weight=self.sample_weight,
            outliers=selection.outliers,
        )
        return replace(covered, notes=selection.notes, outlier_scores=selection.outlier_scores)

    def describe(self, positions: Sequence[int]) -> list[dict[str, Any]]:
        return [
            {
                "path": self.clips[video].path,
                "frame": self.scans[video].frames[within],
                "time": float(self.scans[video].frame_times[within]),
                **self._finder.identity(video),
            }
            for video, within in map(self._place, positions)
        ]

    def locate(self, known: Sequence[dict[str, Any] | str]) -> list[int | None]:
        return [
            self._position(self._finder.by_record(item), item["frame"])
            if isinstance(item, dict)
            else self._find(item)
            for item in known
        ]

    def preview(self, positions: Sequence[int], size: int) -> list[Image.Image | str | dict[str, str]]:
        pictures = {
            i: _within(self._kept[i], size) for i in positions if i in self._kept and size <= _KEPT_SIDE
        }
        rest = [i for i in positions if i not in pictures]
        if size > _SMALL:
            self._decode(rest, lambda i, picture: pictures.update({i: _within(picture, size)}), "previews")
        else:
            for i, (video, within) in zip(rest, map(self._place, rest), strict=True):
                scan = self.scans[video]
                scale = min(1, size / max(scan.size))
                width, height = (max(1, round(side * scale)) for side in scan.size)
                pictures[i] = picture_of(scan.thumbnails[scan.nearest(scan.frames[within])]).resize(
                    (width, height), Image.Resampling.LANCZOS
                )
        return [pictures[i] for i in positions]

    def export(self, positions: Sequence[int], weights: Sequence[float], folder: Path) -> list[str]:
        names = {}
        for number, position in enumerate(positions):
            video, within = self._place(position)
            scan = self.scans[video]
            name = media.export_name(number, len(positions), scan.index.path)
            names[position] = f"{name}_{scan.frames[within]:06}.jpg"
        to_keep = set(positions[:_KEPT])

        def save(position: int, picture: Image.Image) -> None:
            picture.save(folder / names[position], quality=95, subsampling=0)
            if position in to_keep:
                self._kept[position] = _within(picture, _KEPT_SIDE)

        self._decode(positions, save, "saving frames")
        return [names[position] for position in positions]

    @cached_property
    def _finder(self) -> media.Finder:
        return media.Finder([scan.index.path for scan in self.scans])

    def _place(self, position: int) -> tuple[int, int]:
        """An item's video, and its position in that video's scan."""
        video = bisect_right(self.clips, position, key=lambda clip: clip.items.start) - 1
        return video, int(position) - self.clips[video].items.start

    def _position(self, video: int | None, frame: int) -> int | None:
        if video is None or frame not in self.scans[video].frames:
            return None
        return self.clips[video].items[frame - self.scans[video].frames.start]

    def _find(self, line: str) -> int | None:
        """The frame that a line names: as a video and a frame number, or as a picture of it."""
        path = Path(line)
        if kind_of(path) == "video":
            raise InputError(f"the list names {line} without a frame; write it as in {line},120")
        if numbered := _PATH_AND_FRAME.fullmatch(line):
            return self._position(self._finder.by_text(numbered[1]), int(numbered[2]))
        videos = []
        if exported := _EXPORTED.fullmatch(path.name):
            videos = [
                i for i, scan in enumerate(self.scans) if media.short_stem(scan.index.path) == exported[1]
            ]
            if len(videos) == 1:
                return self._position(videos[0], int(exported[2]))
        if kind_of(path) == "images" and path.is_file():
            return self._find_picture(path)
        if videos:
            raise InputError(
                f"{line} could be from {len(videos)} videos of that name; give the picture's path"
            )
        return None

    def _find_picture(self, path: Path) -> int | None:
        try:
            picture = open_picture(path, 4 * WIDTH)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        gaps = np.linalg.norm(self._sketch - sketches(thumbnail_of(picture)[None])[0], axis=1)
        return int(gaps.argmin()) if gaps.min() < _SAME_FRAME else None

    @cached_property
    def _sketch(self) -> np.ndarray:
        return np.concatenate(
            [sketches(scan.thumbnails)[0][scan.nearest(scan.frames)] for scan in self.scans]
        )

    def _runs(self, positions: Sequence[int]) -> list[Run]:
        wanted = defaultdict(list)
        for video, within in map(self._place, positions):
            wanted[video].append(self.scans[video].frames[within])
        runs = []
        for video, numbers in wanted.items():
            scan = self.scans[video]
            shift = self.clips[video].items.start - scan.frames.start
            runs += [
                (scan, start, frames, [n + shift for n in frames])
                for start, frames in scan.index.runs(numbers)
            ]
        return runs

    def _decode(self, positions: Sequence[int], use: Callable[[int, Image.Image], None], stage: str) -> None:
        """Hand each frame's picture to `use`, with the runs spread over the cores, longest first."""
        runs = sorted(self._runs(positions), key=lambda run: run[1] - run[2][-1])
        threads = 1 if len(runs) > media.CORES else media.CORES + 1

        def decode(run: Run) -> None:
            scan, start, frames, items = run
            for (video, frame), position in zip(
                scan.index.decode(start, frames, threads), items, strict=True
            ):
                use(position, View.of(video, frame, self.crop).picture(frame))

        for _ in track(media.in_threads(decode, runs), stage, len(runs), "seek"):
            pass


def _within(picture: Image.Image, size: int) -> Image.Image:
    small = picture.reduce(max(1, max(picture.size) // size))
    small.thumbnail((size, size))
    return small
