"""The one pass through a video, which keeps a thumbnail and four measures of detail for each frame."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from handful.errors import InputError
from handful.progress import track
from handful.readers import cache
from handful.readers.items import ReadOptions
from handful.readers.media import CORES, in_threads
from handful.readers.video.decoding import FrameIndex, Video, View, open_video
from handful.readers.video.numbering import HELD, Counted, Listed, Numbered, Unlisted
from handful.readers.video.thumbnails import shrink_frames

MAX_FRAMES = 1_000_000

_ROUGH_PIXELS = 500_000  # frames this large are scanned without deblocking, which a thumbnail averages away
_THINNED_FRAMES, _THINNED_PIXELS = 600, 1e9  # past both, only some frames are looked at
_LEAST_PIXELS = 50_000  # a smaller frame costs as much as one this size
_THINNED_STEP = 0.045  # the fewest seconds between those
_SLACK = 0.5  # seconds by which a whole video may fall short of its stated length


@dataclass(frozen=True)
class Scan:
    """The frames of one video that were looked at: all those in the time range, unless they are very many."""

    index: FrameIndex
    frames: range  # the numbers of all frames in the time range
    frame_times: np.ndarray  # and their times
    end: float
    numbers: np.ndarray  # of those looked at; the arrays below have one entry for each
    times: np.ndarray
    thumbnails: np.ndarray
    detail: np.ndarray  # mean squared differences: frame, across or down, fine or coarse
    size: tuple[int, int]  # of the picture as it is shown
    damaged: bool
    stated: (
        float  # the seconds that the file claims, if its frames run out before those and the range do; or 0
    )

    def __len__(self) -> int:
        return len(self.times)

    def frames_in(self, seconds: float) -> int:
        """How many frames pass in this time, at the mean rate."""
        return min(int(seconds * len(self) / max(self.end - self.times[0], seconds)), 100)

    def nearest(self, numbers: Any) -> Any:
        """For each frame number, the position of the nearest frame that was looked at."""
        return np.searchsorted((self.numbers[1:] + self.numbers[:-1]) / 2, numbers)


def scan_key(path: Path, options: ReadOptions) -> tuple:
    choices = options.start, options.end, options.crop, bool(options.embeddings)
    return "video", os.path.abspath(path), cache.stamp(path), choices


def scan_video(path: Path, options: ReadOptions, room: int) -> Scan:
    """Scan at most `room` frames of the file, or fetch the result from the cache."""
    try:
        key = scan_key(path, options)
    except OSError as error:
        raise InputError(str(error.strerror)) from None
    arrays = cache.load(key)
    if arrays is None:
        arrays = _scan_file(path, options, room)
        cache.store(key, arrays)
    times, numbers, first = arrays["times"], arrays["numbers"], int(arrays["first"])
    _check_room(len(times), room)
    return Scan(
        index=FrameIndex(path, arrays["pts"], arrays["keyframes"]),
        frames=range(first, first + len(times)),
        frame_times=times,
        numbers=numbers,
        times=times[numbers - first],
        end=float(arrays["end"]),
        thumbnails=arrays["thumbnails"],
        detail=arrays["detail"],
        size=tuple(arrays["size"].tolist()),
        damaged=bool(arrays["damaged"]),
        stated=float(arrays["stated"]),
    )


class TooManyFrames(InputError):
    """Ends the whole run, where another fault of one video only skips that video."""


def _check_room(n_frames: int, room: int) -> None:
    if n_frames > room:
        raise TooManyFrames(f"over the limit of {MAX_FRAMES:,} frames in one run; give a start and an end")


def _scan_file(path: Path, options: ReadOptions, room: int) -> dict[str, Any]:
    start, stop = options.start or 0.0, np.inf if options.end is None else options.end
    listed = None
    with open_video(path, threads=1) as video:
        if (start, stop) == (0, np.inf):
            _check_room(video.stream.frames, room)
        seconds = min((video.container.duration or 0) / av.time_base, stop) - start
        expected = max(0, round(seconds * (video.stream.average_rate or video.rate)))
        stated = video.stated_seconds()
        pixels = video.codec.width * video.codec.height
        large = expected > _THINNED_FRAMES and expected * max(pixels, _LEAST_PIXELS) > _THINNED_PIXELS
        thin = large and not options.embeddings
        if start or large:
            with suppress(Unlisted):
                listed = Listed(video, start, stop, references_only=thin)

    def look(frames_of: Callable[[Video], Iterator[Numbered]], threads: int) -> _Piece | None:
        with open_video(path, threads=min(threads, 16)) as video:
            if pixels >= _ROUGH_PIXELS:
                video.codec.options = {"skip_loop_filter": "all"}
            return _look(video, _thinned(frames_of(video)) if thin else frames_of(video), options.crop)

    stage = f"reading {path.name}"
    if listed:
        _check_room(len(listed.times), room)
        pieces = [partial(listed.frames, piece=piece) for piece in listed.pieces()]
        threads = 1 if len(pieces) > CORES else 2 * CORES // len(pieces)
        with suppress(Unlisted):
            found = in_threads(partial(look, threads=threads), pieces)
            return _joined(listed, list(track(found, stage, len(pieces), "piece")), stated)
    counted, progress = Counted(start, stop), iter(track(count(), stage, expected or None, "frame"))
    return _joined(
        counted, [look(lambda video: _watched(counted.frames(video), room, progress), 2 * CORES)], stated
    )


def _watched(frames: Iterator[Numbered], room: int, progress: Iterator[int]) -> Iterator[Numbered]:
    """Count the frames against the limit and on the progress bar."""
    for numbered, done in zip(frames, progress, strict=False):
        _check_room(done + 1, room)
        yield numbered


def _thinned(frames: Iterator[Numbered]) -> Iterator[Numbered]:
    """Leave out a frame that comes hard on the last one kept, unless it then stays up or is the last."""
    latest, passed = -np.inf, None
    for numbered in frames:
        if passed and numbered.time - passed.time > HELD:
            yield passed
        passed = numbered
        if numbered.time - latest >= _THINNED_STEP:
            latest, passed = numbered.time, None
            yield numbered
    if passed:
        yield passed


class _Piece(NamedTuple):
    numbers: list[int]
    thumbnails: np.ndarray
    detail: np.ndarray
    view: View
    damaged: bool


def _look(
    video: Video, numbered: Iterator[Numbered], crop: tuple[int, int, int, int] | None
) -> _Piece | None:
    numbers: list[int] = []

    def pictures() -> Iterator[av.VideoFrame]:
        for number, _, frame in numbered:
            numbers.append(number)
            yield frame

    frames = pictures()
    if (first := next(frames, None)) is None:
        return None
    view = View.of(video, first, crop)
    return _Piece(numbers, *shrink_frames(first, frames, view), view, video.damaged)


def _joined(numbering: Counted, found: list[_Piece | None], stated: float) -> dict[str, Any]:
    pieces = [piece for piece in found if piece]
    if not pieces:
        if not len(numbering.pts):
            raise InputError("none of its frames can be decoded")
        lasts = f", as it ends at {numbering.end:g} s" if numbering.end <= numbering.start else ""
        raise InputError(f"it has no frame in the time range{lasts}")
    numbers, thumbnails, detail, (view, *_), damaged = zip(*pieces, strict=True)
    left, top, right, bottom = view.box
    is_cut = not numbering.stopped and numbering.end + _SLACK < min(stated, numbering.stop)
    return {
        "pts": np.array(numbering.pts),
        "keyframes": np.array(numbering.keyframes, np.intp),
        "first": numbering.first,
        "times": np.array(numbering.times),
        "end": round(min(numbering.end, numbering.stop), 6),
        "numbers": np.concatenate(numbers),
        "thumbnails": thumbnails[0] if len(pieces) == 1 else np.concatenate(thumbnails),
        "detail": np.concatenate(detail),
        "size": np.array([right - left, bottom - top])[:: -1 if view.transpose else 1],
        "damaged": any(damaged),
        "stated": stated if is_cut else 0.0,
    }
