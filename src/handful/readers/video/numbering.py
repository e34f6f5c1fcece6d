"""Give each frame its number and time while passing on the frames in a time range.

`Counted` decodes every frame and counts. `Listed` takes the numbers from the packets' timestamps, so it
may seek and leave frames undecoded, but only some files can be trusted with that.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import av
import numpy as np

from handful.readers.video.decoding import NO_PTS, Video

HELD = 0.15  # seconds; a frame that stays up for longer must not be left out

_CLOCK_RESET = 1.0  # seconds; timestamps that step back further than this have started again
_PIECE_FRAMES, _MOST_PIECES = 120, 64
_LISTED_CODECS, _LISTED_FORMATS = ("h264", "hevc"), ("mov", "matroska")


class Numbered(NamedTuple):
    number: int
    time: float
    frame: av.VideoFrame


class Unlisted(Exception):
    """The decoder contradicts the list of packets, so the frames must be counted."""


class Counted:
    """`frames` gives each frame in the range, and fills the attributes as it goes."""

    def __init__(self, start: float, stop: float) -> None:
        self.start, self.stop = start, stop
        self.pts: Any = []  # of every frame up to the end of the range
        self.keyframes: Any = []
        self.times: Any = []  # of the frames in the range
        self.first = 0  # the number of the first of those
        self.end = 0.0  # when the last of them stops showing
        self.stopped = False  # whether the file has frames past the range

    def frames(self, video: Video) -> Iterator[Numbered]:
        tick, usual = float(video.stream.time_base or 0), 1 / video.rate
        # AVI stores no display times, and FFmpeg's guesses follow the order of storage.
        by_dts = video.container.format.name == "avi" and video.codec.has_b_frames
        origin, time = None if by_dts else video.stream.start_time, -usual
        for number, frame in enumerate(video.frames()):
            self.pts.append(NO_PTS if frame.pts is None or by_dts else frame.pts)
            if frame.key_frame:
                self.keyframes.append(number)
            stamp = frame.dts if by_dts else frame.pts
            if stamp is None:
                time = round(time + usual, 6)
            else:
                if origin is None or (stamp - origin) * tick < time - _CLOCK_RESET:
                    origin = stamp - round((time + usual) / tick)
                time = max(time, 0.0, round((stamp - origin) * tick, 6))
            if time >= self.stop:
                self.stopped = True
                return
            self.end = time + (frame.duration * tick if frame.duration else usual)
            if time < self.start:
                self.first = number + 1
            else:
                self.times.append(time)
                yield Numbered(number, time, frame)


class Listed(Counted):
    """For H.264 and HEVC in MP4 or Matroska, where one packet is one frame and has its display time.

    Making one reads through `video`, and raises `Unlisted` for any other kind of file.
    """

    def __init__(self, video: Video, start: float, stop: float, references_only: bool) -> None:
        super().__init__(start, stop)
        stream, tick = video.stream, float(video.stream.time_base or 0)
        if video.codec.name not in _LISTED_CODECS or not video.container.format.name.startswith(
            _LISTED_FORMATS
        ):
            raise Unlisted
        origin = stream.start_time or 0
        packets: list[tuple[int, int, bool]] = []
        opening: list[av.VideoFrame] = []
        for packet in video.packets():
            opening = opening or video.decode(packet)
            if packet is None or packet.is_discard:
                continue
            if packet.pts is None or packet.is_corrupt:
                raise Unlisted
            if ((packet.dts or 0) - origin) * tick > stop + _CLOCK_RESET:
                self.stopped = True
                break
            packets.append((packet.pts, packet.duration or 0, packet.is_keyframe))
        if video.damaged or not packets or not opening or opening[0].interlaced_frame:
            raise Unlisted
        self.pts, durations, is_key = np.array(sorted(packets)).T
        if not opening[0].pts == self.pts[0] == origin or not np.diff(self.pts).all():
            raise Unlisted

        times = np.round((self.pts - origin) * tick, 6)
        self.first, last = np.searchsorted(times, [start, stop]).tolist()
        self.stopped |= last < len(times)
        self.keyframes, self.times = np.flatnonzero(is_key), times[self.first : last]
        self.end = times[last - 1] + (durations[last - 1] * tick or 1 / video.rate)
        self._numbers = {stamp: number for number, stamp in enumerate(self.pts.tolist())}
        self._references_only = references_only and np.diff(self.times).max(initial=0) <= HELD

    def pieces(self) -> list[range]:
        """The frames in the time range, cut at keyframes into stretches that decode side by side."""
        stop, edges = self.first + len(self.times), [self.first]
        least = max(_PIECE_FRAMES, len(self.times) // _MOST_PIECES)
        for key in self.keyframes.tolist():
            if edges[-1] + least <= key <= stop - least // 2:
                edges.append(key)
        return [range(*pair) for pair in pairwise([*edges, stop])]

    def frames(self, video: Video, piece: range | None = None) -> Iterator[Numbered]:
        piece = range(self.first, self.first + len(self.times)) if piece is None else piece
        if not piece:
            return
        if self._references_only:
            video.codec.skip_frame = "NONREF"
        key = int(self.keyframes[self.keyframes <= piece.start].max(initial=0))
        if key:
            video.container.seek(int(self.pts[key]), stream=video.stream)
        previous = -1
        for frame in video.frames():
            number = self._numbers.get(frame.pts, -1)
            skipped = number > max(previous + 1, piece.start)
            # Only a seek that lands late skips its keyframe.
            if (
                video.damaged
                or number <= previous
                or (skipped and (previous < 0 or not self._references_only))
            ):
                raise Unlisted
            if number >= piece.stop:
                return
            if number >= piece.start:
                yield Numbered(number, self.times[number - self.first], frame)
            previous = number
        if video.damaged or previous < piece.start:
            raise Unlisted
