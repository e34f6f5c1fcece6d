"""Cut a video into shots, and weigh its frames by how much happens in them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from handful.readers.video import flaws
from handful.readers.video.looks import differ, distances, sketches
from handful.readers.video.scan import Scan

_AROUND = 4  # steps on each side that tell how fast the picture was moving
_NEW_PICTURE = 0.6  # sketch distance
_CLEAR, _STARK = 2, 12  # times the motion around: a cut to a new picture, and a cut to a similar one
_REPEAT = 0.3  # seconds; a picture that holds for less is a repeated frame of a slower film
_GLIMPSE, _FLASH = 0.09, 0.21  # seconds
_GLARE = 0.3  # of a sketch's first entry, which is its brightness
_SLIDE = 1.0  # seconds; a single frame that stays up for this long is a still
_BLOCK = 2048


@dataclass(frozen=True)
class Shots:
    """One video's frames, judged."""

    sketch: np.ndarray
    fit: np.ndarray  # whether each frame may be picked
    shot: np.ndarray  # each frame's, counted from 0
    weight: np.ndarray  # each frame's importance; 0 where it is unfit


def find_shots(scan: Scan) -> Shots:
    sketch, contrast = sketches(scan.thumbnails)
    blank = flaws.blank(scan)
    blurred = flaws.blurred(scan, sketch) & ~blank
    gap = blank | flaws.blended(scan, sketch, contrast, ~blurred)
    fit = ~gap & ~blurred
    shot, weight = np.zeros(len(scan), np.intp), np.zeros(len(scan))
    if not fit.any():
        return Shots(sketch, fit, shot, weight)

    starts, steps = _cut(scan, sketch, np.flatnonzero(fit), gap)
    flashes = _flashes(scan, sketch, np.flatnonzero(fit), starts)
    if 0 < len(flashes) < fit.sum():
        fit[flashes] = False
        starts, steps = _cut(scan, sketch, np.flatnonzero(fit), gap)
    frames = np.flatnonzero(fit)
    shot[frames[starts[1:]]] = 1
    shot = np.cumsum(shot)
    weight[frames] = _weigh(shot[frames], steps)
    return Shots(sketch, fit, shot, weight)


def _cut(
    scan: Scan, sketch: np.ndarray, frames: np.ndarray, gap: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where among `frames` each shot starts, and how far each frame moved from the one before in its shot.

    A cut is a step that stands out from the motion around it, so a new line on a still slide is one, and
    a fast pan is not.
    """
    before, after = frames[:-1], frames[1:]
    if not len(after):
        return np.zeros(1, np.intp), np.zeros(1)
    jumps = distances(sketch, before, after)
    blocks = (slice(start, start + _BLOCK) for start in range(0, len(after), _BLOCK))
    changed = np.concatenate([differ(scan.thumbnails[before[b]], scan.thumbnails[after[b]]) for b in blocks])
    gaps_so_far = np.cumsum(gap)
    over_gap = gaps_so_far[after] > gaps_so_far[before]
    speeds = np.where(over_gap, jumps, jumps / (after - before))

    judged = np.flatnonzero(~_repeats(speeds, changed, scan.times[after]))
    around = sliding_window_view(np.pad(speeds[judged], _AROUND, mode="reflect"), 2 * _AROUND + 1)
    motion = np.zeros(len(after))
    if len(judged) > 1:
        motion[judged] = np.median(np.delete(around, _AROUND, axis=1), axis=1)
    motion[scan.times[before + 1] - scan.times[before] >= _SLIDE] = 0
    cuts = changed & (speeds > motion * np.where(jumps > _NEW_PICTURE, _CLEAR, _STARK))
    return np.flatnonzero(np.append(True, cuts)), np.append(0, np.where(cuts, 0, jumps))


def _repeats(speeds: np.ndarray, changed: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The steps to repeated frames, as in a film of 12 pictures a second that is stored at 24 frames."""
    steps = np.arange(len(speeds))
    previous = np.maximum.accumulate(np.where(changed, steps, 0))
    following = np.minimum.accumulate(np.where(changed, steps, steps[-1])[::-1])[::-1]
    brief = times[following] - times[previous] < _REPEAT
    return ~changed & brief & (_CLEAR * speeds < np.minimum(speeds[previous], speeds[following]))


def _flashes(scan: Scan, sketch: np.ndarray, frames: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The frames of shots too brief to see, and of brief ones that glare or only interrupt a picture."""
    found = [np.empty(0, np.intp)]
    edges = np.append(scan.times, scan.end)
    for start, stop in pairwise([*starts, len(frames)]):
        inside = frames[start:stop]
        seconds = edges[inside[-1] + 1] - edges[inside[0]]
        if seconds < _GLIMPSE:
            found.append(inside)
        elif seconds < _FLASH and start > 0 and stop < len(frames):
            before, after = sketch[frames[start - 1]], sketch[frames[stop]]
            away, back, across = np.linalg.norm(
                [before - sketch[inside[0]], after - sketch[inside[-1]], after - before], axis=1
            )
            if across < min(away, back) / 3 or sketch[inside, 0].max() > max(before[0], after[0]) + _GLARE:
                found.append(inside)
    return np.concatenate(found)


def _weigh(shot: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Weights by which a shot counts for how much it changes, not for how long it lasts.

    Within a shot, frames in motion count for more than a wait.
    """
    lengths, travel = np.bincount(shot), np.bincount(shot, steps)
    activity = steps + 0.25 * (travel / lengths)[shot] + 1e-9
    return activity * (np.sqrt(1 + travel) / np.bincount(shot, activity))[shot]
