import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command import samples
from PIL import Image

import handful
from handful.cli.main import main
from handful.cli.parser import seconds


def loaded_by(arguments):
    """The modules that a command line imports, in a new process."""
    command = [sys.executable, "-X", "importtime", "-m", "handful", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    modules = loaded_by(["--help"])
    assert "handful.cli.parser" in modules
    assert not modules & {"numpy", "jinja2", "PIL", "av", "tqdm"}


def test_a_video_needs_neither_scipy_nor_scikit_learn():
    samples.film("film.mp4")
    modules = loaded_by(["pick", "film.mp4"])
    assert "av" in modules
    assert not modules & {"scipy", "sklearn", "matplotlib", "polars"}


def test_an_array_gives_one_pick_a_group_and_its_own_rows_back(run):
    groups = samples.blobs("x.npy")
    done = run("pick x.npy -k 4 -o out --json")
    manifest = done.manifest
    indices = [pick["index"] for pick in manifest["picks"]]
    assert done.err == ""
    assert manifest == json.loads(Path("out/selection.json").read_text())
    assert (manifest["format"], manifest["outliers"], manifest["skipped"]) == (1, [], [])
    assert sorted(groups[indices]) == [0, 1, 2, 3]
    assert [pick["weight"] for pick in manifest["picks"]] == [40] * 4
    assert np.array_equal(groups[indices][np.load("out/labels.npy")], groups)
    np.testing.assert_array_equal(np.load("out/picks.npy"), np.load("x.npy")[indices], strict=True)


def test_shards_and_separate_files_are_one_array(run):
    Path("shards").mkdir()
    groups = np.concatenate([samples.blobs(f"shards/{9 + part}.npy", [part, part + 2]) for part in (0, 1)])
    for inputs in ("shards -o shards", "shards -o shards", "shards/9.npy shards/10.npy"):
        manifest = run(f"pick {inputs} -k 4 --json").manifest
        assert manifest["n_items"] == 160
        assert sorted(groups[pick["index"]] for pick in manifest["picks"]) == [0, 1, 2, 3]
    rows = np.load("shards/picks.npy")
    assert rows.argmax(axis=1).tolist() == [groups[pick["index"]] for pick in manifest["picks"]]


def test_the_list_on_stdout_has_a_line_for_each_pick(run):
    samples.photos("photos")
    header, *lines = run("pick photos -k 3").out.splitlines()
    assert header.split() == ["rank", "index", "weight", "item"]
    assert sorted(Path(line.split()[3]).parent.name for line in lines) == ["blue", "green", "red"]


@pytest.mark.parametrize("mode", ["typical", "spanning", "extreme", "smrs"])
def test_every_mode_is_reachable(run, mode):
    groups = samples.blobs("x.npy")
    manifest = run(f"pick x.npy -k 4 --mode {mode} --json").manifest
    assert manifest["settings"]["mode"] == mode
    assert len({groups[pick["index"]] for pick in manifest["picks"]}) >= (3 if mode == "smrs" else 4)
    assert sum(pick["weight"] for pick in manifest["picks"]) + manifest["n_outliers"] == 160


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_smrs_gives_the_estimators_own_representatives(metric):
    samples.blobs("x.npy")
    rows = np.load("x.npy").astype(float)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) if metric == "cosine" else 1
    expected = handful.SMRS(alpha=3).fit(rows).representatives_
    assert handful.pick("x.npy", mode="smrs", alpha=3, metric=metric).indices.tolist() == expected.tolist()


def test_outliers_are_listed_and_labelled(run):
    samples.blobs("x.npy")
    rows = np.load("x.npy")
    rows[17] *= 1e6
    np.save("x.npy", rows)
    manifest = run("pick x.npy -k 4 -o out --json").manifest
    assert [outlier["index"] for outlier in manifest["outliers"]] == [17]
    assert np.load("out/outliers.npy").tolist() == [17]
    assert np.flatnonzero(np.load("out/labels.npy") < 0).tolist() == [17]


