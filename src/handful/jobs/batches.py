"""Which files a state has been fed, so that none counts twice."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from handful.errors import InputError
from handful.jobs.inputs import Inputs
from handful.jobs.state import State
from handful.progress import track
from handful.readers.items import ReadOptions
from handful.report.folder import file_digest


def unseen(source: Inputs, options: ReadOptions, state: State) -> tuple[Inputs, dict[Path, str]]:
    """`source` without the files that earlier batches held, and the digest of each file that is left."""
    files = source.files()
    digests = {file: file_digest(file) for file in track(files, "Checking files", unit="file")}
    fed = {file: batch for file in files if (batch := _batch_of(state.seen.get(digests[file], []), options))}
    fresh = {file: digests[file] for file in files if file not in fed}
    if source.kind in ("table", "text"):
        _refuse_grown(list(fresh), state)
    if not fed:
        return source, fresh
    file, batch = next(iter(fed.items()))
    if not fresh:
        raise InputError(f"nothing is new: {file} is already in the state, from batch {batch}")
    if options.embeddings is not None:
        raise InputError(f"{file} is already in the state; with --embeddings, give the new files alone")
    note = f"Files that earlier batches held, and that were not counted again: {len(fed):,}."
    return replace(source, paths=list(fresh), notes=(*source.notes, note)), fresh


def remember(state: State, digests: dict[Path, str], options: ReadOptions) -> None:
    """Record that the state's latest batch held these files."""
    feed = {"batch": len(state.batches)} | {
        k: v for k, v in options.record().items() if k in ("start", "end")
    }
    for file, digest in digests.items():
        grows = {"name": file.name, "bytes": file.stat().st_size} if state.kind in ("table", "text") else {}
        state.seen.setdefault(digest, []).append(feed | grows)


def _batch_of(feeds: list[dict[str, Any]], options: ReadOptions) -> int | None:
    """The batch that held this file, or an overlapping stretch of this video."""
    start, end = options.start or 0, math.inf if options.end is None else options.end
    overlapping = (feed for feed in feeds if feed.get("start", 0) < end and start < feed.get("end", math.inf))
    return next((feed["batch"] for feed in overlapping), None)


def _refuse_grown(files: list[Path], state: State) -> None:
    """A file that was appended to since it was fed would have its first rows counted twice."""
    latest = {feed["name"]: (digest, feed) for digest, feeds in state.seen.items() for feed in feeds}
    for file in files:
        digest, feed = latest.get(file.name, ("", {}))
        if feed.get("bytes") and file_digest(file, feed["bytes"]) == digest:
            raise InputError(f"{file} begins with the rows of batch {feed['batch']}; give the new rows alone")
