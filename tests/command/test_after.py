import shutil
from pathlib import Path

import numpy as np
import pytest
from command import samples

FIXTURES = Path(__file__).parent / "format-1"


def hues(manifest):
    return [Path(pick["path"]).parent.name for pick in manifest["picks"]]


@pytest.mark.parametrize("folders", ["abc", "aaa"])
def test_each_batch_complements_all_before_it(run, folders):
    samples.photos("photos", samples.HUES)
    batches, after = [], ""
    for folder in folders:
        batches.append(run(f"pick photos -k 2 -o {folder} {after} --json").manifest)
        after = f"--after {folder}"
    assert sorted(hue for batch in batches for hue in hues(batch)) == sorted(samples.HUES)
    assert [len(batch.get("earlier", [])) for batch in batches] == [0, 2, 4]
    assert [pick["rank"] for pick in batches[2]["picks"]] == [1, 2]
    assert len(list(Path(folders[2]).rglob("*.png"))) == (2 if folders == "abc" else 6)
    for folder, batch in zip(folders, batches, strict=True):
        assert all(Path(folder, pick["file"]).exists() for pick in batch["picks"])


def test_an_earlier_pick_that_is_away_for_one_batch_is_remembered(run):
    samples.photos("photos", samples.HUES[:4])
    first = hues(run("pick photos -k 2 -o a --json").manifest)
    shutil.move(f"photos/{first[0]}", "away")
    done = run("pick photos -k 1 -o b --after a --json")
    assert "lack 1 earlier pick" in done.err
    shutil.move("away", "photos/renamed")
    third = hues(run("pick photos -k 1 -o c --after b --json").manifest)
    assert sorted(first + hues(done.manifest) + third) == sorted(samples.HUES[:4])


@pytest.mark.parametrize("listing", ["done.txt", "labels.csv", "done"])
def test_labelled_items_may_be_a_list_a_table_or_a_folder(run, listing):
    samples.photos("photos")
    Path("done.txt").write_text("photos/red/0-1.png\r\n\r\ngreen/0-2.png\r\n", "utf-8-sig")
    Path("labels.csv").write_text("label,file\nwarm,red/0-1.png\ncool,green/0-2.png\n")
    Path("done").mkdir()
    for hue in ("red", "green"):
        shutil.copy(f"photos/{hue}/0-1.png", f"done/{hue}.png")
    done = run(f"pick photos -k 1 --after {listing} --json")
    assert (hues(done.manifest), done.err) == (["blue"], "")


def test_k_counts_the_new_picks_of_each_group(run):
    samples.photos("photos")
    Path("done.txt").write_text("red/0-0.png\nred/0-1.png\nred/0-2.png\nblue/0-0.png\n")
    manifest = run("pick photos -k 2 --by folder --after done.txt --json").manifest
    assert sorted(pick["group"] for pick in manifest["picks"]) == sorted(2 * samples.HUES[:3])
    assert not {pick["index"] for pick in manifest["picks"]} & {pick["index"] for pick in manifest["earlier"]}


def test_without_k_there_are_still_new_picks(run):
    samples.blobs("x.npy")
    first = run("pick x.npy -o a --json").manifest["picks"]
    second = run("pick x.npy -o b --after a --json").manifest["picks"]
    assert len({pick["index"] for pick in first + second}) == 2 * len(first)


@pytest.mark.parametrize("after", ["a", "a/picks.csv"])
def test_rows_and_their_export_can_be_complemented(run, after):
    samples.table("t.csv")
    picks = run("pick t.csv -k 2 -o a --json").manifest["picks"]
    picks += run(f"pick t.csv -k 1 -o b --after {after} --json").manifest["picks"]
    assert sorted(pick["cells"]["kind"] for pick in picks) == ["cat", "dog", "owl"]


def test_frames_complement_earlier_frames(run):
    samples.film("film.mp4")
    picks = run("pick film.mp4 -k 2 -o a --json").manifest["picks"]
    picks += run("pick film.mp4 -k 1 -o b --after a --json").manifest["picks"]
    assert sorted(pick["frame"] // 20 for pick in picks) == [0, 1, 2]


def test_picks_from_other_data_are_refused(run):
    samples.photos("photos")
    samples.photos("others", seed=1)
    samples.blobs("x.npy")
    assert run("pick photos -k 2 -o a").code == 0
    assert run("pick others --after a").refused("none of the 2 earlier picks")
    assert run("pick x.npy --after a").refused("holds picks from images")


def test_a_format_1_manifest_is_still_read(run):
    samples.table("t.csv")
    manifest = run(["pick", "t.csv", "-k", "1", "--after", str(FIXTURES), "--json"]).manifest
    kinds = [pick["cells"]["kind"] for pick in manifest["earlier"] + manifest["picks"]]
    assert sorted(kinds) == ["cat", "dog", "owl"]


def test_an_arrays_rows_are_found_again_after_they_move(run):
    groups = samples.blobs("x.npy")
    first = run("pick x.npy -k 2 --json")
    Path("first.json").write_text(first.out)
    np.save("x.npy", np.load("x.npy")[::-1].astype(np.float64))
    second = run("pick x.npy -k 2 --after first.json --json").manifest
    indices = [pick["index"] for pick in first.manifest["picks"]]
    assert [pick["index"] for pick in second["earlier"]] == [159 - index for index in indices]
    assert sorted(groups[indices + [159 - pick["index"] for pick in second["picks"]]]) == [0, 1, 2, 3]
    samples.blobs("x.npy", seed=1)
    assert run("pick x.npy --after first.json").refused("none of the 2 earlier picks")


@pytest.mark.parametrize("name", ["photos", "x.npy"])
def test_when_all_is_picked_the_next_batch_is_empty(run, name):
    samples.photos("photos", size=1)
    np.save("x.npy", np.eye(3))
    assert run(f"pick {name} -k 3 -o a").code == 0
    done = run(f"pick {name} -k 3 -o b --after a --json")
    assert (done.manifest["picks"], len(done.manifest["earlier"])) == ([], 3)
    assert "nothing is left" in done.err
