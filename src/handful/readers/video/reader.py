"""Read videos on one budget: scan each, find the scenes of all, and choose the features."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from handful.errors import InputError
from handful.readers import cache, media
from handful.readers.arrays import load_embeddings
from handful.readers.items import Clip, Items, Loss, ReadOptions, Skipped
from handful.readers.video.embedding import embed_videos
from handful.readers.video.frames import FrameItems
from handful.readers.video.scan import MAX_FRAMES, Scan, TooManyFrames, scan_video
from handful.readers.video.scenes import draw_together, find_scenes, suggest_count
from handful.readers.video.shots import find_shots


def read_videos(paths: Sequence[Path], options: ReadOptions) -> Items:
    """Describe every frame in the time range of the videos named, and of those under the folders named."""
    _check(options)
    encoding = media.encoding_of(options)
    scans, skipped = _scan_all(media.list_files(paths, "video"), options)

    # One row for each frame that was looked at, across all the videos.
    judged = [find_shots(scan) for scan in scans]
    rows = np.concatenate([shots.sketch for shots in judged])
    fit = np.concatenate([shots.fit for shots in judged])
    weight = np.concatenate([shots.weight for shots in judged])
    notes = _notes(scans, fit)
    if not fit.any():
        fit[:], weight[:] = True, 1
    scenes = find_scenes(scans, judged, rows)
    suggested = suggest_count(rows, scenes)
    if options.model:
        rows, described = embed_videos(scans, judged, options)
        fit &= described
    else:
        draw_together(rows, scenes)
    cache.trim()

    # One item for each frame. Those not looked at borrow a neighbour's row and are never picked.
    clips, item_of, row_of = _lay_out(scans)
    sample_weight, unfit = np.zeros(len(row_of)), np.ones(len(row_of), bool)
    sample_weight[item_of], unfit[item_of] = weight, ~fit
    groups = None
    if options.by:
        folders = media.folder_names([scan.index.path for scan in scans])
        groups = np.repeat(folders, [len(clip.items) for clip in clips])
        suggested = -(-suggested // len(set(folders)))
    if options.embeddings or options.model or options.by:
        scenes = []  # the user has said what decides
    return FrameItems(
        features=load_embeddings(options.embeddings, len(row_of)) if options.embeddings else rows[row_of],
        metric="cosine" if options.model else "euclidean",
        outliers="keep",  # a rare view is what a summary is for, and the junk is already unfit
        sample_weight=sample_weight,
        unfit=np.flatnonzero(unfit),
        groups=groups,
        encoding=encoding,
        skipped=skipped,
        notes=notes,
        clips=clips,
        scans=scans,
        scenes=[replace(scene, frames=item_of[scene.frames], key=item_of[scene.key]) for scene in scenes],
        suggested=suggested,
        crop=options.crop,
    )


def _lay_out(scans: list[Scan]) -> tuple[list[Clip], np.ndarray, np.ndarray]:
    """Each video's items; the item of each frame that was looked at; and which of those is each item's."""
    clips, item_of, row_of = [], [], []
    n_items = n_rows = 0
    for scan in scans:
        items = range(n_items, n_items + len(scan.frames))
        clips.append(Clip(str(scan.index.path), items, scan.frame_times, scan.end))
        item_of.append(n_items + scan.numbers - scan.frames.start)
        row_of.append(n_rows + scan.nearest(scan.frames))
        n_items, n_rows = items.stop, n_rows + len(scan)
    return clips, np.concatenate(item_of), np.concatenate(row_of)


def _notes(scans: list[Scan], fit: np.ndarray) -> list[str]:
    notes: list[str] = []
    for scan in scans:
        path = scan.index.path
        if scan.stated:
            notes.append(
                Loss(f"{path} is cut short; only {scan.end:.1f} of {scan.stated:.1f} seconds could be read.")
            )
        elif scan.damaged:
            notes.append(Loss(f"{path} is damaged; its frame numbers count what could be decoded."))
    if len(fit) < (n_frames := sum(len(scan.frames) for scan in scans)):
        notes.append(f"The picks come from {len(fit):,} frames, spread over all {n_frames:,}.")
    if not fit.any():
        notes.append("Every frame is blank, blurred or fading, so the picks are too.")
    elif not fit.all():
        notes.append(f"Frames passed over as blank, blurred, a flash or a transition: {np.sum(~fit):,}.")
    return notes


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
            room -= len(scans[-1].frames)
        except TooManyFrames as error:
            raise InputError(f"{file}: {error}") from None
        except InputError as error:
            skipped.append(Skipped(str(file), str(error)))
    if not scans:
        raise media.nothing_readable(skipped)
    return scans, skipped
