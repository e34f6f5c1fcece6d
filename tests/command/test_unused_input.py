"""No option is ignored, and no input goes unused, without a word."""

import re
from pathlib import Path

import av
import numpy as np
import pytest
import xlsxwriter
from command import samples
from PIL import Image


def test_options_that_would_be_ignored_are_refused(run):
    samples.photos("photos", size=1)
    samples.film("film.mp4")
    samples.texts("t.txt")
    assert run("pick photos --crop 0,0,8,8").refused("--crop does not apply to images")
    for name in ("photos", "film.mp4", "t.txt"):
        assert run(f"pick {name} --by text").refused("only --by folder")


@pytest.mark.parametrize(
    ("write", "name", "option"),
    [
        (samples.texts, "t.txt", ""),
        (samples.table, "t.csv", ""),
        (samples.table, "t.csv", "--text-column kind"),
    ],
)
def test_texts_and_tables_group_by_folder(run, write, name, option):
    for folder in ("a", "b"):
        Path("in", folder).mkdir(parents=True)
        write(Path("in", folder, name))
    if write is samples.texts:
        Path("in/a/empty.txt").touch()
    picks = run(f"pick in -k 2 --by folder {option} --json").manifest["picks"]
    assert sorted(pick["group"] for pick in picks) == ["a", "a", "b", "b"]
    assert all(Path(pick["path"]).parent.name == pick["group"] for pick in picks)


def test_videos_win_over_their_posters(run):
    Path("clips").mkdir()
    for name in "ab":
        samples.film(f"clips/{name}.mp4")
        Image.new("RGB", (8, 8)).save(f"clips/{name}.jpg")
    done = run("pick clips -k 2 --json")
    assert done.manifest["kind"] == "video"
    assert "also holds images (2)" in done.err


def test_other_sheets_warn_unless_they_are_empty(run):
    for name, n_rows in (("full", 9), ("empty", 0)):
        with xlsxwriter.Workbook(f"{name}.xlsx") as book:
            book.add_worksheet("May").write_column(2, 0, ["x", *np.arange(9) / 2])
            book.add_worksheet("June").write_column(0, 0, range(n_rows))
    assert "not 'June'" in run("pick full.xlsx -k 2").err
    assert run("pick empty.xlsx -k 2").err == ""


def test_unreadable_cells_warn(run):
    Path("t.csv").write_text("x\n" + "".join(f"{i / 3}\n" for i in range(27)) + "<0.5\n" * 3)
    assert "10% of the cells in column 'x', such as '<0.5'" in run("pick t.csv -k 2").err


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_truncated_video_warns_and_longer_sound_does_not(run, suffix):
    rng, whole, cut = np.random.default_rng(0), Path(f"whole.{suffix}"), Path(f"cut.{suffix}")
    with av.open(str(whole), "w", options={"movflags": "faststart"} if suffix == "mp4" else {}) as file:
        picture = file.add_stream("mpeg4", rate=10, width=64, height=48, bit_rate=400_000)
        sound = file.add_stream("aac", rate=8000, layout="mono")
        for _ in range(60):
            file.mux(picture.encode(av.VideoFrame.from_ndarray(rng.integers(0, 255, (48, 64, 3), np.uint8))))
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 80_000), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        file.mux([*picture.encode(), *sound.encode(silence), *sound.encode()])
    cut.write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    for arguments in (whole, f"{whole} --end 4", f"{whole} --start 2 --end 9", f"{cut} --end 1"):
        assert run(f"pick {arguments} -k 1").err == ""
    for arguments in (cut, cut, f"{cut} --start 1 --end 5.5"):  # the second comes from the cache
        assert re.search(r"only [23]\.\d of 6\.\d seconds", run(f"pick {arguments} -k 1").err)


def test_tab_separated_text_is_a_table_and_indented_text_is_not(run):
    samples.table("t.csv")
    Path("in").mkdir()
    Path("in/t.txt").write_text(Path("t.csv").read_text().replace(",", "\t"), "utf-16")
    wanted = run("pick t.csv -k 3 --json").manifest["picks"]
    for name in ("in", "in/t.txt"):
        picks = run(f"pick {name} -k 3 --json").manifest["picks"]
        assert [pick["cells"] for pick in picks] == [pick["cells"] for pick in wanted]
    assert run("columns in/t.txt -k 1").code == 0
    samples.texts("prose.txt", [f"\t{topic}" for topic in samples.TOPICS])
    assert run("pick prose.txt -k 3 --json").manifest["kind"] == "text"
