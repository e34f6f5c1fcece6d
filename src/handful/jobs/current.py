"""Keep a set current: feed a batch to a saved state, and tell what was added and removed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from handful.errors import InputError
from handful.estimators.select import describe_picks
from handful.estimators.selection import Selection
from handful.estimators.stream import Stream
from handful.jobs.batches import remember, unseen
from handful.jobs.choose import Settings, notes_not_warnings
from handful.jobs.inputs import WORDS, Inputs
from handful.jobs.kept import export_kept, keep_contents, preview_kept
from handful.jobs.outcome import Entry, Outcome, Overview, arrange, describe
from handful.jobs.state import State, load_state, saving_state
from handful.readers.items import Items, ReadOptions

_OF_SELECTING = ("k", "mode", "metric", "outliers", "min_group_size", "seed")
_OF_READING = ("model", "text_column", "ignore", "crop")
_THUMBNAIL, _PICTURE = 128, 480  # pixels kept of a retained item, and of a pick


@contextmanager
def add_batch(path: Path, source: Inputs, options: ReadOptions, settings: Settings) -> Iterator[Outcome]:
    """Give the outcome of one more batch. The state file moves on only if the body succeeds."""
    stamp = _stamp(path)
    state = load_state(path)
    if state.batches:
        if source.kind != state.kind:
            raise InputError(
                f"{path} keeps a set of {WORDS[state.kind]}, so it cannot take {WORDS[source.kind]}"
            )
        options, settings = _inherit(state, path, options, settings)
    source, digests = unseen(source, options, state)
    items = source.read(options)
    n_features = int(items.features.shape[1])
    if state.batches and n_features != state.n_features:
        raise InputError(f"this batch has {n_features:,} columns, but {path} has {state.n_features:,}")
    if not state.batches:
        shared = {name: value for name, value in options.record().items() if name in _OF_READING}
        state = State(source.kind, n_features, settings.record(items) | shared, items.encoding)

    outcome = _update(state, items, settings)
    unread = {Path(file.path) for file in items.skipped}
    remember(state, {file: digest for file, digest in digests.items() if file not in unread}, options)
    with saving_state(state, path):
        if _stamp(path) != stamp:
            raise InputError(f"another run changed {path} meanwhile; feed this batch again")
        yield outcome


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


def _inherit(
    state: State, path: Path, options: ReadOptions, settings: Settings
) -> tuple[ReadOptions, Settings]:
    """The first batch's options hold for every batch. They may be repeated, but not changed."""
    given = options.record() | vars(settings)
    for name in (*_OF_SELECTING, *_OF_READING):
        if given.get(name) not in (None, state.settings.get(name)):
            flag = "-k" if name == "k" else f"--{name.replace('_', '-')}"
            was = f"with {flag} {state.settings[name]}" if name in state.settings else f"without {flag}"
            raise InputError(f"{path} was started {was}, and every batch must share that")
    saved = {
        name: tuple(value) if isinstance(value, list) else value for name, value in state.settings.items()
    }
    reading: dict[str, Any] = {name: saved[name] for name in _OF_READING if name in saved}
    selecting: dict[str, Any] = {name: saved[name] for name in _OF_SELECTING if name in saved}
    return replace(options, encoding=state.encoding, **reading), Settings(**selecting)


def _update(state: State, items: Items, settings: Settings) -> Outcome:
    if state.batches:
        stream = Stream.from_arrays(state.stream)
    else:
        stream = Stream(settings.k or items.suggest_k(), **settings.arguments(items))
    first, before = stream.n_seen, _Shelf(items.kind, state.records, state.contents, stream.rows)
    with notes_not_warnings():
        selection = stream.update(items.features, sample_weight=items.sample_weight, exclude=items.unfit)
    _retain(state, stream, items, selection, first)
    now = _Shelf(items.kind, state.records, state.contents, stream.rows)

    places = np.searchsorted(stream.positions, selection.indices)
    overview = _overview(state, stream, places)
    weights = selection.weights
    if items.kind == "video":  # these weigh importance, so count the frames that the retained ones stand for
        counts = np.bincount(overview.selection.labels + 1, state.stream["counts"], len(places) + 1)
        weights = counts[1:] * stream.n_seen / counts.sum()
    added = sorted(stream.history[-1].added.tolist())
    removed = [before.entry(index, first) for index in stream.history[-1].removed.tolist()]
    ranked = [now.entry(index, first) for index in selection.indices.tolist()]
    for pick, is_new in zip(ranked, np.isin(selection.indices, added).tolist(), strict=True):
        pick.record["added"] = is_new
    picks, _, labels = arrange(items.kind, ranked, _whole_numbers(weights), selection.labels)

    state.batches.append({"n_items": len(items), "n_added": len(added), "n_removed": len(removed)})
    account = {
        "n_seen": stream.n_seen,
        "first_index": first,
        "added": added,
        "removed": [entry.record for entry in removed],
        "batches": state.batches,
    }
    return Outcome(
        items=items,
        selection=selection,
        picks=picks,
        removed=removed,
        labels=labels,
        fields={"settings": dict(state.settings), "state": account},
        first_index=first,
        overview=overview,
        export=partial(export_kept, items, picks, [state.contents[i] for i in places], stream.rows[places]),
    )


class _Shelf:
    """The retained items at one moment."""

    def __init__(self, kind: str, records: list[dict[str, Any]], contents: list[bytes], rows: Any) -> None:
        self.kind, self.records, self.contents, self.rows = kind, records, contents, rows
        self.places = {record["index"]: place for place, record in enumerate(records)}

    def entry(self, index: int, first: int) -> Entry:
        place = self.places[index]
        record = self.records[place].copy()
        if index >= first:
            return Entry(record, index - first)
        return Entry(record, None, preview_kept(self.kind, record, self.contents[place], self.rows[place]))


def _retain(state: State, stream: Stream, items: Items, selection: Selection, first: int) -> None:
    """Bring the state's records and contents in step with the rows that the stream now retains."""
    old = np.flatnonzero(np.isin([record["index"] for record in state.records], stream.positions))
    new = (stream.positions[len(old) :] - first).tolist()
    picked = [index - first for index in selection.indices.tolist() if index >= first]
    contents = dict(zip(new, keep_contents(items, new, _THUMBNAIL), strict=True))
    contents.update(zip(picked, keep_contents(items, picked, _PICTURE), strict=True))
    state.stream = stream.to_arrays()
    state.records = [state.records[i] for i in old] + [entry.record for entry in describe(items, new, first)]
    state.contents = [state.contents[i] for i in old] + list(contents.values())
    flagged = np.intersect1d([*state.outliers, *(selection.outliers + first)], stream.positions)
    state.outliers = flagged.astype(int).tolist()


def _overview(state: State, stream: Stream, picks: np.ndarray) -> Overview:
    """The retained rows, which are a weighted sample of all batches."""
    weights, outliers = state.stream["weights"], np.searchsorted(stream.positions, state.outliers)
    selection = describe_picks(stream.rows, picks, metric=stream.metric, outliers=outliers)
    return Overview(stream.rows, replace(selection, mode=stream.mode), weights)


def _whole_numbers(weights: np.ndarray) -> np.ndarray:
    """Round each, keeping their sum."""
    return np.diff(np.floor(np.cumsum(weights) + 0.5), prepend=0).astype(int)
