"""Every command in the video and labelling guides runs, and gives as many picks as it asks for."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from media.made import pan, write_photos, write_video

from handful.cli.main import main

GUIDES = Path(__file__).parents[2] / "docs" / "guides"


def run_guide(name, with_model=False):
    """The manifests that the guide's commands write, by output folder."""
    blocks = re.findall(r"```sh\n(.*?)```", (GUIDES / name).read_text(encoding="utf-8"), re.DOTALL)
    manifests = {}
    for _, *arguments in map(shlex.split, "".join(blocks).splitlines()):
        if ("--model" in arguments) == with_model:
            assert main(arguments) == 0, arguments
            out = arguments[arguments.index("-o") + 1]
            manifests[out] = json.loads(Path(out, "selection.json").read_text(encoding="utf-8"))
            assert all(Path(out, pick["file"]).is_file() for pick in manifests[out]["picks"])
    return manifests


def sizes(manifests):
    return {out: len(manifest["picks"]) for out, manifest in manifests.items()}


def test_the_video_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(Path("talk.mp4"), [frame for seed in range(3) for frame in pan(seed, 20)])
    for seed, folder in enumerate(["day", "night"], start=3):
        write_video(Path("clips", folder, "a.mp4"), pan(seed, 10))
    assert sizes(run_guide("video.md")) == {"summary": 3, "four": 4, "part": 2, "all": 8, "each": 4}


def test_the_labelling_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photos(Path("photos"), range(4), copies=6)
    Path("labelled.txt").write_text("photos/kind0/1.jpg\nkind1/2.jpg\n")
    np.save("rows.npy", np.random.default_rng(0).normal(size=(24, 3)))
    manifests = run_guide("labelling.md")
    assert sizes(manifests) == {
        "batch1": 4,
        "batch2": 3,
        "batch3": 3,
        "more": 3,
        "per-class": 8,
        "by-rows": 4,
    }
    assert len({pick["path"] for n in "123" for pick in manifests[f"batch{n}"]["picks"]}) == 10


@pytest.mark.models
def test_the_labelling_guide_with_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photos(Path("photos"), range(4), copies=2)
    assert sizes(run_guide("labelling.md", with_model=True)) == {"by-model": 4}
