"""Find the frames that should never be picked: blank, blurred, or part of a fade or dissolve."""

import numpy as np

from handful.readers.video.looks import NOISE, distances
from handful.readers.video.scan import LUMA, Scan

_SPANS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96)  # frames from one frame to those it is compared with
_BLACK = 28  # video's black is 16
_BLURRED = 0.6  # of a look-alike's sharpness
_ALIKE = 0.5  # sketch distance, over the sketch's own length


def blank(scan: Scan) -> np.ndarray:
    """Frames that are black, or of one flat colour."""
    luma, chroma = scan.thumbnails[:, :LUMA], scan.thumbnails[:, LUMA:].reshape(len(scan), 2, -1)
    flat = (np.ptp(luma, axis=1) <= NOISE) & (np.ptp(chroma, axis=2).max(axis=1) <= NOISE)
    grey = np.abs(chroma[:, :, 0].astype(int) - 128).max(axis=1) <= NOISE
    # A coloured card that stays up is content; black, white and grey ones are gaps.
    return (luma.max(axis=1) <= _BLACK) | (flat & grey)


def blurred(scan: Scan, sketch: np.ndarray) -> np.ndarray:
    """Frames much less sharp than a look-alike nearby, or than the frames just before and after.

    No absolute threshold suits both a soft old film and a screen recording. Blur lowers fine detail, and
    lowers it more than coarse detail; a darker or emptier picture does only the first.
    """
    fine = scan.detail[..., 0] + 0.25
    focus = fine / (scan.detail[..., 1] + 2)
    frames = np.arange(len(scan))
    reach = _ALIKE * np.linalg.norm(sketch, axis=1)

    def sharper(offset: int) -> tuple[np.ndarray, np.ndarray]:
        others = np.clip(frames + offset, 0, len(scan) - 1)
        softer = (fine < _BLURRED * fine[others]) & (focus < _BLURRED * focus[others])
        return softer[:, 0] | softer[:, 1], others

    found = (sharper(-1)[0] | sharper(-2)[0]) & (sharper(1)[0] | sharper(2)[0])
    found &= np.diff(scan.times, append=scan.end) < 0.25  # a frame that stays up is a slide of its own
    for offset in (sign * span for span in _SPANS for sign in (-1, 1)):
        softer, others = sharper(offset)
        suspects = np.flatnonzero(softer & ~found)
        found[suspects] = distances(sketch, suspects, others[suspects]) < reach[suspects]
    return found


def blended(scan: Scan, sketch: np.ndarray, contrast: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Frames of a fade or dissolve, looked for among the `usable` ones.

    Such a frame lies on the straight line between an earlier and a later one. So does a frame of a slow
    pan, but only a mixture also has less detail than that line predicts.
    """
    found = np.zeros(len(scan), bool)
    frames = np.flatnonzero(usable)
    pictures = sketch[frames, 1:] * contrast[frames, None]  # linear in the pixels again
    energy = scan.detail[frames, :, 1].sum(axis=1)
    for span in _SPANS:
        middles = np.arange(1, len(frames) - 1, max(1, span // 4))
        starts, stops = np.maximum(middles - span, 0), np.minimum(middles + span, len(frames) - 1)
        dips = energy[middles] < 0.85 * (energy[starts] + energy[stops]) / 2
        middles, starts, stops = middles[dips], starts[dips], stops[dips]
        lines = pictures[stops] - pictures[starts]
        share, off_line = _place(pictures[middles] - pictures[starts], lines)
        expected = (1 - share) * energy[starts] + share * energy[stops]
        mixed = (np.abs(share - 0.5) < 0.25) & (off_line < 0.25) & (energy[middles] < 0.85 * expected)
        mixed &= np.linalg.norm(lines, axis=1) > 0.5
        for start, stop, line in zip(starts[mixed], stops[mixed], lines[mixed], strict=True):
            found[frames[start:stop]] |= _ramp(*_place(pictures[start:stop] - pictures[start], line))
    return found


def _place(points: np.ndarray, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far along its line, and how far off it, each point is, in lengths of that line."""
    squares = np.vecdot(lines, lines) + 1e-9
    share = np.vecdot(points, lines) / squares
    return share, np.sqrt(np.maximum(np.vecdot(points, points) / squares - share**2, 0))


def _ramp(share: np.ndarray, off_line: np.ndarray) -> np.ndarray:
    """The frames that are under way from 0 to 1 at a steady pace, which a picture that holds still is not."""
    pace = np.gradient(np.append(share, 1))[:-1]
    middle = (np.abs(share - 0.5) < 0.3) & (off_line < 0.3)
    if not middle.any() or (usual := np.median(pace[middle])) < 0.25 / len(share):
        return np.zeros(len(share), bool)
    return (pace > usual / 3) & (share > 0.01) & (share < 0.99) & (off_line < 0.35)
