"""A selection in the manifest's terms: records of picks, outliers and the time spans that picks stand for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from handful.estimators.selection import Selection
from handful.readers.items import Items

if TYPE_CHECKING:
    from PIL.Image import Image

_MOST_OUTLIERS = 1000
_MOST_SPANS = 100  # of one pick


@dataclass
class Entry:
    """An item that the manifest names."""

    record: dict[str, Any]
    position: int | None  # among the items just read; None if it is from an earlier batch
    preview: Image | str | dict[str, str] | None = None  # kept from that batch


@dataclass(frozen=True)
class Overview:
    """The rows that the charts draw."""

    features: Any
    selection: Selection
    sample_weight: np.ndarray | None


@dataclass(kw_only=True)
class Outcome:
    """All that a run found, ready to write."""

    items: Items
    selection: Selection
    picks: list[Entry]
    earlier: list[Entry] = field(default_factory=list)  # what the picks complement
    removed: list[Entry] = field(default_factory=list)  # picks that a state gave up
    labels: np.ndarray  # per item, the position of its pick in `picks + earlier`, or -1
    overview: Overview
    fields: dict[str, Any]  # the manifest's account of the run
    notes: list[str] = field(default_factory=list)  # why the result differs from what was asked
    first_index: int = 0  # of the items just read, among all that a state has seen
    export: Callable[[Path, Path], Sequence[str | None]] | None = None  # a state's, in place of the items'

    def __post_init__(self) -> None:
        self.notes[:0] = self.selection.notes
        flagged = self.selection.outliers[:_MOST_OUTLIERS].tolist()
        self.outliers = describe(self.items, flagged, self.first_index)
        for entry, score in zip(self.outliers, self.selection.outlier_scores[flagged], strict=True):
            if score:  # SMRS scores no rows
                entry.record["score"] = float(f"{np.nan_to_num(score):.4g}")
        if self.items.clips:
            _add_spans(self.items, self.labels, self.picks + self.earlier)

    def manifest(self) -> dict[str, Any]:
        """The manifest's fields, apart from those that name the report's files."""
        optional = {
            "earlier": [entry.record for entry in self.earlier],
            "column_uses": [{"name": column.name, "use": column.use} for column in self.items.columns],
        }
        return {
            "kind": self.items.kind,
            "n_items": len(self.items),
            **self.fields,
            "picks": [entry.record for entry in self.picks],
            **{key: value for key, value in optional.items() if value},
            "n_outliers": len(self.selection.outliers),
            "outliers": [entry.record for entry in self.outliers],
            "skipped": [asdict(file) for file in self.items.skipped],
            "errors": [float(f"{error:.6g}") for error in self.selection.errors],
            "notes": [*self.notes, *map(str, self.items.notes)],
        }


def describe(items: Items, positions: Sequence[int], first_index: int = 0) -> list[Entry]:
    """An entry for each of the items at `positions`."""
    records = items.describe(positions) if len(positions) else []
    entries = []
    for position, record in zip(positions, records, strict=True):
        group = {} if items.groups is None else {"group": str(items.groups[position])}
        entries.append(Entry({"index": first_index + position, **record, **group}, position))
    return entries


def arrange(
    kind: str, ranked: list[Entry], weights: np.ndarray, labels: np.ndarray, n_earlier: int = 0
) -> tuple[list[Entry], list[Entry], np.ndarray]:
    """Split entries in order of rank into the picks and the `n_earlier` before them, and relabel to match.

    Each record gains its weight, and each pick its rank. Frames are put in time order.
    """
    for place, (entry, weight) in enumerate(zip(ranked, weights.tolist(), strict=True)):
        rank = {"rank": place - n_earlier + 1} if place >= n_earlier else {}
        entry.record = {"index": entry.record["index"], "weight": weight, **rank, **entry.record}
    order = list(range(n_earlier, len(ranked)))
    if kind == "video":
        order.sort(key=lambda place: ranked[place].record["index"])
    new_label = np.append(np.argsort([*order, *range(n_earlier)]), -1)
    labels = new_label.astype(np.int16 if len(ranked) < 2**15 else np.int32)[labels]
    return [ranked[place] for place in order], ranked[:n_earlier], labels


def nearest_members(outcome: Outcome, n_picks: int, most: int) -> list[list[int]]:
    """For each of the first picks, the positions of the items nearest to it.

    A frame's nearest are its neighbours in time, so for video each stretch of a pick's frames gives one.
    """
    order = np.argsort(outcome.labels, kind="stable")
    starts = np.searchsorted(outcome.labels[order], np.arange(n_picks + 1, dtype=outcome.labels.dtype))
    distances, found = outcome.selection.distances, []
    for label, entry in enumerate(outcome.picks[:n_picks]):
        members = order[starts[label] : starts[label + 1]]
        members = members[members != entry.position]
        if len(members) > most and outcome.items.clips:
            members = np.array([part[distances[part].argmin()] for part in np.array_split(members, most)])
        elif not outcome.items.clips:
            if len(members) > most:
                members = members[np.argpartition(distances[members], most)[:most]]
            members = members[np.argsort(distances[members], kind="stable")]
        found.append(members.tolist())
    return found


def _add_spans(items: Items, labels: np.ndarray, entries: list[Entry]) -> None:
    """Give each record the stretches of video that it stands for, or the longest of them."""
    spans: list[list[dict[str, Any]]] = [[] for _ in entries]
    for clip in items.clips:
        own = labels[clip.items.start : clip.items.stop]
        firsts = np.flatnonzero(np.diff(own, prepend=-2))
        edges = np.round([*clip.times[firsts], clip.end], 6).tolist()
        for label, start, end in zip(own[firsts].tolist(), edges, edges[1:], strict=False):
            if label >= 0:
                spans[label].append({"path": clip.path, "start": start, "end": end})
    for entry, found in zip(entries, spans, strict=True):
        longest = sorted(np.argsort([span["start"] - span["end"] for span in found])[:_MOST_SPANS])
        entry.record |= {"spans": [found[place] for place in longest], "n_spans": len(found)}
