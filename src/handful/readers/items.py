"""What every reader returns: items counted from 0, one row of features each."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from handful.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

    from handful.estimators.selection import Selection


@dataclass(frozen=True)
class ReadOptions:
    """The user's choices on how to read. Each reader uses those that apply to it."""

    model: str | None = None  # a pretrained model's name or folder
    embeddings: Path | None = None  # the user's own features, one row per item
    by: str | None = None  # "folder" or a column's name; fills `Items.groups`
    start: float | None = None  # seconds
    end: float | None = None
    crop: tuple[int, int, int, int] | None = None  # x, y, width, height in the upright picture
    text_column: str | None = None
    ignore: tuple[str, ...] = ()  # columns to leave out
    encoding: dict[str, Any] | None = None  # an earlier `Items.encoding`, to get features in its space

    def record(self) -> dict[str, Any]:
        """The options that the user gave, as JSON."""
        given = {name: value for name, value in vars(self).items() if value not in (None, ())}
        return json.loads(
            json.dumps({name: given[name] for name in given if name != "encoding"}, default=str)
        )


class Loss(str):
    """A note that part of the input went unused. Unlike a routine note, it is also a warning."""


@dataclass(frozen=True)
class Skipped:
    """A file that could not be read."""

    path: str
    reason: str


@dataclass(frozen=True)
class ColumnUse:
    """How one column of a table became features."""

    name: str
    use: str  # in the user's words, such as "number, standardised" or "ignored: an id"
    features: range  # its columns in `Items.features`; empty when ignored


@dataclass(frozen=True)
class Clip:
    """One video's frames among the items."""

    path: str
    items: range
    times: np.ndarray  # seconds, one per item
    end: float  # when the last frame stops showing


@dataclass(kw_only=True, eq=False)
class Items(ABC):
    """A collection that was read, and how to select from it."""

    kind: ClassVar[str]  # "array", "table", "text", "images" or "video"
    noun: ClassVar[str]  # one item in the user's words: "row", "text", "image" or "frame"

    features: Any  # anything `handful.select` takes
    metric: str = "euclidean"
    outliers: str = "exclude"  # the policy that suits this kind, unless the user names one
    sample_weight: np.ndarray | None = None  # importance for selecting; reported weights still count items
    unfit: np.ndarray | None = None  # items never to pick, such as black frames
    groups: np.ndarray | None = None  # one label per item
    encoding: dict[str, Any] = field(default_factory=dict)  # JSON that fixes the feature space
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # sentences for the report
    columns: list[ColumnUse] = field(default_factory=list)
    clips: list[Clip] = field(default_factory=list)

    def __len__(self) -> int:
        return int(self.features.shape[0])

    def suggest_k(self) -> int | str:
        """How many to pick when the user does not say."""
        return "auto"

    def polish(self, selection: Selection, fixed: np.ndarray) -> Selection:
        """Adjust the picks with what only this kind knows, leaving the items in `fixed` as they are."""
        return selection

    @abstractmethod
    def describe(self, positions: Sequence[int]) -> list[dict[str, Any]]:
        """The manifest fields of each item besides `index` and `weight`, such as `path`, `frame`, `time`.

        They include whatever `locate` needs to find the item again.
        """

    def locate(self, known: Sequence[dict[str, Any] | str]) -> list[int | None]:
        """Where each known item is now, or None if it is gone.

        A known item is a pick from an earlier manifest, or one line of a list that the user wrote.
        """
        raise InputError(f"earlier picks cannot be matched to {self.noun}s")

    @abstractmethod
    def preview(self, positions: Sequence[int], size: int) -> list[Image | str | dict[str, str]]:
        """Each item as people see it: an RGB picture within `size` pixels, a text, or a row's cells."""

    @abstractmethod
    def export(self, positions: Sequence[int], weights: Sequence[float], folder: Path) -> list[str]:
        """Write the picks in full under the empty `folder`; give each one's file, relative to `folder`.

        It is called before `preview`, so a reader can keep small copies of what was slow to load.
        """
