"""`handful.pick`: from files to picks and a report, in one call."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from handful.errors import HandfulWarning, InputError
from handful.estimators.selection import Selection
from handful.jobs.choose import Settings, choose, notes_not_warnings
from handful.jobs.earlier import Earlier, read_earlier
from handful.jobs.inputs import WORDS, classify
from handful.jobs.outcome import Outcome, Overview, arrange, describe
from handful.ledger import read_manifest
from handful.readers.items import Items, Loss, ReadOptions
from handful.report.folder import ResultFolder, check_folder, exported_files, is_result_path, new_manifest
from handful.report.names import item_name
from handful.report.page import count

PathLike = str | os.PathLike[str]

_PICKS_IN_REPR = 10


@dataclass(frozen=True, eq=False, repr=False)
class PickResult:
    """What `pick` found.

    Attributes
    ----------
    manifest : the content of `selection.json`.
    labels : per item, its pick's position in `picks` (earlier picks follow those), or -1 for an outlier.
    selection : the `Selection` behind the result, in order of rank, with per-item distances and scores.
    folder : where the result was written, if it was.
    """

    manifest: dict[str, Any]
    labels: np.ndarray
    selection: Selection
    folder: Path | None

    @property
    def picks(self) -> list[dict[str, Any]]:
        """Each pick's `index`, `weight` and `rank`, and what names it, like `path`, `frame` and `time`."""
        return self.manifest["picks"]

    @property
    def indices(self) -> np.ndarray:
        """The picks' positions among the items, in the order of `picks`."""
        return np.array([pick["index"] for pick in self.picks], dtype=np.intp)

    @property
    def outliers(self) -> list[dict[str, Any]]:
        """The strangest items, each with its `index`, `score` and name."""
        return self.manifest["outliers"]

    @property
    def skipped(self) -> list[dict[str, str]]:
        """The `path` and `reason` of each file that could not be read."""
        return self.manifest["skipped"]

    @property
    def report(self) -> Path | None:
        """The HTML page, if the result was written."""
        return None if self.folder is None else self.folder / self.manifest["report"]

    def __len__(self) -> int:
        return len(self.picks)

    def __repr__(self) -> str:
        lines = [f"PickResult: {count(len(self), 'pick')}, {count(self.manifest['n_outliers'], 'outlier')}"]
        lines += [f"  {item_name(p)} stands for {p['weight']:,}" for p in self.picks[:_PICKS_IN_REPR]]
        return "\n".join(lines + ["  ..."] * (len(self) > _PICKS_IN_REPR))


def pick(
    inputs: PathLike | Sequence[PathLike],
    k: int | None = None,
    *,
    out: PathLike | None = None,
    mode: str | None = None,
    alpha: float | None = None,
    metric: str | None = None,
    outliers: str | None = None,
    min_group_size: int | None = None,
    seed: int | None = None,
    start: float | None = None,
    end: float | None = None,
    crop: tuple[int, int, int, int] | None = None,
    model: PathLike | None = None,
    embeddings: PathLike | None = None,
    by: str | None = None,
    text_column: str | None = None,
    ignore: str | Sequence[str] = (),
    after: PathLike | None = None,
    state: PathLike | None = None,
    scheduler: str | None = None,
) -> PickResult:
    """Pick the few frames, images, texts or rows that stand for all those in `inputs`.

    Parameters
    ----------
    inputs : files or folders of one kind: videos, images, tables, text files or `.npy` arrays.
    k : how many to pick, for each group with `by`. By default a number that suits the data.
    out : a folder for `selection.json`, the picks and `report.html`. By default nothing is written.
    mode : "typical" (the default), "spanning", "extreme", or "smrs" for the convex program, with its `alpha`.
    metric, outliers, min_group_size, seed : as in `select`. Each kind of input has its own defaults.
    start, end, crop : the seconds of video to read, and the `(x, y, width, height)` to look at.
    model : a pretrained model's name or folder, for pictures or texts.
    embeddings : a `.npy` file of your own features, one row per item.
    by : "folder", or a table's column, to pick within each group.
    text_column : read a table as the texts in this column.
    ignore : a table's columns to leave out.
    after : an earlier result's folder, or a file that lists items. The k new picks complement them.
    state : a file that keeps a set current. The inputs are a new batch, and the picks cover all batches.
    scheduler : the address of a Dask scheduler whose workers can read the `.npy` input.

    Raises `InputError` for input that cannot be used or an option that does not apply to it. Warns with
    `HandfulWarning` of input that went unused, or of fewer picks than k.
    """
    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(path) for path in inputs]
    folder = None if out is None else Path(out)
    settings = Settings(k, mode, alpha, metric, outliers, min_group_size, seed)
    options = ReadOptions(
        model=None if model is None else os.fspath(model),
        embeddings=None if embeddings is None else Path(embeddings),
        by=by,
        start=start,
        end=end,
        crop=crop,
        text_column=text_column,
        ignore=(ignore,) if isinstance(ignore, str) else tuple(ignore),
    )
    source = classify(paths)
    source.check(options)
    if scheduler is not None and source.kind != "array":
        raise InputError(f"--scheduler does not apply to {WORDS[source.kind]}, only to .npy arrays")
    _refuse_together("--state", state, {"--after": after, "--by": by, "--scheduler": scheduler})
    _refuse_together("--mode smrs", mode == "smrs" or None, {"--after": after, "--by": by, "--state": state})
    if folder is not None:
        check_folder(folder, continues=after is not None)
        if state is not None and is_result_path(Path(state), folder):
            raise InputError(f"the result goes to {state}, so the state file needs another name")
    keep = [*paths, *(Path(path) for path in (embeddings, after) if path is not None)]

    if state is not None:
        from handful.jobs.current import add_batch

        with add_batch(Path(state), source, options, settings) as outcome:
            manifest = _write(outcome, paths, options, folder, keep)
    else:
        earlier = None if after is None else read_earlier(Path(after), of_table=source.kind == "table")
        outcome = pick_items(source.read(options), settings, earlier, folder, scheduler)
        continues = False
        if earlier is not None and folder is not None:
            continues = earlier.is_in(folder) or _remembers(outcome, folder)
            if earlier.path.resolve().is_relative_to(folder.resolve()):
                keep += exported_files(folder)
        manifest = _write(outcome, paths, options, folder, keep, continues)
    _warn(outcome)
    return PickResult(manifest, outcome.labels, outcome.selection, folder)


