"""Find single frames that should never be picked: blank, blurred or lit by a flash."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from handful.readers.video.looks import BRIGHTNESS, NOISE, distances
from handful.readers.video.scan import Scan
from handful.readers.video.thumbnails import LUMA

SPANS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96)  # frames from one frame to those it is compared with

_BLACK, _WHITE = 28, 225  # video's own are 16 and 235
_BLURRED = 0.6  # of a look-alike's sharpness
_ALIKE = 0.5  # sketch distance, over the sketch's own length
_FLASH_SECONDS, _FLASH_LEVELS = 0.17, 30


def blank(scan: Scan) -> np.ndarray:
    """Frames that are all black or all white."""
    luma = scan.thumbnails[:, :LUMA]
    darkest, brightest = luma.min(axis=1), luma.max(axis=1)
    return (brightest <= _BLACK) | ((darkest >= _WHITE) & (brightest - darkest <= NOISE))


def flashed(scan: Scan, sketch: np.ndarray) -> np.ndarray:
    """Frames in a peak of brightness that is over in a moment."""
    width = scan.frames_in(_FLASH_SECONDS) + 1
    brightness = sketch[:, 0] * BRIGHTNESS
    floors = sliding_window_view(np.pad(brightness, width - 1, mode="edge"), width).min(axis=1)
    return brightness > sliding_window_view(floors, width).max(axis=1) + _FLASH_LEVELS


def blurred(scan: Scan, sketch: np.ndarray) -> np.ndarray:
    """Frames much less sharp than a look-alike nearby, or than the frames just before and after.

    No absolute threshold suits both a soft old film and a screen recording. Blur lowers fine detail, and
    lowers it more than coarse detail; a darker or emptier picture does only the first.
    """
    fine = scan.detail[..., 0] + 0.25
    focus = fine / (scan.detail[..., 1] + 0.5)
    frames = np.arange(len(scan))
    reach = _ALIKE * np.linalg.norm(sketch, axis=1)

    def softer(offset: int) -> tuple[np.ndarray, np.ndarray]:
        others = np.clip(frames + offset, 0, len(scan) - 1)
        by_direction = (fine < _BLURRED * fine[others]) & (focus < _BLURRED * focus[others])
        return by_direction[:, 0] | by_direction[:, 1], others

    found = (softer(-1)[0] | softer(-2)[0]) & (softer(1)[0] | softer(2)[0])
    for offset in (sign * span for span in SPANS for sign in (-1, 1)):
        soft, others = softer(offset)
        suspects = np.flatnonzero(soft & ~found)
        found[suspects] = distances(sketch, suspects, others[suspects]) < reach[suspects]
    return _with_stretch(found, fine.sum(axis=1))


def _with_stretch(found: np.ndarray, fine: np.ndarray) -> np.ndarray:
    """Add the rest of a mostly blurred stretch, whose middle is too far from any sharp look-alike."""
    stretch = np.cumsum(np.abs(np.diff(np.log(fine), prepend=np.log(fine[0]))) > -np.log(_BLURRED))
    n_found = np.bincount(stretch, found)
    usual = np.bincount(stretch, found * fine) / np.maximum(n_found, 1)
    return found | ((n_found > np.bincount(stretch) / 3)[stretch] & (fine < 1.2 * usual[stretch]))
