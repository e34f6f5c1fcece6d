"""Compare frames by their thumbnails."""

from functools import cache

import numpy as np

from handful.readers.video.scan import Scan
from handful.readers.video.thumbnails import LUMA, THUMBNAIL

SKETCH = 192
NOISE = 3  # grey levels by which compression alone moves a cell of a thumbnail
QUIET = 10  # grey levels by which a cell may move in a picture that looks still

_BLOCK = 256
FLAT = 12.0  # grey levels of contrast, below which a picture is no longer stretched
BRIGHTNESS = 160.0  # a change of mean brightness by this many levels counts as a wholly new picture


def sketches(thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's sketch, and the contrast by which it was divided. A sketch's first entry is brightness.

    The rest is a fixed random projection of the thumbnail. Unlike principal components it keeps small
    changes, such as one line of a slide, and it is the same in every video. Brightness and contrast are
    mostly taken out, so flicker counts for little; two unrelated photos lie about 1 apart.
    """
    rows = np.empty((len(thumbnails), SKETCH), np.float32)
    contrast = np.empty(len(thumbnails), np.float32)
    for start in range(0, len(thumbnails), _BLOCK):
        block = slice(start, start + _BLOCK)
        values = thumbnails[block].astype(np.float32)
        luma = values[:, :LUMA]
        brightness = luma.mean(axis=1)
        luma -= brightness[:, None]
        values[:, LUMA:] -= 128
        contrast[block] = np.sqrt(np.vecdot(luma, luma) / LUMA) + FLAT
        rows[block, 1:] = values @ _projection() / contrast[block, None]
        rows[block, 0] = (brightness - 128) / BRIGHTNESS
    return rows, contrast


@cache
def _projection() -> np.ndarray:
    # RandomState's stream is frozen across NumPy versions, so saved features stay comparable.
    signs = np.random.RandomState(0).randint(0, 2, (THUMBNAIL, SKETCH - 1), np.int8) * 2 - 1
    return signs.astype(np.float32) / np.float32(np.sqrt(LUMA * (SKETCH - 1)))


def distances(rows: np.ndarray, these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """The distance between each pair of rows."""
    result = np.empty(len(these), np.float32)
    for start in range(0, len(these), 8 * _BLOCK):
        block = slice(start, start + 8 * _BLOCK)
        gaps = rows[these[block]] - rows[those[block]]
        result[block] = np.sqrt(np.vecdot(gaps, gaps))
    return result


def peaks(thumbnails: np.ndarray, these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """For each pair of frames, the most that any cell differs."""
    result = np.empty(len(these), np.float32)
    for start in range(0, len(these), _BLOCK):
        block = slice(start, start + _BLOCK)
        result[block] = _gaps(thumbnails[these[block]], thumbnails[those[block]]).max(axis=1)
    return result


def keyframe_noise(scan: Scan) -> float:
    """How far cells jump when a keyframe redraws a still picture; 0 if the video does not show that."""
    keys = np.searchsorted(scan.numbers, scan.index.keyframes)
    keys = keys[(keys > 0) & (keys < len(scan))]
    jumps = peaks(scan.thumbnails, keys - 1, keys)
    small = np.sort(jumps[jumps <= QUIET])
    return float(small[len(small) * 9 // 10]) * 1.3 if len(small) >= max(3, len(keys) / 2) else 0.0


def differ(these: np.ndarray, those: np.ndarray, floor: float) -> np.ndarray:
    """Whether each pair of thumbnails shows two pictures, rather than one picture and noise.

    Compression noise touches the parts of a picture that have detail, so the margin grows with the usual
    gap there and with their share. On a clean white slide, one changed digit is enough.
    """
    gaps = _gaps(these, those)
    detailed = _gaps(these[..., 1:LUMA], these[..., : LUMA - 1]) > NOISE
    n_detailed = detailed.sum(axis=-1, dtype=np.uint16)
    usual = (np.minimum(gaps[..., 1:LUMA], NOISE) * detailed).sum(axis=-1, dtype=np.uint16) / (n_detailed + 1)
    margin = 2 + 12 * usual * np.minimum(usual, 1) + 10 * (n_detailed / LUMA) ** 2
    return gaps.max(axis=-1) > np.maximum(margin, floor)


def _gaps(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    return np.maximum(these, those) - np.minimum(these, those)
