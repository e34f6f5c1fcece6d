"""Judge one video: which frames are fit, which shot each is in, and how much each matters."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from handful.readers.video import flaws
from handful.readers.video.cuts import Steps, find_cuts
from handful.readers.video.looks import keyframe_noise, sketches
from handful.readers.video.scan import Scan
from handful.readers.video.transitions import dissolved, faded

_GLIMPSE, _BRIEF = 0.09, 0.21  # seconds


@dataclass(frozen=True)
class Shots:
    """One video's frames, judged."""

    sketch: np.ndarray
    fit: np.ndarray  # whether each frame may be picked
    shot: np.ndarray  # each frame's, counted from 0
    weight: np.ndarray  # each frame's importance; 0 where it is unfit
    noise: float  # grey levels


def find_shots(scan: Scan) -> Shots:
    sketch, contrast = sketches(scan.thumbnails)
    blank = flaws.blank(scan)
    spoilt = (flaws.blurred(scan, sketch) | flaws.flashed(scan, sketch)) & ~blank
    steady = np.flatnonzero(~spoilt)
    gap = blank | faded(scan, contrast, steady) | dissolved(scan, sketch, contrast, steady)
    fit = ~gap & ~spoilt
    shot, weight, noise = np.zeros(len(scan), np.intp), np.zeros(len(scan)), keyframe_noise(scan)
    if fit.any():
        frames = np.flatnonzero(fit)
        steps = find_cuts(scan, sketch, frames, gap, noise)
        glimpses = _glimpses(scan, sketch, frames, np.flatnonzero(steps.cuts))
        if 0 < len(glimpses) < len(frames):
            fit[glimpses] = False
            frames = np.flatnonzero(fit)
            steps = find_cuts(scan, sketch, frames, gap, noise)
        shot[frames[steps.cuts][1:]] = 1
        weight[frames] = _weigh(steps)
    return Shots(sketch, fit, np.cumsum(shot), weight, noise)


def _glimpses(scan: Scan, sketch: np.ndarray, frames: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The frames of shots too brief to see, and of brief ones that only interrupt a picture."""
    found = [np.empty(0, np.intp)]
    # Files often give their last frame a token duration, so it counts as lasting like the one before.
    ends = np.append(scan.times[1:], max(scan.end, scan.times[-1] + np.ptp(scan.times[-2:])))
    begins = scan.frame_times[np.append(0, scan.numbers[:-1] + 1 - scan.frames.start)]  # at the earliest
    for start, stop in pairwise([*starts, len(frames)]):
        inside = frames[start:stop]
        seconds = ends[inside[-1]] - begins[inside[0]]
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


def _weigh(steps: Steps) -> np.ndarray:
    """Weights by which a shot counts for how much it changes, not for how long it lasts.

    Within a shot, frames in motion count for more than a wait.
    """
    shot = np.cumsum(steps.cuts) - 1
    activity = steps.jumps + 0.25 * (np.bincount(shot, steps.jumps) / np.bincount(shot))[shot] + 1e-9
    travel = np.bincount(shot, steps.jumps * np.where(steps.lively, 1, 0.1))  # the rest is mostly grain
    return activity * ((1 + travel) / np.bincount(shot, activity))[shot]
