"""Summaries of videos whose right answer was planted."""

import tracemalloc

import numpy as np
import pytest
from media.made import blur, mix, pan, scene, slide, write_video

import handful
from handful.errors import InputError
from handful.estimators.select import describe_picks
from handful.readers.items import ReadOptions
from handful.readers.video import read_videos


def frames_of(*inputs, **options):
    return [pick["frame"] for pick in handful.pick(list(inputs), **options).manifest["picks"]]


def noisy(frames, level):
    rng = np.random.default_rng(0)
    return [np.clip(f + rng.normal(0, level, (*f.shape[:2], 1)), 0, 255).astype(np.uint8) for f in frames]


@pytest.mark.parametrize("speed", [0.3, 2])
def test_a_slow_pan_gives_exactly_k_frames_spread_over_it(tmp_path, speed):
    frames = frames_of(write_video(tmp_path / "a.mp4", pan(4, 171, speed)), k=40)
    assert len(set(frames)) == 40
    assert frames == sorted(frames)
    assert np.diff([0, *frames, 170]).max() <= 10


def test_a_short_shot_counts_as_much_as_a_long_lively_one(tmp_path):
    lengths, speeds = [150, 5, 60, 30, 8], [3, 0, 2, 0, 1]
    shots = [pan(seed, *shot) for seed, shot in enumerate(zip(lengths, speeds, strict=True))]
    path = write_video(tmp_path / "a.mp4", [frame for shot in shots for frame in shot])
    shot_of = np.repeat(range(5), lengths)
    assert shot_of[frames_of(path, k=5)].tolist() == [0, 1, 2, 3, 4]
    counts = np.bincount(shot_of[frames_of(path)], minlength=5)
    assert counts[[1, 3, 4]].tolist() == [1, 1, 1]
    assert counts[0] > 1
    assert counts.sum() <= 10
    assert sum(pick["weight"] for pick in handful.pick(path, 5).manifest["picks"]) == sum(lengths)


@pytest.mark.parametrize("speed", [0, 1, 2])
def test_black_frames_fades_dissolves_a_flash_and_blur_are_never_picked(tmp_path, speed):
    a, b, c = (pan(seed, 80, speed) for seed in (1, 2, 3))
    black = np.zeros_like(a[0])
    # Each frame comes with its shot, or -1 if it is spoilt. The faintest ends of a mixture pass for clean.
    film = [(black, -1)] * 10
    film += [(mix(black, a[i], (i + 1) / 16), -1) for i in range(15)]
    film += [(frame, 0) for frame in a[15:45]]
    film += [(mix(a[45 + i], b[i], (i + 1) / 16), {0: 0, 14: 1}.get(i, -1)) for i in range(15)]
    film += [(mix(b[i], black + 255, 0.6), -1) if i in (35, 36) else (b[i], 1) for i in range(15, 60)]
    film += [(mix(b[60 + i], black, (i + 1) / 21), 1 if i == 0 else -1) for i in range(20)]
    film += [(blur(c[i]), -1) if i % 3 == 0 else (c[i], 2) for i in range(60)]
    frames, shot_of = zip(*film, strict=True)
    path = write_video(tmp_path / "a.mp4", frames)
    assert np.take(shot_of, frames_of(path, k=3)).tolist() == [0, 1, 2]
    for k in (None, 12):
        assert set(np.take(shot_of, frames_of(path, k=k))) == {0, 1, 2}


def test_a_stretch_out_of_focus_is_never_picked(tmp_path):
    frames = [blur(frame, 3) if 40 <= i < 80 else frame for i, frame in enumerate(pan(2, 120, 0.3))]
    assert not [n for n in frames_of(write_video(tmp_path / "a.mp4", frames), k=8) if 40 <= n < 80]


@pytest.mark.parametrize("grain", [0, 3])
def test_slides_that_differ_in_one_line_give_one_frame_each(tmp_path, grain):
    words = ["sales", "costs", "hiring", "travel", "support", "tools", "research", "ads", "cargo", "outlook"]
    slides = [slide(f"Topic {number}: {word}") for number, word in enumerate(words)]
    slide_of = np.repeat([0, 1, 2, 3, 4, 2, 5, 6, 7, 8, 9], [30, 5, 12, 50, 3, 20, 8, 10, 25, 4, 9])
    path = write_video(tmp_path / "a.mp4", noisy([slides[i] for i in slide_of], grain), options={"g": "25"})
    for k in (10, None):
        assert sorted(slide_of[frames_of(path, k=k)]) == list(range(10))


@pytest.mark.parametrize("large", [False, True])
def test_slides_stored_as_one_frame_each(tmp_path, request, large):
    if large:
        request.getfixturevalue("thinned")
    slides = [slide(f"Item {1237 * number}") for number in range(6)]
    path = write_video(tmp_path / "a.mp4", slides, ticks=[0, 3000, 4500, 13000, 15000, 16200])
    assert frames_of(path) == list(range(6))


def test_a_thinned_video_keeps_its_short_shots_and_the_frames_that_stay_up(tmp_path, thinned):
    frames = [*pan(0, 31), *pan(1, 4), *pan(2, 30), scene(3), *pan(4, 20)]
    ticks = 40 * np.arange(86) + 5000 * (np.arange(86) > 65)
    picked = frames_of(write_video(tmp_path / "a.mp4", frames, ticks=ticks), k=5)
    assert np.digitize(picked, [31, 35, 65, 66]).tolist() == [0, 1, 2, 3, 4]


