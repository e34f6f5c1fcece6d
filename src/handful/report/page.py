"""`report.html`: one file with no script and no request, whatever the size of the data."""

from __future__ import annotations

import base64
import io
import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import quote

from handful import __version__
from handful.drawing.figure import color

if TYPE_CHECKING:
    from PIL.Image import Image

NAME = "report.html"
_MOST_ROWS = 500
_MOST_COLUMNS = 40


@dataclass(frozen=True)
class Shown:
    """An item as the page shows it."""

    name: str
    preview: Image | str | dict[str, str]


@dataclass(frozen=True)
class Card:
    """A pick or an outlier."""

    item: Shown
    heading: str
    label: int | None = None  # a pick's position, which gives its number and colour
    share: float | None = None  # the length of its bar, from 0 to 1
    percent: str = ""
    badge: str = ""
    facts: str = ""
    file: str | None = None
    members: Sequence[Shown] = ()


@dataclass(frozen=True)
class Gallery:
    """A section of cards."""

    anchor: str
    title: str
    lead: str
    cards: Sequence[Card]


@dataclass(frozen=True)
class Listing:
    """A section that is a plain table. An empty one is left out."""

    anchor: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True, kw_only=True)
class Page:
    """What every report has. Only the charts are markup; every other string is escaped."""

    template: ClassVar[str]

    title: str
    source: str
    tags: Sequence[str] = ()
    notes: Sequence[str] = ()
    charts: Sequence[str] = ()
    chart_note: str = ""
    listings: Sequence[Listing] = ()

    def render(self) -> bytes:
        """The whole page, in UTF-8."""
        import jinja2

        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("handful.report"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters.update(
            brief=_brief,
            color=color,
            data_url=_data_url,
            link=lambda file: quote(os.fsencode(file)),
            number="{:,}".format,
            shorten=shorten,
            usual_shape=usual_shape,
        )
        page = environment.get_template(self.template).render(
            page=self, version=__version__, most_rows=_MOST_ROWS, most_columns=_MOST_COLUMNS
        )
        return page.encode(errors="replace")


@dataclass(frozen=True, kw_only=True)
class PicksPage(Page):
    """The report of `handful pick`."""

    template = "picks.html"

    picks: Gallery
    galleries: Sequence[Gallery] = ()  # outliers, earlier picks, removed picks
    timelines: Sequence[tuple[str, str]] = ()  # a video's name, and its band


def column_uses(uses: Sequence[dict[str, str]]) -> Listing:
    """The section on how each column of a table was read."""
    rows = [(use["name"], use["use"]) for use in uses]
    return Listing("uses", "How each column was used", ("Column", "Use"), rows)


def skipped_files(skipped: Sequence[dict[str, str]]) -> Listing:
    """The section on the files that could not be read."""
    rows = [(file["path"], file["reason"]) for file in skipped]
    return Listing("skipped", "Skipped files", ("File", "Reason"), rows)


def count(number: float, noun: str) -> str:
    """Such as `1 row` or `1,200 rows`."""
    return f"{round(number):,} {noun}{'' if round(number) == 1 else 's'}"


def shorten(text: str, most: int) -> str:
    """`text`, cut with an ellipsis if it has more than `most` characters."""
    return text if len(text) <= most else text[: most - 1] + "…"


def usual_shape(pictures: Sequence[Image]) -> float:
    """The width over the height of a box that suits most of the pictures."""
    return round(min(max(statistics.median(p.width / p.height for p in pictures), 0.55), 2.4), 3)


def _brief(value: Any) -> str:
    if isinstance(value, float):
        return f"{round(value, 9):.3g}"
    return "" if value is None else str(value)


def _data_url(picture: Image) -> str:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=82)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
