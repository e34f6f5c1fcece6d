import csv
import errno
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from command import samples
from PIL import Image

FIXTURES = Path(__file__).parent / "format-1"


def test_a_new_kind_of_row_takes_a_pick_and_the_changes_add_up(run):
    groups = np.concatenate([samples.blobs("a.npy", [0, 1]), samples.blobs("b.npy", [2, 3], seed=1)])
    rows = np.concatenate([np.load("a.npy"), np.load("b.npy")])
    before = {pick["index"] for pick in run("pick a.npy -k 4 --state s --json").manifest["picks"]}
    Path("a.npy").unlink()
    manifest = run("pick b.npy --state s -o out --json").manifest
    indices = [pick["index"] for pick in manifest["picks"]]
    assert sorted(groups[indices]) == [0, 1, 2, 3]
    assert [pick["weight"] for pick in manifest["picks"]] == [40] * 4
    assert set(manifest["state"]["added"]) == set(indices) - before
    assert {record["index"] for record in manifest["state"]["removed"]} == before - set(indices)
    np.testing.assert_array_equal(np.load("out/picks.npy"), rows[indices], strict=True)
    assert np.array_equal(groups[indices][np.load("out/labels.npy")], groups[80:])
    assert "random picks" in Path("out/report.html").read_text("utf-8")


def test_old_pictures_are_shown_and_exported_after_their_files_are_gone(run):
    samples.photos("monday", ["red", "green"])
    samples.photos("tuesday", ["blue"])
    assert run("pick monday -k 3 --state s -o out").code == 0
    shutil.rmtree("monday")
    picks = run("pick tuesday --state s -o out --json").manifest["picks"]
    assert sorted(Path(pick["path"]).parent.name for pick in picks) == ["blue", "green", "red"]
    assert all(Image.open(Path("out", pick["file"])).size == (64, 48) for pick in picks if "file" in pick)
    page = Path("out/report.html").read_text("utf-8")
    assert all(f'alt="{"/".join(Path(pick["path"]).parts[-2:])}"' in page for pick in picks)


def test_the_rows_of_all_batches_come_back_unchanged(run):
    samples.table("a.csv", ["cat", "dog"])
    samples.table("b.csv", ["owl"], seed=1)
    assert run("pick a.csv -k 3 --state s").code == run("pick b.csv --state s -o out").code == 0
    lines = {line for name in ("a.csv", "b.csv") for line in Path(name).read_text().splitlines()}
    header, *rows = csv.reader(Path("out/picks.csv").read_text().splitlines())
    assert header == ["id", "kind", "mass", "length", "note", "weight"]
    assert sorted((row[1], row[-1]) for row in rows) == [("cat", "20"), ("dog", "20"), ("owl", "20")]
    assert all(",".join(row[:-1]) in lines for row in rows)


def test_texts_and_frames_can_be_kept_current(run):
    samples.texts("a.txt")
    samples.texts("b.txt", endings=["indeed", "really"])
    assert run("pick a.txt -k 3 --state texts").code == 0
    picks = run("pick b.txt --state texts --json").manifest["picks"]
    assert sorted(pick["text"].rpartition(" ")[0] for pick in picks) == sorted(samples.TOPICS)

    samples.film("a.mp4", ["red", "green"])
    samples.film("b.mp4", ["blue"])
    assert run("pick a.mp4 -k 3 --state frames").code == 0
    picks = run("pick b.mp4 --state frames --json").manifest["picks"]
    assert [(pick["path"], pick["frame"] // 20) for pick in picks] == [
        ("a.mp4", 0),
        ("a.mp4", 1),
        ("b.mp4", 0),
    ]
    assert sum(pick["weight"] for pick in picks) == pytest.approx(60, abs=1)


def test_a_folder_that_grows_counts_each_file_once(run):
    samples.photos("photos", ["red", "green"])
    assert run("pick photos -k 3 --state s").code == 0
    samples.photos("photos", ["blue"])
    manifest = run("pick photos --state s --json").manifest
    assert (manifest["n_items"], manifest["state"]["n_seen"]) == (6, 18)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.npy", "already in the state, from batch 1"),
        ("copy.npy", "already in the state"),
        ("wide.npy", "has 9 columns"),
        ("t.txt", "cannot take text"),
        ("b.npy -k 9", "started with -k 4"),
        ("b.npy --mode spanning", "started with --mode typical"),
    ],
)
def test_a_batch_that_does_not_fit_changes_nothing(run, arguments, cause):
    samples.blobs("a.npy")
    samples.blobs("b.npy", seed=1)
    samples.blobs("wide.npy", n_columns=9)
    samples.texts("t.txt")
    shutil.copy("a.npy", "copy.npy")
    assert run("pick a.npy -k 4 --state s").code == 0
    before = samples.snapshot(".")
    assert run(f"pick {arguments} --state s").refused(cause)
    assert samples.snapshot(".") == before