def test_frames_come_in_time_order_with_the_spans_that_they_stand_for(run):
    samples.film("film.mp4", ["red", "green", "blue", "green"])
    picks = run("pick film.mp4 -k 3 -o out --json").manifest["picks"]
    assert [pick["frame"] for pick in picks] == sorted(pick["frame"] for pick in picks)
    assert sorted(pick["rank"] for pick in picks) == [1, 2, 3]
    spans = {tuple((span["start"], span["end"]) for span in pick["spans"]): pick["weight"] for pick in picks}
    assert spans == {((0, 2),): 20, ((2, 4), (6, 8)): 40, ((4, 6),): 20}
    labels = np.load("out/labels.npy")
    assert [labels[pick["index"]] for pick in picks] == [0, 1, 2]
    assert all(Image.open(Path("out", pick["file"])).size == (64, 48) for pick in picks)


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (30, 1), (3, 2)])
def test_equal_rows_give_one_pick_and_say_why(run, shape):
    np.save("x.npy", np.ones(shape))
    done = run("pick x.npy -k 3 --json")
    assert [pick["weight"] for pick in done.manifest["picks"]] == [shape[0]]
    assert done.err == f"handful: warning: {done.manifest['notes'][0]}\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "COMMAND"),
        ("pick absent.mp4", "absent.mp4: no such file"),
        ("pick empty", "holds no"),
        ("pick song.wav", "song.wav: an audio file"),
        ("pick x.bin", "unknown kind"),
        ("pick x.npy t.txt", "one kind at a time"),
        ("pick text.npy", "text.npy"),
        ("pick nan.npy", "row 1, column 0"),
        ("pick x.npy -k 0", "at least 1"),
        ("pick x.npy -k many", "invalid int"),
        ("pick x.npy --seed -1", "negative"),
        ("pick x.npy --start 3", "--start does not apply"),
        ("pick x.npy --by kind", "--by does not apply"),
        ("pick x.npy --text-column a", "--text-column does not apply"),
        ("pick x.npy --alpha 3", "--mode smrs"),
        ("pick x.npy --mode smrs --alpha -1", "alpha"),
        ("pick x.npy --mode smrs --state s", "--state does not apply"),
        ("pick x.npy --state s --after out", "--after does not apply"),
        ("pick x.npy --crop 1,2,3", "--crop"),
        ("pick x.npy --after empty", "no selection.json"),
        ("pick x.npy --after absent.txt", "absent.txt"),
        ("pick x.npy -o t.txt", "not a folder"),
        ("pick t.txt --scheduler somewhere", "--scheduler does not apply"),
        ("pick t.txt --embeddings x.npy", "one row per item"),
        ("pick t.txt --embeddings text.npy", "text.npy"),
        ("pick t.txt --embeddings x.npy --model m", "--model does not apply"),
        ("columns absent.csv", "absent.csv"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(run, arguments, cause):
    samples.blobs("x.npy")
    samples.texts("t.txt")
    np.save("nan.npy", [[1.0], [np.nan]])
    Path("empty").mkdir()
    for name in ("song.wav", "x.bin", "text.npy"):
        Path(name).write_text("not what its name says")
    before = samples.snapshot(".")
    assert run(arguments).refused(cause)
    assert samples.snapshot(".") == before


def test_times_may_be_written_as_on_a_clock():
    assert [seconds(text) for text in ("1.5", "1:30", "1:00:02.5")] == [1.5, 90, 3602.5]


def test_progress_shows_on_a_terminal(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    samples.photos("photos")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    assert main(["pick", "photos", "-k", "3"]) == 0
    assert "writing the report" in terminal.getvalue().lower()
    assert "report.html" in terminal.getvalue()


def test_a_closed_pipe_is_silent():
    samples.blobs("x.npy")
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "handful", "pick", "x.npy"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def test_the_python_call_writes_nothing_unless_asked():
    samples.photos("photos")
    Path("photos/broken.jpg").touch()
    before = samples.snapshot(".")
    with pytest.warns(handful.HandfulWarning, match="broken.jpg"):
        result = handful.pick("photos", np.int64(3))
    assert samples.snapshot(".") == before
    assert (len(result), result.report, len(result.skipped)) == (3, None, 1)
    assert result.labels[result.indices].tolist() == [0, 1, 2]
    assert result.picks[0]["path"] in repr(result)
    assert json.loads(json.dumps(result.manifest)) == result.manifest


@pytest.mark.parametrize("method", ["rebuild", "jspca"])
def test_columns_are_ranked_and_reported(run, method):
    samples.table("t.csv")
    manifest = run(f"columns t.csv -k 2 --method {method} -o out --json").manifest
    names = {column["name"] for column in manifest["columns"]}
    assert len(names) == 2
    assert names <= {"kind", "mass", "length"}
    assert "How each column was used" in Path("out/report.html").read_text("utf-8")


def test_the_demo_leaves_a_picture(run):
    picture, report = run("demo").out.splitlines()
    assert len(Image.open(picture).getcolors(10**6)) > 1000
    assert "of 1,797 digits" in Path(report).read_text("utf-8")


def test_a_cluster_gives_the_picks_of_one_machine(run):
    distributed = pytest.importorskip("distributed")
    groups = samples.blobs("x.npy", size=500)
    options = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as cluster:
        picks = run(f"pick x.npy -k 4 --scheduler {cluster.scheduler_address} --json").manifest["picks"]
        assert cluster.scheduler.n_tasks > 0
    assert {(groups[pick["index"]], pick["weight"]) for pick in picks} == {(group, 500) for group in range(4)}
