"""Which files in a folder are handful's own. The manifest lists them, each with a digest."""

import json
from pathlib import Path
from typing import Any

MANIFEST = "selection.json"


def read_manifest(folder: Path) -> dict[str, Any] | None:
    """The manifest that handful wrote in `folder`, or None if there is none."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return None
    is_ours = isinstance(manifest, dict) and "handful" in manifest and isinstance(manifest.get("files"), dict)
    return manifest if is_ours else None


def own_files(folder: Path) -> dict[Path, str]:
    """The files that the manifest in `folder` accounts for, with the digests that they were written with."""
    manifest = read_manifest(folder)
    if manifest is None:
        return {}
    names = {Path(name): digest for name, digest in manifest["files"].items()}
    return {
        folder / name: digest for name, digest in names.items() if not name.anchor and ".." not in name.parts
    }
