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
from handful.estimators.stream import Stream
from handful.jobs.batches import remember, unseen
from handful.jobs.choose import Settings, notes_not_warnings
from handful.jobs.inputs import WORDS, Inputs
from handful.jobs.kept import export_kept, keep_contents, preview_kept
from handful.jobs.outcome import Entry, Outcome, arrange, describe
from handful.jobs.state import State, load_state, saving_state
from handful.readers.items import Items, ReadOptions

_OF_SELECTING = ("k", "mode", "metric", "outliers", "min_group_size", "seed")
_OF_READING = ("model", "text_column", "ignore", "crop")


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
    first = stream.n_seen
    importance = None if items.sample_weight is None else items.sample_weight / items.sample_weight.mean()
    with notes_not_warnings():
        selection = stream.update(items.features, sample_weight=importance, exclude=items.unfit)
    change = stream.history[-1]

    records = {record["index"]: record for record in state.records}
    retained = np.sort(stream.positions).tolist()
    new = [index - first for index in retained if index >= first]
    if new:
        records |= {entry.record["index"]: entry.record for entry in describe(items, new, first)}
        contents = zip(new, keep_contents(items, new), strict=True)
        state.contents |= {str(first + position): content for position, content in contents}

    def entry(index: int) -> Entry:
        record = records[index].copy()
        if index >= first:
            return Entry(record, index - first)
        return Entry(record, None, preview_kept(items.kind, record, state.contents[str(index)]))

    ranked = [entry(index) for index in selection.indices.tolist()]
    removed = [entry(int(index)) for index in change.removed]
    added = {int(index) for index in change.added}
    for pick in ranked:
        pick.record["added"] = pick.record["index"] in added
    picks, _, labels = arrange(items.kind, ranked, np.rint(selection.weights).astype(int), selection.labels)

    state.stream = stream.to_arrays()
    state.records = [records[index] for index in retained]
    state.contents = {str(index): state.contents[str(index)] for index in retained}
    state.batches.append({"n_items": len(items), "n_added": len(added), "n_removed": len(removed)})
    account = {
        "n_seen": stream.n_seen,
        "first_index": first,
        "added": sorted(added),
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
        export=partial(export_kept, items, picks, state.contents),
    )
