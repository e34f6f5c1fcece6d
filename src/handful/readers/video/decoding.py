"""Decode a video file: every frame in order, or chosen frames by seeking."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.stream import Disposition
from PIL import Image

from handful.errors import InputError

MAX_PIXELS = 8192 * 8192
NO_PTS = np.iinfo(np.int64).min


class Video:
    """An open file's main video stream."""

    def __init__(self, container: av.container.InputContainer, threads: int) -> None:
        streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
        if not streams:
            raise InputError("it has audio but no video" if container.streams.audio else "it has no video")
        best = container.streams.best("video")
        self.container = container
        self.stream = next((stream for stream in streams if stream is best), streams[0])
        self.codec = self.stream.codec_context
        if self.codec is None:
            raise InputError("there is no decoder for its codec")
        if self.codec.width * self.codec.height > MAX_PIXELS:
            raise InputError(f"its frames are over the limit of {MAX_PIXELS:,} pixels")
        self.codec.thread_type = av.codec.context.ThreadType.AUTO
        self.codec.thread_count = threads
        self.rate = float(self.stream.guessed_rate or 25)
        self.damaged = False

    def stated_seconds(self) -> float:
        """How long the file's header says that the picture lasts, or 0. Sound may go on for longer."""
        stream, form, tick = self.stream, self.container.format.name, float(self.stream.time_base or 0)
        whole = (self.container.duration or 0) / av.time_base
        if form == "avi":
            return stream.frames * tick
        if form.startswith("mov"):
            return (stream.duration or 0) * tick
        if not form.startswith(("matroska", "flv")):  # other formats' durations are estimates
            return 0
        if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
            whole = min(whole, 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]))
        elif len(self.container.streams) > 1:
            return 0
        return whole - (stream.start_time or 0) * tick

    def frames(self, only: set[int] | None = None) -> Iterator[av.VideoFrame]:
        """Frames in display order, from the current position, passing over damaged packets.

        Given the timestamps in `only`, other H.264 frames are left out where nothing is predicted from them.
        """
        for packet in self.packets():
            if only is not None and self.codec.name == "h264":  # other codecs mean less by "non-reference"
                self.codec.skip_frame = "DEFAULT" if packet is None or packet.pts in only else "NONREF"
            yield from self.decode(packet)

    def decode(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            return self.codec.decode(packet)
        except av.FFmpegError:
            self.damaged = True
            return []

    def packets(self) -> Iterator[av.Packet | None]:
        try:
            yield from (packet for packet in self.container.demux(self.stream) if packet.size)
        except av.FFmpegError:
            self.damaged = True
        yield None  # drains the decoder


@contextmanager
def open_video(path: Path, threads: int) -> Iterator[Video]:
    """Raises `InputError` with the reason if the file is not a video."""
    try:
        # An absolute path keeps FFmpeg from reading a name such as "12:30.mp4" as a protocol.
        container = av.open(os.path.abspath(path))
    except OSError as error:
        raise InputError(str(error.strerror)) from None
    except av.FFmpegError:
        raise InputError(
            "not a video, or cut short" if path.stat().st_size else "the file is empty"
        ) from None
    with container:
        yield Video(container, threads)


@dataclass(frozen=True)
class View:
    """How stored frames become what people see: stretched to square pixels, turned, then cropped."""

    size: tuple[int, int]  # the stored picture's, once its pixels are square
    transpose: bool
    flip_x: bool  # the flips follow the transposition
    flip_y: bool
    crop: tuple[int, int, int, int] | None

    @classmethod
    def of(cls, video: Video, frame: av.VideoFrame, crop: tuple[int, int, int, int] | None) -> View:
        # FFmpeg's display matrix takes the point (x, y) to (a x + c y, b x + d y).
        matrix = frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = (
            (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        )
        transpose = abs(b) > abs(a)
        size = max(1, round(frame.width * (video.stream.sample_aspect_ratio or 1))), frame.height
        if size[0] * size[1] > MAX_PIXELS:
            raise InputError(f"its frames are over the limit of {MAX_PIXELS:,} pixels")
        return cls(size, transpose, (c if transpose else a) < 0, (b if transpose else d) < 0, crop)

    @property
    def box(self) -> tuple[int, int, int, int]:
        """The left, top, right and bottom edges of the part that is shown, before it is turned."""
        if not self.crop:
            return 0, 0, *self.size
        width, height = self.size[::-1] if self.transpose else self.size
        left, top = self.crop[:2]
        right, bottom = left + self.crop[2], top + self.crop[3]
        if right > width or bottom > height:
            raise InputError(f"the crop reaches {right} x {bottom}, outside its {width} x {height} picture")
        if self.flip_x:
            left, right = width - right, width - left
        if self.flip_y:
            top, bottom = height - bottom, height - top
        return (top, left, bottom, right) if self.transpose else (left, top, right, bottom)

    def turn(self, pictures: np.ndarray) -> np.ndarray:
        """Set upright a stack of pictures whose axes are picture, row, column and any others."""
        if self.transpose:
            pictures = pictures.swapaxes(1, 2)
        return pictures[:, :: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]

    def picture(self, frame: av.VideoFrame) -> Image.Image:
        left, top, right, bottom = self.box
        rgb = frame.to_ndarray(
            width=self.size[0], height=self.size[1], format="rgb24", interpolation="BICUBIC"
        )
        return Image.fromarray(self.turn(rgb[None, top:bottom, left:right])[0])


@dataclass(frozen=True)
class FrameIndex:
    """What one pass through a file learnt about reaching its frames, which count from 0."""

    path: Path
    pts: np.ndarray  # every frame's timestamp, or NO_PTS
    keyframes: np.ndarray

    @property
    def seekable(self) -> bool:
        """Whether a timestamp identifies a frame."""
        return bool(self.pts[0] != NO_PTS and np.all(self.pts[1:] > self.pts[:-1]))

    def runs(self, frames: Sequence[int]) -> list[tuple[int, list[int]]]:
        """The frames, sorted and grouped under the frame from which decoding reaches them."""
        ordered = np.unique(frames)
        keys = np.union1d([0], self.keyframes) if self.seekable else np.array([0])
        starts = keys[np.searchsorted(keys, ordered, side="right") - 1]
        return [(int(start), ordered[starts == start].tolist()) for start in np.unique(starts)]

    def decode(self, start: int, frames: list[int], threads: int) -> Iterator[tuple[Video, av.VideoFrame]]:
        """The frames of one run, in order."""
        left = frames[::-1]
        if self.seekable:
            # Some formats seek past the time that was asked for, so the keyframe before gets a try too.
            for key in [start, *self.keyframes[self.keyframes < start][-1:]]:
                with open_video(self.path, threads) as video:
                    for frame in self._after_seek(video, key, left):
                        if frame.pts == self.pts[left[-1]]:
                            yield video, frame
                            left.pop()
                            if not left:
                                return
                        elif frame.pts is None or frame.pts > self.pts[left[-1]]:
                            break
        with open_video(self.path, threads) as video:
            for number, frame in enumerate(video.frames()):
                if number == left[-1]:
                    yield video, frame
                    left.pop()
                    if not left:
                        return
        raise InputError(f"{self.path}: frame {left[-1]} is gone; the file changed while it was read")

    def _after_seek(self, video: Video, key: int, wanted: list[int]) -> Iterator[av.VideoFrame]:
        """The frames from the first known keyframe that a seek to `key` reaches."""
        if key:
            try:
                video.container.seek(int(self.pts[key]), stream=video.stream)
            except av.FFmpegError:
                return
        sound = not key
        for frame in video.frames(only=set(self.pts[wanted].tolist())):
            sound = sound or (frame.key_frame and frame.pts in self.pts[self.keyframes])
            if sound:
                yield frame
            elif frame.pts is None or frame.pts > self.pts[wanted[-1]]:
                return
