"""Describe a video's frames with a pretrained model, which is too slow to run on all of them."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from PIL import Image

from handful.progress import track
from handful.readers import cache, models
from handful.readers.items import ReadOptions
from handful.readers.media import CORES
from handful.readers.video.decoding import View
from handful.readers.video.scan import Scan, scan_key
from handful.readers.video.shots import Shots

_PER_SECOND = 2
_AT_LEAST = 300  # frames, so that a short clip offers enough to pick from
_BATCH = 16


def embed_videos(
    scans: Sequence[Scan], judged: Sequence[Shots], options: ReadOptions
) -> tuple[np.ndarray, np.ndarray]:
    """One row for each scanned frame, and whether the model saw it. The rest borrow a row from their shot."""
    name, embed = str(options.model), None
    rows, described = [], []
    for scan, shots in zip(scans, judged, strict=True):
        sample, source = _sample(scan, shots)
        key = (*scan_key(scan.index.path, options), models.model_version(name))
        entry = cache.load(key)
        if entry is None or not np.array_equal(entry["numbers"], scan.numbers[sample]):
            embed = embed or models.image_embedder(name)
            stage = f"describing {scan.index.path.name}"
            pictures = iter(track(_pictures(scan, sample, options), stage, len(sample), "frame"))
            batches = []
            while batch := list(islice(pictures, _BATCH)):
                batches.append(embed(batch))
            entry = {"numbers": scan.numbers[sample], "rows": np.concatenate(batches)}
            cache.store(key, entry)
        rows.append(entry["rows"][source])
        described.append(np.isin(np.arange(len(scan)), sample))
    return np.concatenate(rows), np.concatenate(described)


def _sample(scan: Scan, shots: Shots) -> tuple[np.ndarray, np.ndarray]:
    """The middle frame of each short stretch of each shot, and for every frame, which of them is its own."""
    fit = np.flatnonzero(shots.fit) if shots.fit.any() else np.zeros(1, np.intp)
    wanted = max(_AT_LEAST, _PER_SECOND * (scan.end - scan.times[0]))
    stretch = np.arange(len(fit)) // max(1, int(len(fit) / wanted))
    starts = np.flatnonzero(np.append(True, (np.diff(stretch) > 0) | (np.diff(shots.shot[fit]) > 0)))
    middles = (starts + np.append(starts[1:], len(fit))) // 2
    return fit[middles], np.maximum(np.searchsorted(fit[starts], np.arange(len(scan)), side="right") - 1, 0)


def _pictures(scan: Scan, positions: np.ndarray, options: ReadOptions) -> Iterator[Image.Image]:
    for start, frames in scan.index.runs(scan.numbers[positions].tolist()):
        for video, frame in scan.index.decode(start, frames, threads=CORES):
            picture = View.of(video, frame, options.crop).picture(frame)
            yield picture.reduce(max(1, min(picture.size) // models.IMAGE_SIDE))