def test_a_file_that_was_appended_to_is_refused(run):
    samples.table("t.csv", ["cat"])
    assert run("pick t.csv -k 2 --state s").code == 0
    samples.table("t.csv", ["cat", "dog"])
    assert run("pick t.csv --state s").refused("begins with the rows of batch 1")


@pytest.mark.parametrize("target", ["numpy.lib.format.write_array", "pathlib.Path.write_bytes"])
def test_after_a_full_disk_the_same_batch_can_be_fed_again(run, monkeypatch, target):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left")

    samples.blobs("a.npy")
    samples.blobs("b.npy", seed=1)
    assert run("pick a.npy -k 4 --state s").code == 0
    before = samples.snapshot(".")
    with monkeypatch.context() as patch:
        patch.setattr(target, full)
        assert run("pick b.npy --state s").refused("No space left", 1)
    assert samples.snapshot(".") == before
    assert run("pick b.npy --state s --json").manifest["state"]["n_seen"] == 320


def test_a_file_that_is_no_state_of_ours_is_left_alone(run):
    samples.blobs("a.npy")
    Path("notes").write_text("mine")
    Path("cut").write_bytes((FIXTURES / "set.handful").read_bytes()[:-100])
    with zipfile.ZipFile("newer", "w") as archive:
        archive.writestr("header.json", json.dumps({"format": 2, "handful": "9.0"}))
    before = samples.snapshot(".")
    assert run("pick a.npy --state notes").refused("not a handful state file")
    assert run("pick a.npy --state cut").refused("damaged")
    assert run("pick a.npy --state newer").refused("newer handful (9.0)")
    assert run("pick a.npy --state handful-out/report.html").refused("another name")
    assert samples.snapshot(".") == before


def test_a_format_1_state_is_still_read(run):
    shutil.copy(FIXTURES / "set.handful", "s")
    samples.table("b.csv", ["owl"], seed=1)
    manifest = run("pick b.csv --state s --json").manifest
    assert {(pick["cells"]["kind"], pick["weight"]) for pick in manifest["picks"]} == {
        (kind, 20) for kind in ("cat", "dog", "owl")
    }
    with np.load("s", allow_pickle=False) as members:
        assert all(members[name] is not None for name in members)


def test_a_table_with_other_columns_is_refused(run):
    samples.table("t.csv")
    Path("other.csv").write_text("height,width\n1.5,2.5\n3.5,4.25\n")
    assert run("pick t.csv -k 2 --state s").code == 0
    assert run("pick other.csv --state s").refused("column")


def test_more_items_than_are_retained_still_add_up(run):
    for batch in range(3):
        samples.blobs(f"{batch}.npy", [batch], size=6000, seed=batch)
        manifest = run(f"pick {batch}.npy -k 3 --state s --json").manifest
    assert [pick["weight"] for pick in manifest["picks"]] == pytest.approx([6000] * 3, rel=0.01)
    assert np.load("handful-out/picks.npy").argmax(axis=1).tolist() == [
        pick["index"] // 6000 for pick in manifest["picks"]
    ]
    with zipfile.ZipFile("s") as archive:
        assert len(json.loads(archive.read("header.json"))["records"]) < 9000
