import errno
import json
import os
from pathlib import Path

import pytest
from command import samples
from PIL import Image


def test_a_rerun_removes_only_its_own_unedited_files(run):
    samples.photos("photos")
    first = run("pick photos -k 6 -o out --json").manifest
    edited = Path("out", first["picks"][0]["file"])
    mine = {Path("out/notes.txt"): b"notes", edited.with_suffix(".xml"): b"boxes", edited: b"retouched"}
    for path, content in mine.items():
        path.write_bytes(content)
    second = run("pick photos -k 2 -o out --json").manifest
    files = {path: content for path, content in samples.snapshot("out").items() if content}
    assert {path: files[path] for path in mine} == mine
    assert files.keys() - mine.keys() == {Path("out", name) for name in [*second["files"], "selection.json"]}
    assert all(Image.open(Path("out", pick["file"])).size == (64, 48) for pick in second["picks"])


def test_a_users_file_with_one_of_our_names_survives(run):
    samples.table("t.csv")
    Path("out").mkdir()
    for name in ("report.html", "picks.csv"):
        Path("out", name).write_text("mine")
    for _ in range(2):
        manifest = run("pick t.csv -k 3 -o out --json").manifest
        assert (manifest["report"], manifest["picks"][0]["file"]) == ("report-2.html", "picks-2.csv")
    assert Path("out/report.html").read_text() == Path("out/picks.csv").read_text() == "mine"


def test_a_users_own_manifest_is_not_replaced(run):
    samples.blobs("x.npy")
    Path("selection.json").write_text('{"format": 1, "picks": []}')
    assert run("pick x.npy -o .").refused("is not handful's")
    assert Path("selection.json").read_text() == '{"format": 1, "picks": []}'


def test_a_manifest_has_no_say_over_files_outside_its_folder(run):
    samples.blobs("x.npy")
    manifest = run("pick x.npy -o out --json").manifest
    Path("out/picks.npy").rename("moved.npy")
    manifest["files"]["../moved.npy"] = manifest["files"].pop("picks.npy")
    Path("out/selection.json").write_text(json.dumps(manifest))
    assert run("pick x.npy -o out").code == 0
    assert Path("moved.npy").exists()


@pytest.mark.parametrize("out", ["photos", "photos/summary"])
def test_output_inside_the_input_is_not_read_back(run, out):
    samples.photos("photos")
    first, second = (run(f"pick photos -k 3 -o {out} --json").manifest for _ in range(2))
    assert (second["n_items"], second["picks"]) == (18, first["picks"])


def test_earlier_output_that_is_now_the_input_survives(run):
    samples.photos("photos")
    files = [Path("out", pick["file"]) for pick in run("pick photos -k 6 -o out --json").manifest["picks"]]
    assert run(f"pick {files[0].parent} -k 2 -o out --json").manifest["n_items"] == 6
    assert all(file.exists() for file in files)


@pytest.mark.parametrize(
    ("error", "cause", "code"),
    [(KeyboardInterrupt(), "interrupted", 130), (OSError(errno.ENOSPC, "No space left"), "No space left", 1)],
)
def test_a_failure_at_any_step_leaves_the_previous_result(run, monkeypatch, error, cause, code):
    samples.photos("photos", size=2)
    assert run("pick photos -k 2 -o out").code == 0
    Path("out/notes.txt").write_text("mine")
    before = samples.snapshot("out")
    steps_left = 0

    def failing(real):
        def step(*arguments):
            nonlocal steps_left
            steps_left -= 1
            if steps_left == -1:
                raise error
            return real(*arguments)

        return step

    for owner, name in [(Path, "write_bytes"), (Path, "replace"), (os, "fsync")]:
        monkeypatch.setattr(owner, name, failing(getattr(owner, name)))
    for n_steps in range(30):
        steps_left = n_steps
        if (done := run("pick photos -k 1 -o out")).code == 0:
            break
        assert done.refused(cause, code)
        assert samples.snapshot("out") == before
    assert n_steps > 10
    assert len(json.loads(Path("out/selection.json").read_text())["picks"]) == 1


def test_odd_names_work_and_stay_text(run):
    samples.photos("视频 é/a b", ["red", "blue"], size=2)
    for number, file in enumerate(sorted(Path("视频 é").rglob("*.png"))):
        file.rename(file.with_name(f"=猫 <script>#{number}.png"))
    manifest = run(["pick", "视频 é", "-k", "2", "-o", "结果 1", "--json"]).manifest
    for pick in manifest["picks"]:
        assert Path(pick["path"]).read_bytes() == Path("结果 1", pick["file"]).read_bytes()
    page = Path("结果 1/report.html").read_text("utf-8")
    assert "猫 &lt;script&gt;" in page
    assert "<script" not in page
    assert Image.open(Path("结果 1", manifest["contact_sheet"])).width > 400


def test_labelled_pictures_stay_with_their_labels(run):
    samples.photos("photos")
    for pick in run("pick photos -k 3 -o b --json").manifest["picks"][:2]:
        Path("b", pick["file"]).with_suffix(".txt").write_text("label")
    before = samples.snapshot("b/picks")
    for _ in range(2):
        assert run("pick photos -k 1 -o b --json").manifest["picks"][0]["file"].startswith("picks-2/")
        assert samples.snapshot("b/picks") == before


def test_a_record_of_earlier_batches_is_not_forgotten(run):
    samples.table("t.csv")
    assert run("pick t.csv -k 2 -o a").code == run("pick t.csv -k 1 -o other").code == 0
    for _ in range(2):  # trying a batch again forgets nothing
        assert run("pick t.csv -k 2 --after a -o b").code == 0
    before = samples.snapshot("b")
    for command in ("pick t.csv", "pick t.csv --after other", "pick t.csv --state s", "columns t.csv"):
        assert run(f"{command} -k 2 -o b").refused("--after b")
    assert samples.snapshot("b") == before


def test_every_batchs_export_stays_whatever_names_it(run):
    samples.table("t.csv")
    exports = {}
    for after in ("", "--after C/picks.csv", "--after C", "--after C/selection.json"):
        file = Path("C", run(f"pick t.csv -k 3 -o C {after} --json").manifest["picks"][0]["file"])
        assert file not in exports
        exports[file] = file.read_bytes()
    assert all(file.read_bytes() == content for file, content in exports.items())


def test_a_state_cannot_take_an_outputs_name(run):
    samples.table("t.csv")
    for name in ("", "picks.csv", "labels.npy", "report.html", "picks/s", "picks-2.csv"):
        assert run(f"pick t.csv -k 2 -o out --state out/{name}").refused("needs another name")
    assert run("pick t.csv -k 2 -o out --state out/picks.handful").code == 0
