"""Find cuts: the steps from frame to frame that stand out from the motion around them."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from handful.readers.video.looks import QUIET, differ, distances, peaks
from handful.readers.video.scan import Scan

_NEW_PICTURE = 0.6  # sketch distance
_TO_NEW, _TO_SIMILAR = 2, 12  # times the motion around it that a cut must be
_NEAR, _FAR = 4, 12  # steps on each side
_REPEAT = 0.25  # seconds; a picture that holds for less is a repeated frame of a slower film
_SLIDE = 1.0  # seconds; a single frame that stays up for this long is a still


@dataclass(frozen=True)
class Steps:
    """How each of some frames follows from the one before it."""

    cuts: np.ndarray  # whether it starts a shot
    jumps: np.ndarray  # sketch distance; 0 at a cut
    lively: np.ndarray  # whether anything visibly moved


def find_cuts(scan: Scan, sketch: np.ndarray, frames: np.ndarray, gap: np.ndarray, noise: float) -> Steps:
    """The steps between `frames`. A new line on a still slide is a cut, and a fast pan is not.

    A step over a `gap`, such as a dissolve, is judged as if it were made at once.
    """
    before, after = frames[:-1], frames[1:]
    jumps, peak = distances(sketch, before, after), peaks(scan.thumbnails, before, after)
    cuts = np.zeros(len(after), bool)
    if len(after):
        gaps_so_far = np.cumsum(gap)
        strides = np.where(gaps_so_far[after] > gaps_so_far[before], 1, np.diff(scan.numbers[frames]))
        cuts = _out_of_motion(jumps, jumps / strides, scan.frames_in(_REPEAT))
        for step in np.flatnonzero(_out_of_stillness(peak / strides) & ~cuts):
            around = np.clip([step - _NEAR, step, step + 1, step + 1 + _NEAR], 0, len(after))
            cuts[step] = _holds(scan.thumbnails[frames[around]])
    for lag in (1, 2):  # an encoder takes a frame or two to finish drawing a new picture
        cuts[lag:] &= jumps[lag:] > jumps[:-lag] / 3
    cuts |= scan.times[before + 1] - scan.times[before] >= _SLIDE
    for step in np.flatnonzero(cuts):
        cuts[step] = differ(scan.thumbnails[before[step]], scan.thumbnails[after[step]], noise)
    return Steps(
        np.append(True, cuts), np.append(0, np.where(cuts, 0, jumps)), np.append(False, peak > QUIET)
    )


def _out_of_motion(jumps: np.ndarray, speeds: np.ndarray, repeat: int) -> np.ndarray:
    """Steps in which the picture as a whole changes much faster than just before and after."""
    judged = np.arange(len(speeds))
    if repeat > 1:  # leave out the brief rests of a film of, say, 12 pictures a second stored at 24 frames
        highs = sliding_window_view(np.pad(speeds, repeat - 1, mode="reflect"), repeat).max(axis=1)
        judged = np.flatnonzero(4 * speeds >= sliding_window_view(highs, repeat).min(axis=1))
    cuts = np.zeros(len(speeds), bool)
    usual = _neighbours(speeds[judged], _NEAR)[:, _NEAR - 1 : _NEAR + 1].mean(axis=1)
    cuts[judged] = speeds[judged] > usual * np.where(jumps[judged] > _NEW_PICTURE, _TO_NEW, _TO_SIMILAR)
    return cuts


def _out_of_stillness(peak: np.ndarray) -> np.ndarray:
    """Steps in which part of a still picture changes, as in few steps nearby. Grain cannot hide these."""
    around = _neighbours(peak, _FAR)
    return (around[:, _FAR] <= QUIET) & (peak > 1.6 * around[:, -4])


def _holds(thumbnails: np.ndarray) -> bool:
    """Whether the cells that change between the middle two of four frames rest before or after.

    They do on a slide, but not in a slow pan that advances unevenly.
    """
    earlier, step, later = np.abs(np.diff(thumbnails.astype(np.int16), axis=0))
    cells = step > step.max() / 2
    return bool(3 * min(earlier[cells].sum(), later[cells].sum()) < step[cells].sum())


def _neighbours(values: np.ndarray, reach: int) -> np.ndarray:
    """The values on both sides of each, sorted."""
    windows = sliding_window_view(np.pad(values, reach, mode="reflect"), 2 * reach + 1)
    return np.sort(np.delete(windows, reach, axis=1), axis=1)
