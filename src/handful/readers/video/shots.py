"""Cut a video into shots, and weigh its frames by how much happens in them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from handful.readers.video import flaws
from handful.readers.video.looks import differ, distances, sketches
from handful.readers.video.scan import Scan
from handful.readers.video.transitions import dissolved, faded

_AROUND = 4  # steps on each side that tell how fast the picture was moving
_NEW_PICTURE = 0.6  # sketch distance
# How many times the motion around it a cut must be: to a new picture, within a still one, and otherwise.
_TO_NEW, _FROM_STILL, _IN_MOTION = 2, 3, 12
_REPEAT = 0.25  # seconds; a picture that holds for less is a repeated frame of a slower film
_GLIMPSE, _BRIEF = 0.09, 0.21  # seconds
_SLIDE = 1.0  # seconds; a single frame that stays up for this long is a still
_BLOCK = 128


@dataclass(frozen=True)
class Shots:
    """One video's frames, judged."""

    sketch: np.ndarray
    fit: np.ndarray  # whether each frame may be picked
    shot: np.ndarray  # each frame's, counted from 0
    weight: np.ndarray  # each frame's importance; 0 where it is unfit


@dataclass(frozen=True)
class _Steps:
    """How each of some frames follows from the one before it."""

    cuts: np.ndarray
    jumps: np.ndarray  # sketch distance; 0 at a cut
    changed: np.ndarray  # by more than noise


def find_shots(scan: Scan) -> Shots:
    sketch, contrast = sketches(scan.thumbnails)
    blank = flaws.blank(scan)
    spoilt = (flaws.blurred(scan, sketch) | flaws.flashed(scan, sketch)) & ~blank
    steady = np.flatnonzero(~spoilt)
    gap = blank | faded(scan, contrast, steady) | dissolved(scan, sketch, contrast, steady)
    fit = ~gap & ~spoilt
    shot, weight = np.zeros(len(scan), np.intp), np.zeros(len(scan))
    if not fit.any():
        return Shots(sketch, fit, shot, weight)

    frames = np.flatnonzero(fit)
    changed = _changed(scan, frames[:-1], frames[1:])
    steps = _follow(scan, sketch, frames, changed, gap)
    glimpses = _glimpses(scan, sketch, frames, np.flatnonzero(steps.cuts))
    if 0 < len(glimpses) < len(frames):
        fit[glimpses] = False
        kept = np.flatnonzero(fit[frames])
        frames, changed, bridges = frames[kept], changed[kept[:-1]], np.flatnonzero(np.diff(kept) > 1)
        changed[bridges] = _changed(scan, frames[bridges], frames[bridges + 1])
        steps = _follow(scan, sketch, frames, changed, gap)
    shot[frames[steps.cuts][1:]] = 1
    weight[frames] = _weigh(steps)
    return Shots(sketch, fit, np.cumsum(shot), weight)


def _changed(scan: Scan, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    changed = np.empty(len(after), bool)
    for start in range(0, len(after), _BLOCK):
        block = slice(start, start + _BLOCK)
        changed[block] = differ(scan.thumbnails[before[block]], scan.thumbnails[after[block]])
    return changed


def _follow(
    scan: Scan, sketch: np.ndarray, frames: np.ndarray, changed: np.ndarray, gap: np.ndarray
) -> _Steps:
    """Find the cuts among `frames`.

    A cut is a step that stands out from the motion around it, so a new line on a still slide is one, and
    a fast pan is not. A step over a `gap`, such as a dissolve, is judged as if it were made at once.
    """
    before, after = frames[:-1], frames[1:]
    jumps = distances(sketch, before, after)
    gaps_so_far = np.cumsum(gap)
    speeds = np.where(gaps_so_far[after] > gaps_so_far[before], jumps, jumps / (after - before))

    cuts = np.zeros(len(after), bool)
    judged = np.flatnonzero(~_repeats(speeds, scan.frames_in(_REPEAT)))
    if len(judged) > 1:
        new_picture, stillness = jumps[judged] > _NEW_PICTURE, _around(changed[judged]) == 0
        ratio = np.select([new_picture, stillness], [_TO_NEW, _FROM_STILL], _IN_MOTION)
        cuts[judged] = speeds[judged] > ratio * _around(speeds[judged])
    for lag in (1, 2):  # an encoder takes a frame or two to finish drawing a new picture
        cuts[lag:] &= jumps[lag:] > jumps[:-lag] / 3
    cuts = changed & (cuts | (scan.times[before + 1] - scan.times[before] >= _SLIDE))
    return _Steps(np.append(True, cuts), np.append(0, np.where(cuts, 0, jumps)), np.append(False, changed))


def _around(values: np.ndarray) -> np.ndarray:
    """The median of each value's neighbours."""
    windows = sliding_window_view(np.pad(values.astype(np.float32), _AROUND, mode="reflect"), 2 * _AROUND + 1)
    return np.median(np.delete(windows, _AROUND, axis=1), axis=1)


def _repeats(speeds: np.ndarray, reach: int) -> np.ndarray:
    """The brief rests between larger steps, as in a film of 12 pictures a second stored at 24 frames."""
    if reach < 2 or len(speeds) < 2:
        return np.zeros(len(speeds), bool)
    peaks = sliding_window_view(np.pad(speeds, reach - 1, mode="reflect"), reach).max(axis=1)
    return 4 * speeds < sliding_window_view(peaks, reach).min(axis=1)


def _glimpses(scan: Scan, sketch: np.ndarray, frames: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The frames of shots too brief to see, and of brief ones that only interrupt a picture."""
    found = [np.empty(0, np.intp)]
    # Files often give their last frame a token duration, so it counts as lasting like the one before.
    edges = np.append(scan.times, max(scan.end, scan.times[-1] + np.ptp(scan.times[-2:])))
    for start, stop in pairwise([*starts, len(frames)]):
        inside = frames[start:stop]
        seconds = edges[inside[-1] + 1] - edges[inside[0]]
        if seconds < _GLIMPSE:
            found.append(inside)
        elif seconds < _BRIEF and start > 0 and stop < len(frames):
            before, after = sketch[frames[start - 1]], sketch[frames[stop]]
            away, back, across = np.linalg.norm(
                [before - sketch[inside[0]], after - sketch[inside[-1]], after - before], axis=1
            )
            if across < min(away, back) / 3:
                found.append(inside)
    return np.concatenate(found)


def _weigh(steps: _Steps) -> np.ndarray:
    """Weights by which a shot counts for how much it changes, not for how long it lasts.

    Within a shot, frames in motion count for more than a wait.
    """
    shot = np.cumsum(steps.cuts) - 1
    activity = steps.jumps + 0.25 * (np.bincount(shot, steps.jumps) / np.bincount(shot))[shot] + 1e-9
    travel = np.bincount(shot, steps.jumps * np.where(steps.changed, 1, 0.1))  # the rest is mostly grain
    return activity * ((1 + travel) / np.bincount(shot, activity))[shot]
