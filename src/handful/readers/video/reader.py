"""Read videos on one budget: scan each, find the scenes of all, and choose the features."""

from collections.abc import Sequence
from functools import cache as once
from pathlib import Path

import numpy as np

from handful.errors import InputError
from handful.readers import cache, media, models
from handful.readers.arrays import load_embeddings
from handful.readers.items import Clip, Items, ReadOptions, Skipped
from handful.readers.video.embedding import embed_frames
from handful.readers.video.frames import FrameItems
from handful.readers.video.scan import MAX_FRAMES, Scan, TooManyFrames, scan_video
from handful.readers.video.scenes import draw_together, find_scenes, suggest_count
from handful.readers.video.shots import find_shots


def read_videos(paths: Sequence[Path], options: ReadOptions) -> Items:
    """Describe every frame in the time range of the videos named, and of those under the folders named."""
    _check(options)
    encoding = media.encoding_of(options)
    scans, skipped = _scan_all(media.list_files(paths, "video"), options)
    judged = [find_shots(scan) for scan in scans]
    features = np.concatenate([shots.sketch for shots in judged])
    fit = np.concatenate([shots.fit for shots in judged])
    weight = np.concatenate([shots.weight for shots in judged])
    scenes = find_scenes(scans, judged, features)
    suggested = suggest_count(features, scenes)
    offsets = np.cumsum([0, *map(len, scans)]).tolist()

    notes = [
        f"{s.index.path} is damaged; frame numbers count what could be decoded." for s in scans if s.damaged
    ]
    if not fit.any():
        notes.append("Every frame is blank, blurred or fading, so the picks are too.")
        fit[:], weight[:] = True, 1
    elif not fit.all():
        notes.append(
            f"Never picked, being blank, blurred, a flash or a fade: {np.sum(~fit):,} of {len(fit):,} frames."
        )

    if options.embeddings:
        features = load_embeddings(options.embeddings, len(fit))
    elif name := options.model:
        embedder = once(lambda: models.image_embedder(name))
        parts = [
            embed_frames(scan, shots, options, embedder) for scan, shots in zip(scans, judged, strict=True)
        ]
        features = np.concatenate([rows for rows, _ in parts])
        seen = np.concatenate([frames + offset for (_, frames), offset in zip(parts, offsets, strict=False)])
        fit &= np.isin(np.arange(len(fit)), seen)
    else:
        draw_together(features, scenes)
    cache.trim()

    groups = None
    if options.by:
        folders = media.folder_names([scan.index.path for scan in scans])
        groups = np.repeat(folders, np.diff(offsets))
        suggested = -(-suggested // len(set(folders)))
    return FrameItems(
        features=features,
        metric="cosine" if options.model else "euclidean",
        outliers="keep",  # a rare view is what a summary is for, and the junk is already unfit
        sample_weight=weight,
        unfit=np.flatnonzero(~fit),
        groups=groups,
        encoding=encoding,
        skipped=skipped,
        notes=notes,
        clips=[
            Clip(str(scan.index.path), range(offset, offset + len(scan)), scan.times, scan.end)
            for scan, offset in zip(scans, offsets, strict=False)
        ],
        scans=scans,
        scenes=[] if options.embeddings or options.model or options.by else scenes,
        suggested=suggested,
        crop=options.crop,
    )


def _check(options: ReadOptions) -> None:
    start, end, crop = options.start or 0, options.end, options.crop
    if not 0 <= start < np.inf:
        raise InputError(f"the start must be 0 or more seconds, not {start:g}")
    if end is not None and not end > start:
        raise InputError(f"the end ({end:g} s) must come after the start ({start:g} s)")
    if crop and (min(crop[:2]) < 0 or min(crop[2:]) < 2):
        raise InputError("a crop needs a corner of at least 0,0 and a size of at least 2,2")


def _scan_all(files: list[Path], options: ReadOptions) -> tuple[list[Scan], list[Skipped]]:
    scans: list[Scan] = []
    skipped, room = [], MAX_FRAMES
    for file in files:
        try:
            scans.append(scan_video(file, options, room))
            room -= len(scans[-1])
        except TooManyFrames as error:
            raise InputError(f"{file}: {error}") from None
        except InputError as error:
            skipped.append(Skipped(str(file), str(error)))
    if not scans:
        raise media.nothing_readable(skipped)
    return scans, skipped
