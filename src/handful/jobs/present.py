"""Write an outcome: the exported picks, the per-item arrays, the contact sheet, the page and the manifest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from handful.drawing.charts import error_curve, weight_bars
from handful.drawing.timeline import clock, timeline
from handful.estimators.plotting import errors_against_random, map_chart
from handful.jobs.outcome import Entry, Outcome, describe, nearest_members
from handful.progress import track
from handful.readers.arrays import npy_bytes
from handful.report import page
from handful.report.folder import ResultFolder
from handful.report.names import item_name
from handful.report.page import Card, Gallery, Shown, count

_PICTURES = ("images", "video")
_MOST_SHOWN = 200  # picks on the page and the sheet
_MOST_EXPLAINED = 60  # picks shown with their members
_MOST_BESIDE = 24  # outliers, earlier picks or removed picks
_MOST_CLIPS = 50
_MEMBERS = 4
_LARGE, _MEDIUM, _SMALL = 480, 240, 128  # pixels

_ERROR_TO = {
    "typical": "its nearest pick",
    "spanning": "the picks' affine hull",
    "smrs": "the picks' affine hull",
    "extreme": "the picks' convex hull",
}


def write_outcome(outcome: Outcome, folder: ResultFolder) -> dict[str, Any]:
    """Publish `outcome` in `folder`, and return its manifest."""
    _export(outcome, folder)
    names = {"labels_file": folder.write("labels.npy", npy_bytes(outcome.labels))}
    if len(outliers := outcome.selection.outliers):
        names["outliers_file"] = folder.write("outliers.npy", npy_bytes(outliers + outcome.first_index))
    manifest = outcome.manifest()
    for _ in track([None], "writing the report", unit="page"):
        report = _page(outcome, manifest)
        if outcome.items.kind in _PICTURES and report.picks.cards:
            from handful.report import sheet

            names["contact_sheet"] = folder.write(sheet.NAME, sheet.contact_sheet(report.picks.cards))
        names["report"] = folder.write(page.NAME, report.render())
    return folder.publish(manifest | names)


def _export(outcome: Outcome, folder: ResultFolder) -> None:
    """Pictures go into a subfolder. Other kinds make a file or two, which go beside the manifest."""
    scratch, picks = folder.scratch() / "picks", outcome.picks
    scratch.mkdir()
    files: Sequence[str | None] = []
    if outcome.export is not None:
        files = outcome.export(folder.path, scratch)
    elif picks:
        files = outcome.items.export(_positions(picks), [entry.record["weight"] for entry in picks], scratch)
    if outcome.items.kind in _PICTURES:
        subfolder = folder.adopt(scratch, scratch.name)
        names = {file: f"{subfolder}/{file}" for file in files}
    else:
        names = {path.name: folder.adopt(path, path.name) for path in sorted(scratch.iterdir())}
    for entry, file in zip(picks, files, strict=True):
        if file is not None:
            entry.record["file"] = names[file]


def _page(outcome: Outcome, manifest: dict[str, Any]) -> page.PicksPage:
    items, settings, state = outcome.items, manifest["settings"], manifest.get("state")
    n_seen = state["n_seen"] if state else len(items)
    tags = [f"mode: {settings['mode']}", f"metric: {settings['metric']}"]
    tags += [f"{name}: {settings[name]}" for name in ("model", "by") if name in settings]
    tags.append(count(manifest["n_outliers"], "outlier"))
    if items.skipped:
        tags.append(count(len(items.skipped), "skipped file"))
    if state:
        changes = f"{len(state['added']):,} added, {len(state['removed']):,} removed"
        tags.insert(0, f"batch {len(state['batches'])}: {count(len(items), items.noun)}, {changes}")
    if len(items.clips) > _MOST_CLIPS:
        tags.append(f"timelines of {_MOST_CLIPS} of {len(items.clips):,} videos")
    sources = manifest["inputs"]
    return page.PicksPage(
        title=f"{len(outcome.picks):,} {'more ' * bool(outcome.earlier)}of {count(n_seen, items.noun)}",
        source=", ".join(sources[:3]) + (f" and {len(sources) - 3:,} more" if len(sources) > 3 else ""),
        tags=tags,
        notes=manifest["notes"],
        picks=_picks(outcome, n_seen),
        galleries=_other_galleries(outcome),
        timelines=_timelines(outcome),
        charts=_charts(outcome, settings["metric"]),
        chart_note=f"The error is each {items.noun}'s squared distance to {_ERROR_TO[settings['mode']]}, "
        "over the total variance. Large collections are sampled.",
        listings=[page.column_uses(manifest.get("column_uses", [])), page.skipped_files(manifest["skipped"])],
    )


def _picks(outcome: Outcome, n_seen: int) -> Gallery:
    items, entries = outcome.items, outcome.picks[:_MOST_SHOWN]
    members = nearest_members(outcome, min(len(entries), _MOST_EXPLAINED), _MEMBERS)
    flat = [position for positions in members for position in positions]
    near = iter(_show(outcome, describe(items, flat, outcome.first_index), _SMALL))
    heaviest = max([1, *(entry.record["weight"] for entry in entries)])
    cards = _cards(outcome, entries, _LARGE if len(entries) <= _MOST_EXPLAINED else _MEDIUM, first_label=0)
    for label, (card, entry) in enumerate(zip(cards, entries, strict=True)):
        weight = entry.record["weight"]
        cards[label] = replace(
            card,
            percent=_percent(weight / n_seen),
            share=weight / heaviest,
            facts=_spans_in_words(entry.record) if entry.record.get("spans") else "",
            members=[next(near) for _ in members[label]] if label < len(members) else [],
        )
    order = "In time order" if items.clips else "Most important first"
    lead = f"{order}, each with the number of {items.noun}s that it stands for"
    if items.clips:
        lead += " and near frames from across that time."
    elif cards and isinstance(cards[0].item.preview, dict):
        lead += ". Open a row to see the nearest of them."
    else:
        lead += " and the nearest of them."
    return Gallery("picks", "The picks", lead + _rest(len(cards), len(outcome.picks)), cards)


def _other_galleries(outcome: Outcome) -> list[Gallery]:
    noun, n_outliers = outcome.items.noun, len(outcome.selection.outliers)
    kept = outcome.fields["settings"]["outliers"] == "keep"
    about_outliers = f"Far from all other {noun}s, strangest first."
    if not n_outliers:
        about_outliers = f"None: unusual {noun}s were kept with the rest." if kept else "None were found."
    sections = [
        (
            "earlier",
            "Earlier picks",
            "The new picks complement these.",
            outcome.earlier,
            len(outcome.earlier),
        ),
        ("removed", "Removed", "These were picks before this batch.", outcome.removed, len(outcome.removed)),
        ("outliers", "Outliers", about_outliers, outcome.outliers, n_outliers),
    ]
    galleries = []
    for anchor, title, lead, entries, total in sections:
        if total or anchor == "outliers":
            first_label = len(outcome.picks) if anchor == "earlier" else None
            cards = _cards(outcome, entries[:_MOST_BESIDE], _MEDIUM, first_label)
            galleries.append(Gallery(anchor, title, lead + _rest(len(cards), total), cards))
    return galleries


def _cards(outcome: Outcome, entries: Sequence[Entry], size: int, first_label: int | None) -> list[Card]:
    cards = []
    for place, (entry, shown) in enumerate(zip(entries, _show(outcome, entries, size), strict=True)):
        record, heading = entry.record, ""
        if "score" in record:
            heading = f"score {record['score']:,.1f}"
        elif "weight" in record:
            heading = count(record["weight"], outcome.items.noun)
        label = None if first_label is None else first_label + place
        badge = "new" if record.get("added") else record.get("group", "")
        cards.append(Card(shown, heading, label, badge=page.shorten(badge, 24), file=record.get("file")))
    return cards


def _show(outcome: Outcome, entries: Sequence[Entry], size: int) -> list[Shown]:
    positions = _positions(entries)
    fresh = dict(zip(positions, outcome.items.preview(positions, size), strict=True)) if positions else {}
    shown = []
    for entry in entries:
        preview = entry.preview if entry.position is None else fresh[entry.position]
        shown.append(Shown(item_name(entry.record, short=True), "" if preview is None else preview))
    return shown


def _positions(entries: Sequence[Entry]) -> list[int]:
    return [entry.position for entry in entries if entry.position is not None]


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else f"{100 * share:.1g}%" if share >= 1e-4 else "<0.01%"


def _rest(n_shown: int, total: int) -> str:
    return f" The first {n_shown} of {total:,} are shown." if n_shown < total else ""


def _spans_in_words(record: dict[str, Any]) -> str:
    longest = sorted(record["spans"], key=lambda span: span["start"] - span["end"])[:2]
    spans = [span for span in record["spans"] if span in longest]
    more = f" and {record['n_spans'] - len(spans):,} shorter" if record["n_spans"] > len(spans) else ""
    times = ", ".join(f"{clock(span['start'])} to {clock(span['end'])}" for span in spans)
    return f"Rank {record['rank']}. Stands for {times}{more}."


def _timelines(outcome: Outcome) -> list[tuple[str, str]]:
    bands, entries = [], outcome.picks + outcome.earlier
    for clip in outcome.items.clips[:_MOST_CLIPS]:
        picks = [
            (label, entry.position - clip.items.start)
            for label, entry in enumerate(entries)
            if entry.position is not None and entry.position in clip.items
        ]
        if len(clip.items):
            labels = outcome.labels[clip.items.start : clip.items.stop]
            bands.append((clip.path, timeline(clip.times, clip.end, labels, picks[:_MOST_SHOWN])))
    return bands


def _charts(outcome: Outcome, metric: str) -> list[str]:
    view, n_earlier = outcome.overview, len(outcome.earlier)
    curves = errors_against_random(
        view.features, view.selection, metric=metric, sample_weight=view.sample_weight, n_fixed=n_earlier
    )
    charts = [error_curve(*curves)]
    if not outcome.items.clips:  # on the page, earlier picks are numbered after the new ones
        picks, labels = np.roll(view.selection.indices, -n_earlier), view.selection.labels
        charts.append(map_chart(view.features, outcome.labels if n_earlier else labels, picks, metric))
    weights = np.array([entry.record["weight"] for entry in outcome.picks + outcome.earlier])
    return [*charts, weight_bars(weights, outcome.items.noun)]