def pick_items(
    items: Items,
    settings: Settings,
    earlier: Earlier | None = None,
    out: Path | None = None,
    scheduler: str | None = None,
) -> Outcome:
    """Select from items that are already read."""
    fixed, missing = ({}, []) if earlier is None else earlier.locate(items, out)
    with notes_not_warnings():
        selection = choose(items, settings, list(fixed), scheduler)
    weights = np.bincount(selection.labels + 1, minlength=len(selection) + 1)[1:]
    ranked = describe(items, selection.indices.tolist())
    picks, before, labels = arrange(items.kind, ranked, weights, selection.labels, len(fixed))
    for entry in before:
        if file := fixed[entry.record["index"]]:
            entry.record["file"] = file
    fields: dict[str, Any] = {"settings": settings.record(items)}
    notes = []
    if missing:
        fields["earlier_missing"] = missing
        example = missing[0] if isinstance(missing[0], str) else missing[0].get("path")
        such_as = f", such as {example}" if example else ""
        notes.append(f"The inputs lack {count(len(missing), 'earlier pick')}{such_as}.")
    return Outcome(
        items=items,
        selection=selection,
        picks=picks,
        earlier=before,
        labels=labels,
        overview=Overview(items.features, selection, items.sample_weight),
        fields=fields,
        notes=notes,
    )


def _remembers(outcome: Outcome, folder: Path) -> bool:
    """Whether `outcome` complements all that the result in `folder` did, as when a batch is tried again."""
    previous = read_manifest(folder) or {}
    if previous.get("kind") != outcome.items.kind or not previous.get("earlier"):
        return False
    return set(outcome.items.locate(previous["earlier"])) <= {entry.position for entry in outcome.earlier}


def _refuse_together(option: str, value: object, others: dict[str, object]) -> None:
    for other, given in others.items():
        if value is not None and given is not None:
            raise InputError(f"{other} does not apply with {option}")


def _write(
    outcome: Outcome,
    paths: list[Path],
    options: ReadOptions,
    out: Path | None,
    keep: list[Path],
    continues: bool = False,
) -> dict[str, Any]:
    outcome.fields = {"inputs": [str(path) for path in paths], **outcome.fields}
    outcome.fields["settings"] |= options.record()
    if out is None:
        return new_manifest(outcome.manifest())
    from handful.jobs.present import write_outcome

    with ResultFolder(out, keep, continues) as folder:
        return write_outcome(outcome, folder)


def _warn(outcome: Outcome) -> None:
    notes = [*outcome.notes, *(note for note in outcome.items.notes if isinstance(note, Loss))]
    if skipped := outcome.items.skipped:
        notes.append(f"Skipped {count(len(skipped), 'file')}, such as {skipped[0].path}: {skipped[0].reason}")
    for note in notes:
        warnings.warn(note, HandfulWarning, stacklevel=3)
