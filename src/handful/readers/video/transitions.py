"""Find fades and dissolves. Each search runs over `frames`: those that are neither blurred nor a flash."""

import numpy as np

from handful.readers.video.flaws import SPANS
from handful.readers.video.looks import FLAT, distances
from handful.readers.video.scan import Scan

_FADED = 0.3  # of the contrast that a fade starts from
_LONGEST_FADE = 5.0  # seconds
_LONGEST_MOVING = 2.0  # seconds of a dissolve between moving pictures
_CUT = 0.8  # sketch distance between neighbouring frames
_SOME_DETAIL = 100  # with less, the measure depends on where a few edges happen to fall


def faded(scan: Scan, contrast: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Frames in which the contrast steadily drains away or comes back, whatever moves meanwhile."""
    found = np.zeros(len(scan), bool)
    for order in (frames, frames[::-1]):
        level = contrast[order] - FLAT
        rising = level[2:] > 1.005 * level[:-2] + 0.05  # two apart, to pass over a repeated frame
        edges = np.flatnonzero(np.diff(rising, prepend=False, append=False))
        starts, stops = edges[::2], edges[1::2] + 1
        deep = (level[starts] < _FADED * level[stops]) & (level[stops] > FLAT) & (stops - starts > 3)
        for start, stop in zip(starts[deep], stops[deep], strict=True):
            ramp, steps = order[start:stop], np.diff(level[start : stop + 1])
            by_a_cut = steps.max() > 0.6 * steps.sum()
            if not by_a_cut and abs(scan.times[ramp[-1]] - scan.times[ramp[0]]) < _LONGEST_FADE:
                # The fade is over where the rise slows to the picture's own drift.
                brisk = np.flatnonzero(steps > np.average(steps, weights=np.abs(steps)) / 3)
                found[ramp[brisk[0] : brisk[-1] + 1]] = True
    return found


def dissolved(scan: Scan, sketch: np.ndarray, contrast: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Frames that mix two pictures.

    Such a frame lies near the straight line between an earlier and a later one. So does a frame of a slow
    pan, but only a mixture also has less detail than that line predicts. Motion bends the line, so a frame
    further from it must have lost more detail.
    """
    found = np.zeros(len(scan), bool)
    pictures = sketch[frames, 1:] * contrast[frames, None]  # linear in the pixels again
    energy, times = scan.detail[frames, :, 1].sum(axis=1), scan.times[frames]
    for span in SPANS:
        middles = np.arange(1, len(frames) - 1, max(1, span // 4))
        starts, stops = np.maximum(middles - span, 0), np.minimum(middles + span, len(frames) - 1)
        dips = energy[middles] < 0.85 * (energy[starts] + energy[stops]) / 2
        dips &= energy[starts] + energy[stops] > _SOME_DETAIL
        middles, starts, stops = middles[dips], starts[dips], stops[dips]
        lines = pictures[stops] - pictures[starts]
        share, off_line = _place(pictures[middles] - pictures[starts], lines)
        kept = energy[middles] / ((1 - share) * energy[starts] + share * energy[stops] + 1e-9)
        halfway = (np.abs(share - 0.5) < 0.25) & (np.linalg.norm(lines, axis=1) > 0.5)
        still = halfway & (off_line < 0.25) & (kept < 0.85)
        moving = halfway & ~still & (off_line < 0.55) & (kept < 0.67) & (span > 1)
        moving &= (times[stops] - times[starts] < _LONGEST_MOVING) & (
            distances(sketch, frames[starts], frames[stops]) > 0.8
        )
        for i in np.flatnonzero(still | moving):
            window = slice(starts[i], stops[i] + 1)
            along, off = _place(pictures[window] - pictures[starts[i]], lines[i])
            if still[i]:
                found[frames[window]] |= _under_way(along, off)
            elif distances(sketch, frames[window][:-1], frames[window][1:]).max() < _CUT:
                found[frames[window]] |= _washed_out(along, energy[window])
    return found


def _place(points: np.ndarray, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far along its line, and how far off it, each point is, in lengths of that line."""
    squares = np.vecdot(lines, lines) + 1e-9
    share = np.vecdot(points, lines) / squares
    return share, np.sqrt(np.maximum(np.vecdot(points, points) / squares - share**2, 0))


def _under_way(share: np.ndarray, off_line: np.ndarray) -> np.ndarray:
    """The frames that travel from 0 to 1 at a steady pace, which a picture that holds still does not."""
    pace = np.gradient(share)
    usual = np.median(pace[np.abs(share - 0.5) < 0.3])
    steady = usual > 0.25 / len(share)
    return steady & (pace > usual / 3) & (share > 0.01) & (share < 0.99) & (off_line < 0.35)


def _washed_out(share: np.ndarray, energy: np.ndarray) -> np.ndarray:
    """The frames with less detail than the ends predict, if they lose it gradually."""
    share = np.clip(share, 0, 1)
    kept = energy / ((1 - share) * energy[0] + share * energy[-1] + 1e-9)
    smooth = np.abs(np.diff(kept)).max() < 0.6 * (1 - kept.min())
    return smooth & (kept < 0.87)
