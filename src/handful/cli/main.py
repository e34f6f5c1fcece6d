"""Run a command: data to stdout, messages to stderr, and an exit code that tells failures apart."""

import io
import json
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import handful
from handful.cli.parser import build_parser
from handful.errors import HandfulWarning, InputError
from handful.progress import show_progress

FAILED, BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line `arguments`, and return the exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = vars(build_parser().parse_args(arguments))
        with show_progress(sys.stderr.isatty()), warnings.catch_warnings():
            warnings.simplefilter("always", HandfulWarning)
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            _run(options)
        sys.stdout.flush()
    except InputError as error:
        return _fail(str(error), BAD_INPUT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails too
        return PIPE_CLOSED
    except OSError as error:
        return _fail(f"{error.filename or 'cannot finish'}: {error.strerror or error}", FAILED)
    except MemoryError:
        return _fail("out of memory", FAILED)
    except KeyboardInterrupt:
        _say("interrupted")
        return INTERRUPTED
    return 0


def _run(options: dict[str, Any]) -> None:
    from handful.cli.listing import list_columns, list_picks

    command, as_json, out = options.pop("command"), options.pop("json", False), Path(options["out"])
    if command == "demo":
        from handful.jobs.demo import run_demo

        manifest = run_demo(out)
        print(out / manifest["picture"], out / manifest["report"], sep="\n")
        return
    if command == "pick":
        manifest, listing = handful.pick(**options).manifest, list_picks
    else:
        manifest, listing = handful.rank_columns(options.pop("table"), **options).manifest, list_columns
    print(json.dumps(manifest, indent=2) if as_json else listing(manifest))
    if sys.stderr.isatty():
        _say(f"the report is {out / manifest['report']}")


def _say(message: str) -> None:
    from handful.cli.listing import one_line

    print(f"handful: {one_line(message)}", file=sys.stderr)


def _fail(message: str, code: int) -> int:
    _say(f"error: {message}")
    return code