def test_picks_follow_a_small_animal_on_a_fixed_background(tmp_path):
    travelled = np.clip((np.arange(240) - 100) / 100, 0, 1)  # it waits, crosses, and waits again
    places = np.column_stack([5 + 175 * travelled, 50 + 35 * np.sin(7 * travelled)]).astype(int)
    background = scene(6)
    frames = [background.copy() for _ in places]
    for frame, (x, y) in zip(frames, places, strict=True):
        frame[y : y + 5, x : x + 6] = 15
    path = write_video(tmp_path / "a.mp4", noisy(frames, 2))
    picked = places[frames_of(path, k=6)]
    assert np.linalg.norm(np.diff(picked, axis=0), axis=1).min() > 8
    assert np.ptp(picked[:, 0]) > 120
    assert len(frames_of(path)) >= 3


def test_a_still_picture_with_grain_needs_one_frame(tmp_path):
    path = write_video(tmp_path / "a.mp4", noisy([scene(1)] * 100, 5), options={"g": "25", "crf": "30"})
    assert len(frames_of(path)) == 1


def test_repeated_frames_are_not_cuts(tmp_path):
    frames = [frame for seed in range(3) for frame in pan(seed, 15, 3) for _ in range(3)]
    shots = [frame // 45 for frame in frames_of(write_video(tmp_path / "a.mp4", frames))]
    assert shots == [0, 1, 2]


@pytest.mark.filterwarnings("ignore::handful.HandfulWarning")
@pytest.mark.parametrize(
    "frames", [[scene(0)], [np.zeros_like(scene(0))] * 20], ids=["one frame", "all black"]
)
def test_a_video_with_nothing_to_choose_still_gives_a_frame(tmp_path, frames):
    assert len(frames_of(write_video(tmp_path / "a.mp4", frames), out=tmp_path / "out")) == 1


def test_a_crop_ignores_what_happens_outside_it(tmp_path):
    still = [scene(seed) for seed, n in enumerate([50, 10]) for _ in range(n)]
    frames = [np.hstack([busy, calm]) for busy, calm in zip(pan(9, 60, 5), still, strict=True)]
    picked = frames_of(write_video(tmp_path / "a.mp4", frames), crop=(192, 0, 192, 108))
    assert [frame >= 50 for frame in picked] == [False, True]


def test_twenty_videos_share_one_budget_and_no_export_overwrites_another(tmp_path):
    for seed in range(20):
        write_video(tmp_path / "视频 é" / f"{seed:02}" / "a b.mp4", [scene(seed % 10, (96, 54))] * 5)
    picks = handful.pick(tmp_path / "视频 é", 10, out=tmp_path / "out").manifest["picks"]
    assert sorted(int(pick["path"][-10:-8]) % 10 for pick in picks) == list(range(10))
    assert len({(tmp_path / "out" / pick["file"]).read_bytes() for pick in picks}) == 10
    assert len(handful.pick(tmp_path / "视频 é", 1, by="folder").manifest["picks"]) == 20


def test_memory_holds_descriptors_only(tmp_path):
    """Each further frame costs a few kilobytes, so 100,000 of any size fit in well under a gigabyte."""
    once = write_video(tmp_path / "once.h264", pan(0, 100, 2), options={"preset": "ultrafast"}).read_bytes()
    peaks = []
    for repeats in (1, 25, 50):  # the first run loads the modules
        (tmp_path / f"{repeats}.h264").write_bytes(once * repeats)
        tracemalloc.start()
        assert len(handful.pick(tmp_path / f"{repeats}.h264", 3).labels) == 100 * repeats
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[2] - peaks[1]) / 2500 < 9000  # a frame itself is 62,000 bytes


def test_own_embeddings_decide_the_picks(tmp_path):
    path = write_video(tmp_path / "a.mp4", pan(0, 30))
    np.save(tmp_path / "rows.npy", np.eye(3)[np.arange(30) % 3])
    assert sorted(n % 3 for n in frames_of(path, k=3, embeddings=tmp_path / "rows.npy")) == [0, 1, 2]
    with pytest.raises(InputError, match="30 rows for 10 items"):
        frames_of(path, k=3, end=0.4, embeddings=tmp_path / "rows.npy")


@pytest.fixture
def six_shots(tmp_path):
    return write_video(tmp_path / "a.mp4", [frame for seed in range(6) for frame in pan(seed, 10)])


def test_the_next_batch_complements_the_last_after_a_rename(tmp_path, six_shots):
    first = frames_of(six_shots, k=3, out=tmp_path / "first")
    renamed = six_shots.rename(tmp_path / "b.mp4")
    listed = tmp_path / "done.txt"
    listed.write_text("\n".join(map(str, (tmp_path / "first").rglob("00*.jpg"))))
    for after in (tmp_path / "first", listed):
        assert sorted(n // 10 for n in first + frames_of(renamed, k=3, after=after)) == list(range(6))


def test_a_list_names_frames_by_video_and_number_or_by_exported_name(tmp_path, six_shots):
    (listed := tmp_path / "done.txt").write_text(f"a.mp4,3\n{six_shots}:15\na.mp4 59\n002_a_000041.jpg\n")
    assert [n // 10 for n in frames_of(six_shots, k=2, after=listed)] == [2, 3]
    listed.write_text("a.mp4\n")
    with pytest.raises(InputError, match="without a frame"):
        frames_of(six_shots, k=2, after=listed)


def test_a_scene_without_a_pick_takes_a_spare_one(six_shots):
    items = read_videos([six_shots], ReadOptions())
    crowded = describe_picks(items.features, [5, 2, 15, 25, 35, 8, 38])
    polished = items.polish(crowded, fixed=np.array([5, 2]))
    assert (polished.indices // 10).tolist() == [0, 0, 1, 2, 3, 4, 5]
    assert np.bincount(polished.labels)[2:].tolist() == [10] * 5
    assert len(set(items.polish(describe_picks(items.features, [5, 2, 8]), np.array([])).indices // 10)) == 3
