"""Earlier picks, which a new batch is to complement."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from handful.errors import InputError
from handful.ledger import MANIFEST, read_manifest
from handful.readers.items import Items
from handful.report.folder import FORMAT

Known = dict[str, Any] | str

_OF_ONE_RUN = ("rank", "weight", "spans", "n_spans", "file", "added")


@dataclass(frozen=True)
class Earlier:
    """An earlier result's picks, with all that it complemented in turn, or the lines of a list."""

    path: Path
    known: Sequence[Known]
    kind: str | None = None  # of the earlier result

    def locate(self, items: Items, out: Path | None) -> tuple[dict[int, str | None], list[Known]]:
        """The positions of those among `items`, each with its exported file in `out`; and those not found."""
        if self.kind not in (None, items.kind):
            raise InputError(f"{self.path} holds picks from {self.kind}, but the input is {items.kind}")
        same_folder = self.is_in(out)
        found: dict[int, str | None] = {}
        missing: list[Known] = []
        for known, position in zip(self.known, items.locate(self.known), strict=True):
            if position is not None:
                file = known.get("file") if same_folder and isinstance(known, dict) else None
                found.setdefault(int(position), file)
            elif isinstance(known, dict):
                missing.append({key: value for key, value in known.items() if key not in _OF_ONE_RUN})
            else:
                missing.append(known)
        if self.known and not found:
            raise InputError(
                f"none of the {len(self.known):,} earlier picks in {self.path} is among the inputs; "
                "give the files that they came from as well"
            )
        return found, missing

    def is_in(self, folder: Path | None) -> bool:
        """Whether the earlier result was written to `folder`."""
        return folder is not None and folder.resolve() == self.path.resolve()

    def exported(self) -> list[Path]:
        """The files that were written for the earlier picks."""
        return [
            self.path / known["file"] for known in self.known if isinstance(known, dict) and "file" in known
        ]


def read_earlier(path: Path) -> Earlier:
    """Read an output folder, its manifest, or a text file with one item a line."""
    if path.is_dir() or path.name == MANIFEST:
        folder = path if path.is_dir() else path.parent
        manifest = read_manifest(folder)
        if manifest is None or "picks" not in manifest:
            raise InputError(f"{folder} holds no {MANIFEST} from handful pick")
        if manifest["format"] > FORMAT:
            raise InputError(f"{folder} was written by a newer handful ({manifest['handful']}); upgrade")
        known = [*manifest.get("earlier", []), *manifest["picks"], *manifest.get("earlier_missing", [])]
        return Earlier(folder, known, manifest["kind"])
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: a list of earlier picks must be UTF-8 text, one item a line") from error
    return Earlier(path, [line.strip() for line in lines if line.strip()])
