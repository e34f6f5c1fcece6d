"""Image folders as people keep them."""

import os
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from media.made import gap, scene, write_photos
from PIL import Image

import handful
from handful.errors import HandfulWarning, InputError
from handful.readers import cache, images
from handful.readers.images import read_images
from handful.readers.items import ReadOptions


def read(*paths, **options):
    return read_images(paths, ReadOptions(**options))


def kinds_of(folder, k, **options):
    return sorted(
        Path(pick["path"]).parent.name for pick in handful.pick(folder, k, **options).manifest["picks"]
    )


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos", range(6), copies=6)


def test_picks_cover_every_kind(photos):
    assert kinds_of(photos, 6) == [f"kind{seed}" for seed in range(6)]
    assert kinds_of(photos, 2, by="folder") == [f"kind{seed}" for seed in range(6) for _ in range(2)]


def test_broken_files_are_skipped_with_a_reason_and_ids_stay_aligned(photos, tmp_path):
    whole = (photos / "kind0" / "0.jpg").read_bytes()
    (photos / "kind0" / "1 cut.jpg").write_bytes(whole[: len(whole) // 2])
    (photos / "kind1" / "empty.png").touch()
    (photos / "kind2" / "0 text.jpg").write_text("not a picture")
    (photos / "kind3" / "gone.jpg").symlink_to(tmp_path / "nowhere")
    with pytest.warns(HandfulWarning, match="Skipped 4 files"):
        result = handful.pick(photos, 6, out=tmp_path / "out")
    reasons = [entry["reason"] for entry in result.manifest["skipped"]]
    for reason, cause in zip(reasons, ["truncated", "empty", "not an image", "No such file"], strict=True):
        assert cause in reason
    assert len(result.manifest["picks"]) == 6
    for pick in result.manifest["picks"]:
        assert Path(pick["path"]) == photos / f"kind{pick['index'] // 6}" / f"{pick['index'] % 6}.jpg"
        assert (tmp_path / "out" / pick["file"]).read_bytes() == Path(pick["path"]).read_bytes()


def test_a_folder_with_nothing_readable_names_the_cause(tmp_path):
    (tmp_path / "a.jpg").write_text("not a picture")
    with pytest.raises(InputError, match=r"a\.jpg: not an image"):
        read(tmp_path)


def test_an_image_over_the_pixel_limit_is_skipped_on_its_header(photos):
    Image.new("L", (1, 1)).save(photos / "huge.png")
    data = bytearray((photos / "huge.png").read_bytes())
    data[16:24] = struct.pack(">II", 20_000, 20_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (photos / "huge.png").write_bytes(data)
    assert [entry.reason for entry in read(photos).skipped] == ["over the limit of 178,956,970 pixels"]


def test_files_are_read_as_people_see_them(tmp_path):
    picture = Image.fromarray(scene(1, (640, 360)))
    grey = picture.convert("L")
    turned = Image.Exif()
    turned[0x0112] = 6
    holed = np.array(picture.convert("RGBA"))
    holed[:, :200] = 0  # see-through, over black that nobody sees
    on_white = np.array(picture)
    on_white[:, :200] = 255
    files = {
        "plain.JPG": (picture, {}, picture),
        "turned.jpg": (picture.rotate(90, expand=True), {"exif": turned}, picture),
        "turned.tif": (picture.rotate(90, expand=True), {"exif": turned}, picture),
        "cmyk.jpg": (picture.convert("CMYK"), {}, picture),
        "palette.png": (picture.quantize(), {}, picture),
        "palette.gif": (picture.quantize(), {}, picture),
        "holed.png": (Image.fromarray(holed), {}, Image.fromarray(on_white)),
        "grey.jpg": (grey, {}, grey),
        "deep.png": (Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), {}, grey),
    }
    for name, (stored, options, seen) in files.items():
        stored.save(tmp_path / name, **options)
        seen.save(tmp_path / "seen.png")
        items = read(tmp_path / name, tmp_path / "seen.png")
        assert gap(*items.preview([0, 1], 160)) < 6, name
        assert np.linalg.norm(items.features[0] - items.features[1]) < 0.12, name


def test_awkward_and_equal_names_are_exported_side_by_side(tmp_path):
    names = ["视频 é/a b.jpg", "other/a b.jpg", "other/A B.JPG", "=1+1 <script>.jpg", "长" * 83 + ".jpg"]
    for seed, name in enumerate(names):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(scene(seed)).save(tmp_path / "in" / name)
    picks = handful.pick(tmp_path / "in", 5, out=tmp_path / "out", outliers="keep").manifest["picks"]
    assert len({pick["file"].casefold() for pick in picks}) == 5
    for pick in picks:
        assert (tmp_path / "out" / pick["file"]).read_bytes() == Path(pick["path"]).read_bytes()
    assert "1 <script>" not in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_the_next_batch_complements_the_last_after_files_were_added_and_renamed(photos, tmp_path):
    first = kinds_of(photos, 3, out=tmp_path / "first")
    for file in list(photos.rglob("*.jpg")):
        file.rename(file.with_name(f"renamed {9 - int(file.stem)}.jpeg"))
    write_photos(photos, [10], copies=6)
    (listed := tmp_path / "done.txt").write_text("\n".join(map(str, (tmp_path / "first").rglob("00*.jpg"))))
    for after in (tmp_path / "first", listed):
        assert len({*first, *kinds_of(photos, 4, after=after)}) == 7


def test_a_list_holds_paths_or_names(photos):
    shutil.copy(photos / "kind5" / "0.jpg", photos / "kind5" / "only.jpg")
    items = read(photos)
    lines = [
        str(photos / "kind0" / "1.jpg"),
        "kind1/2.jpg",
        "kind2\\0.jpg",
        "only.jpg",
        "007_only.jpg",
        "no.jpg",
    ]
    assert items.locate(lines) == [1, 8, 12, 36, 36, None]
    with pytest.raises(InputError, match="could be"):
        items.locate(["2.jpg"])


def test_an_earlier_pick_whose_path_now_holds_another_picture_is_gone(photos):
    (record,) = read(photos).describe([0])
    Image.fromarray(scene(99)).save(record["path"])
    assert read(photos).locate([record]) == [None]


def test_own_embeddings_may_cover_all_files_or_the_readable_ones(photos, tmp_path):
    (photos / "0 broken.jpg").touch()
    rows = np.arange(37.0)[:, None]
    for given in (rows, rows[1:]):
        np.save(tmp_path / "rows.npy", given)
        np.testing.assert_array_equal(read(photos, embeddings=tmp_path / "rows.npy").features, rows[1:])
    np.save(tmp_path / "rows.npy", rows[2:])
    with pytest.raises(InputError, match="35 rows for 36"):
        read(photos, embeddings=tmp_path / "rows.npy")


@pytest.fixture
def opened(monkeypatch):
    """The files that get decoded."""
    files, real = [], images.open_picture
    monkeypatch.setattr(images, "open_picture", lambda path, side: files.append(path) or real(path, side))
    return files


def test_only_new_and_changed_files_are_decoded_again(photos, opened):
    Image.fromarray(scene(50)).save(edited := photos / "a.bmp")
    first, status = read(photos).features, edited.stat()
    opened.clear()
    np.testing.assert_array_equal(read(photos).features, first)
    assert opened == []
    Image.fromarray(scene(51)).save(edited)
    os.utime(edited, ns=(status.st_atime_ns, status.st_mtime_ns))  # the same size and time as before
    Image.fromarray(scene(52)).save(added := photos / "kind5" / "new.jpg")
    assert not np.array_equal(read(photos).features[0], first[0])
    assert sorted(opened) == [edited, added]


@pytest.mark.parametrize("damage", [lambda data: data[:-40], lambda data: data[:999] + b"????" + data[1003:]])
def test_a_damaged_cache_is_rebuilt(photos, cache_folder, damage):
    first = read(photos).features
    for entry in cache_folder.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    np.testing.assert_array_equal(read(photos).features, first)


def test_a_cache_that_cannot_be_written_costs_only_time(photos, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HANDFUL_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert len(read(photos)) == 36


def test_an_interrupted_write_leaves_the_old_entry(cache_folder, monkeypatch):
    def interrupted(file, **arrays):
        file.write(b"PK")
        raise KeyboardInterrupt

    cache.store(("key",), {"rows": np.arange(3)})
    monkeypatch.setattr(np, "savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cache.store(("key",), {"rows": np.arange(5)})
    assert cache.load(("key",))["rows"].tolist() == [0, 1, 2]
    assert len(list(cache_folder.iterdir())) == 1


def test_trimming_drops_the_entries_used_longest_ago_and_no_other_file(cache_folder, monkeypatch):
    for key in range(3):
        cache.store((key,), {"rows": np.zeros(1000)})
    (cache_folder / "mine.npz").write_bytes(bytes(50_000))
    for path in cache_folder.iterdir():
        os.utime(path, (0, 0))
    cache.load((1,))
    monkeypatch.setattr(cache, "MAX_BYTES", 10_000)
    cache.trim()
    assert [cache.load((key,)) is not None for key in range(3)] == [False, True, False]
    assert (cache_folder / "mine.npz").exists()
