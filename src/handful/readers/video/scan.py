"""The one pass through a video, which keeps a thumbnail and four measures of detail for each frame."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from handful.errors import InputError
from handful.progress import track
from handful.readers import cache
from handful.readers.items import ReadOptions
from handful.readers.media import CORES
from handful.readers.video.decoding import NO_PTS, FrameIndex, Video, View, open_video

MAX_FRAMES = 1_000_000
WIDTH, HEIGHT = 64, 36  # of a thumbnail, whatever the picture's shape
LUMA = WIDTH * HEIGHT  # a thumbnail is a row of bytes in yuv420p's order: these first, then the chroma
THUMBNAIL = LUMA * 3 // 2

_BATCH = 16
_LINES = 16  # rows, and columns, along which detail is measured
_DETAIL_SIDE = 360  # larger pictures are measured as if they had this shorter side
_COARSE = 4  # pixels between the two ends of a coarse difference
_ROUGH_PIXELS = 500_000  # frames this large are scanned without deblocking, which a thumbnail averages away
_BYTE_LUMA = {"yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p"}
_CLOCK_RESET = 1.0  # seconds; timestamps that step back further than this have started again


@dataclass(frozen=True)
class Scan:
    """The frames of one video that lie in the time range."""

    index: FrameIndex
    first: int  # the number of the first of them in the file
    times: np.ndarray
    end: float
    thumbnails: np.ndarray
    detail: np.ndarray  # mean squared differences: frame, across or down, fine or coarse
    size: tuple[int, int]  # of the picture as it is shown
    damaged: bool

    def __len__(self) -> int:
        return len(self.times)

    def frames_in(self, seconds: float) -> int:
        """How many frames pass in this time, at the mean rate."""
        return min(int(seconds * len(self) / max(self.end - self.times[0], seconds)), 100)

    def thumbnail(self, position: int) -> Image.Image:
        planes = self.thumbnails[position].reshape(-1, WIDTH)
        return Image.fromarray(
            av.VideoFrame.from_ndarray(planes, format="yuv420p").to_ndarray(format="rgb24")
        )


def thumbnail_of(picture: Image.Image) -> np.ndarray:
    """The thumbnail that a frame showing this RGB picture would have."""
    frame = av.VideoFrame.from_ndarray(np.asarray(picture), format="rgb24")
    return frame.to_ndarray(width=WIDTH, height=HEIGHT, format="yuv420p", interpolation="AREA").ravel()


def scan_key(path: Path, options: ReadOptions) -> tuple:
    return "video", os.path.abspath(path), cache.stamp(path), options.start, options.end, options.crop


def scan_video(path: Path, options: ReadOptions, room: int) -> Scan:
    """Scan at most `room` frames of the file, or fetch the result from the cache."""
    try:
        key = scan_key(path, options)
    except OSError as error:
        raise InputError(str(error.strerror)) from None
    arrays = cache.load(key)
    if arrays is None:
        with open_video(path, threads=min(2 * CORES, 16)) as video:
            arrays = _scan(video, options, room, stage=f"reading {path.name}")
        cache.store(key, arrays)
    _check_room(len(arrays["times"]), room)
    return Scan(
        index=FrameIndex(path, arrays["pts"], arrays["keyframes"]),
        first=int(arrays["first"]),
        times=arrays["times"],
        end=float(arrays["end"]),
        thumbnails=arrays["thumbnails"],
        detail=arrays["detail"],
        size=tuple(arrays["size"].tolist()),
        damaged=bool(arrays["damaged"]),
    )


class TooManyFrames(InputError):
    """Ends the whole run, where another fault of one video only skips that video."""


def _check_room(n_frames: int, room: int) -> None:
    if n_frames > room:
        raise TooManyFrames(f"over the limit of {MAX_FRAMES:,} frames in one run; give a start and an end")


class _Timeline:
    """Numbers and times the frames, and passes on those in the time range."""

    def __init__(self, video: Video, start: float, end: float) -> None:
        self.video, self.start, self.stop = video, start, end
        self.pts: list[int] = []
        self.keyframes: list[int] = []
        self.times: list[float] = []
        self.first = 0
        self.end = 0.0

    def __iter__(self) -> Iterator[av.VideoFrame]:
        stream = self.video.stream
        tick = float(stream.time_base or 0)
        usual = 1 / float(stream.guessed_rate or 25)
        origin, time = stream.start_time, -usual
        # AVI stores no display times, and FFmpeg's guesses follow the order of storage.
        by_dts = self.video.container.format.name == "avi" and self.video.codec.has_b_frames
        if by_dts:
            origin = None
        for number, frame in enumerate(self.video.frames()):
            self.pts.append(NO_PTS if frame.pts is None or by_dts else frame.pts)
            if frame.key_frame:
                self.keyframes.append(number)
            stamp = frame.dts if by_dts else frame.pts
            if stamp is None:
                time += usual
            else:
                if origin is None or (stamp - origin) * tick < time - _CLOCK_RESET:
                    origin = stamp - round((time + usual) / tick)
                time = max(time, 0.0, round((stamp - origin) * tick, 6))
            if time >= self.stop:
                return
            self.end = time + (frame.duration * tick if frame.duration else usual)
            if time < self.start:
                self.first = number + 1
            else:
                self.times.append(time)
                yield frame


def _scan(video: Video, options: ReadOptions, room: int, stage: str) -> dict:
    if options.start is None and options.end is None:
        _check_room(video.stream.frames, room)
    if video.codec.width * video.codec.height >= _ROUGH_PIXELS:
        video.codec.options = {"skip_loop_filter": "all"}
    timeline = _Timeline(video, options.start or 0.0, np.inf if options.end is None else options.end)
    frames = iter(track(timeline, stage, _expected_frames(video, options), "frame"))
    first = next(frames, None)
    if first is None:
        if not timeline.pts:
            raise InputError("none of its frames can be decoded")
        lasts = f", as it ends at {timeline.end:g} s" if timeline.end <= timeline.start else ""
        raise InputError(f"it has no frame in the time range{lasts}")

    view = View.of(video, first, options.crop)
    shrunk = map(_shrinker(first, view), chain([first], frames))
    thumbnails, detail = bytearray(), []  # a bytearray grows in place
    while batch := list(islice(shrunk, _BATCH)):
        small, rows, columns = map(np.stack, zip(*batch, strict=True))
        thumbnails += _upright(small, view).tobytes()
        detail.append(np.stack([_detail(rows), _detail(columns)], axis=1))
        _check_room(len(timeline.times), room)
    left, top, right, bottom = view.box
    return {
        "pts": np.array(timeline.pts),
        "keyframes": np.array(timeline.keyframes, np.intp),
        "first": timeline.first,
        "times": np.array(timeline.times),
        "end": round(min(timeline.end, timeline.stop), 6),
        "thumbnails": np.frombuffer(thumbnails, np.uint8).reshape(-1, THUMBNAIL),
        "detail": np.concatenate(detail),
        "size": np.array([right - left, bottom - top])[:: -1 if view.transpose else 1],
        "damaged": video.damaged,
    }


def _expected_frames(video: Video, options: ReadOptions) -> int | None:
    if not video.container.duration:
        return None
    seconds = min(video.container.duration / av.time_base, options.end or np.inf) - (options.start or 0)
    return max(1, round(seconds * (video.stream.average_rate or 25)))


def _shrinker(first: av.VideoFrame, view: View) -> Callable[[av.VideoFrame], tuple[np.ndarray, ...]]:
    """A function from a frame to its thumbnail, not yet upright, and some rows and columns of its luma."""
    width, height = first.width, first.height
    layout = first.format.name if first.format.name in _BYTE_LUMA else "yuv420p"
    small = (HEIGHT, WIDTH) if view.transpose else (WIDTH, HEIGHT)
    converter, scaler = VideoReformatter(), VideoReformatter()
    graph = _crop_graph(width, height, layout, view) if view.crop else None

    def shrink(frame: av.VideoFrame) -> tuple[np.ndarray, ...]:
        if (frame.width, frame.height, frame.format.name) != (width, height, layout):
            frame = converter.reformat(frame, width, height, layout)
        if graph:
            graph.vpush(frame)
            frame = graph.vpull()
        thumbnail = scaler.reformat(frame, *small, "yuv420p", interpolation="AREA", threads=1)
        plane = frame.planes[0]
        luma = np.asarray(plane).reshape(plane.height, -1)[:, : plane.width]
        step = max(1, min(luma.shape) // _DETAIL_SIDE)
        down, across = (max(1, side // _LINES) for side in luma.shape)
        rows, columns = luma[down // 2 :: down, ::step], luma[::step, across // 2 :: across]
        return thumbnail.to_ndarray().ravel(), rows.T.copy(), columns.copy()

    return shrink


def _crop_graph(width: int, height: int, layout: str, view: View) -> av.filter.Graph:
    left, top, right, bottom = view.box
    left, right = (edge * width // view.size[0] for edge in (left, right))
    graph = av.filter.Graph()
    source = graph.add("buffer", f"video_size={width}x{height}:pix_fmt={layout}:time_base=1/1")
    crop = graph.add("crop", f"{max(2, right - left)}:{bottom - top}:{left}:{top}")
    graph.link_nodes(source, crop, graph.add("buffersink")).configure()
    return graph


def _upright(thumbnails: np.ndarray, view: View) -> np.ndarray:
    n = len(thumbnails)
    rows, columns = (WIDTH, HEIGHT) if view.transpose else (HEIGHT, WIDTH)
    luma = thumbnails[:, :LUMA].reshape(n, rows, columns)
    chroma = thumbnails[:, LUMA:].reshape(2 * n, rows // 2, columns // 2)
    return np.hstack([view.turn(luma).reshape(n, -1), view.turn(chroma).reshape(n, -1)])


def _detail(lines: np.ndarray) -> np.ndarray:
    """Each frame's mean squared fine and coarse difference along its lines, which run down axis 1."""
    values = lines.astype(np.float32)
    differences = [(values[:, lag:] - values[:, :-lag]).reshape(len(lines), -1) for lag in (1, _COARSE)]
    return np.stack([np.vecdot(d, d) / max(1, d.shape[1]) for d in differences], axis=1)
