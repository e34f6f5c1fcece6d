"""The commands and their options. Each option is the keyword of the same name in the Python call."""

import argparse
from typing import NoReturn

from handful import __version__
from handful.errors import InputError

_EXAMPLES = """examples:
  handful pick film.mp4 -k 9                   the frames that tell the story
  handful pick photos/ -k 50 -o batch1         what to label first
  handful pick photos/ -k 50 --after batch1    and what to label next
  handful pick tickets.csv --text-column body  the kinds of text in a column
  handful pick today.csv --state set.handful   keep a set current
  handful columns survey.xlsx -k 10            the columns that matter"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see '{self.prog} --help'")


def build_parser() -> argparse.ArgumentParser:
    """The parser of the whole command line."""
    parser = _Parser(
        prog="handful",
        description="See all by looking at a few: pick the real items that stand for the rest.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"handful {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    _add_pick(command("pick", "Pick the frames, images, texts or rows that stand for the rest."))
    _add_columns(command("columns", "Rank the columns of a table."))
    demo = command("demo", "Summarise a bundled set of digits, and draw the result.")
    demo.add_argument("-o", "--out", metavar="DIR", default="handful-demo", help="default: %(default)s")
    return parser


def _add_output(parser: argparse.ArgumentParser, what: str) -> None:
    add = parser.add_argument
    add("-k", type=int, metavar="N", help=f"how many {what} (default: a number that suits the data)")
    add("-o", "--out", metavar="DIR", default="handful-out", help="output folder (default: %(default)s)")
    add("--json", action="store_true", help="print selection.json instead of a list")


def _add_pick(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="videos, images, tables, .txt or .npy files, or folders"
    )
    _add_output(parser, "new picks")

    add = parser.add_argument_group("selecting").add_argument
    add(
        "--mode",
        choices=["typical", "spanning", "extreme", "smrs"],
        help="central, varied examples (the default); those that best rebuild the rest; "
        "the corners of the data; or the convex SMRS program",
    )
    add("--alpha", type=float, metavar="A", help="for smrs: larger keeps more (default: 5)")
    add("--metric", choices=["euclidean", "cosine"], help="default: what suits the input")
    add(
        "--outliers", choices=["exclude", "keep"], help="whether far-off items are set aside or can be picked"
    )
    add("--min-group-size", type=int, metavar="N", help="far-off groups this large are real, not outliers")
    add("--seed", type=int, metavar="N", help="default: 0")
    add("--by", metavar="folder|COLUMN", help="pick N from each folder, or for each value of a column")
    add("--after", metavar="DIR|LIST", help="complement an earlier result, or the items listed in a file")
    add("--state", metavar="FILE", help="add the input as a batch to the set that this file keeps")

    add = parser.add_argument_group("reading").add_argument
    add("--start", type=seconds, metavar="TIME", help="where to start in a video, as 90 or 1:30")
    add("--end", type=seconds, metavar="TIME", help="where to stop")
    add("--crop", type=box, metavar="X,Y,W,H", help="the part of each frame to look at, in pixels")
    add("--model", metavar="NAME|DIR", help="describe pictures or texts with a pretrained model")
    add("--embeddings", metavar="FILE", help="your own features: a .npy file with one row per item")
    add("--text-column", metavar="COLUMN", help="read a table as the texts in this column")
    add("--ignore", action="append", default=[], metavar="COLUMN", help="leave a column out (repeatable)")
    add("--scheduler", metavar="ADDRESS", help="read .npy input on this Dask cluster")


def _add_columns(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", metavar="TABLE", help="a .csv, .tsv, .parquet, .jsonl or .xlsx file")
    _add_output(parser, "columns to keep")
    add(
        "--method",
        choices=["rebuild", "jspca"],
        default="rebuild",
        help="those that best rebuild the others (the default), or joint sparse PCA",
    )
    add("--components", dest="n_components", type=int, metavar="N", help="for jspca (default: half of k)")
    add("--include", action="append", default=[], metavar="COLUMN", help="always keep a column (repeatable)")
    add("--exclude", action="append", default=[], metavar="COLUMN", help="rebuild a column but never keep it")
    add("--ignore", action="append", default=[], metavar="COLUMN", help="leave a column out (repeatable)")


def seconds(text: str) -> float:
    """A time given as seconds, `M:SS` or `H:MM:SS`."""
    parts = [float(part) for part in text.split(":")]
    if len(parts) > 3 or "-" in text or not all(part < float("inf") for part in parts):
        raise ValueError(text)
    return sum(part * 60**place for place, part in enumerate(reversed(parts)))


def box(text: str) -> tuple[int, int, int, int]:
    """A rectangle given as `X,Y,W,H`."""
    x, y, width, height = map(int, text.split(","))
    return x, y, width, height
