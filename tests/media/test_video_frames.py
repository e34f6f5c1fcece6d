"""Frame numbers, times and pictures are exact, whatever the file."""

from fractions import Fraction

import av
import numpy as np
import pytest
from media.made import gap, number_in, numbered, pan, scene, write_audio, write_video
from PIL import Image

from handful.errors import InputError
from handful.readers.items import ReadOptions
from handful.readers.video import read_videos, scan
from handful.readers.video.decoding import Video
from handful.readers.video.thumbnails import picture_of

B_FRAMES = {"x264-params": "keyint=20:bframes=3:b-adapt=0:scenecut=0"}


def read(*paths, **options):
    return read_videos(paths, ReadOptions(**options))


def exported(items, positions, folder):
    folder.mkdir()
    return [Image.open(folder / name).convert("RGB") for name in items.export(positions, [1] * 99, folder)]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "flv"])
def test_variable_rate_b_frames_and_a_late_start(tmp_path, suffix):
    ticks = 5000 + np.cumsum(np.random.default_rng(0).choice([20, 40, 130], 70))
    items = read(write_video(tmp_path / f"a.{suffix}", numbered(70), ticks=ticks, options=B_FRAMES))
    wanted = [69, 0, 1, 19, 20, 22, 41, 58]
    records = items.describe(wanted)
    assert len(items) == 70
    assert [record["frame"] for record in records] == wanted
    assert [record["time"] for record in records] == pytest.approx((ticks[wanted] - ticks[0]) / 1000)
    assert [number_in(picture) for picture in exported(items, wanted, tmp_path / "out")] == wanted


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.avi", "libx264", B_FRAMES),
        ("a.avi", "mpeg4", {"bf": "2"}),
        ("a.avi", "mjpeg", {}),
        ("a.h264", "libx264", B_FRAMES),
        ("open.mp4", "libx264", {"x264-params": B_FRAMES["x264-params"] + ":open-gop=1"}),
        ("a.mp4", "libx265", {"preset": "ultrafast", "x265-params": "keyint=20:log-level=none:pools=none"}),
        ("a.mpg", "mpeg2video", {"bf": "2"}),
        ("a.webm", "libvpx-vp9", {"g": "20", "deadline": "realtime", "cpu-used": "8"}),
        ("a.mov", "png", {}),
    ],
)
def test_every_frame_is_found_again_in_other_formats(tmp_path, name, codec, options):
    items = read(write_video(tmp_path / name, numbered(45), codec=codec, options=options))
    assert items.clips[0].times == pytest.approx(np.arange(45) / 25, abs=1e-3)
    for wanted in (range(0, 45, 3), range(1, 45, 3), [38], [44]):
        assert [number_in(picture) for picture in items.preview(wanted, 200)] == list(wanted)


def test_ten_bit_video_is_described_like_eight_bit(tmp_path):
    def deepen(stream):
        stream.codec_context.pix_fmt = "yuv420p10le"

    plain = read(write_video(tmp_path / "a.mp4", pan(1, 10)))
    deep = read(write_video(tmp_path / "b.mp4", pan(1, 10), prepare=deepen))
    assert np.linalg.norm(plain.features - deep.features, axis=1).max() < 0.1


def test_joined_streams_of_two_sizes_keep_their_time_running(tmp_path):
    parts = [write_video(tmp_path / f"{w}.ts", pan(w, 50, size=(w, w // 2))) for w in (192, 96)]
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    items = read(tmp_path / "both.ts")
    assert items.clips[0].times == pytest.approx(np.arange(100) / 25)
    assert gap(items.preview([70], 500)[0], pan(96, 50, size=(96, 48))[20]) < 12


@pytest.mark.parametrize(
    ("degrees", "mirror"), [(90, False), (180, False), (270, False), (0, True), (90, True)]
)
@pytest.mark.parametrize("crop", [None, (10, 20, 60, 80)])
def test_rotation_in_the_metadata_is_applied(tmp_path, degrees, mirror, crop):
    upright = scene(3)
    stored = np.rot90(upright[:, ::-1] if mirror else upright, -degrees // 90)
    path = write_video(
        tmp_path / "a.mp4", [stored] * 3, prepare=lambda s: s.set_display_rotation(degrees, hflip=mirror)
    )
    items = read(path, crop=crop)
    assert gap(exported(items, [1], tmp_path / "out")[0], upright[20:100, 10:70] if crop else upright) < 10
    twin = read(write_video(tmp_path / "b.mp4", [upright] * 3), crop=crop)
    assert np.linalg.norm(items.features[1] - twin.features[1]) < 0.15


def test_pixels_that_are_not_square_are_stretched(tmp_path):
    def anamorphic(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    squeezed = np.asarray(Image.fromarray(scene(3)).resize((96, 108)))
    path = write_video(tmp_path / "a.mp4", [squeezed] * 3, prepare=anamorphic)
    assert gap(exported(read(path), [0], tmp_path / "out")[0], scene(3)) < 12
    assert gap(read(path, crop=(100, 0, 80, 60)).preview([0], 500)[0], scene(3)[:60, 100:180]) < 12


def test_a_time_range_keeps_the_files_own_frame_numbers(tmp_path):
    items = read(write_video(tmp_path / "a.mp4", numbered(70), options=B_FRAMES), start=1.0, end=2.0)
    assert [(r["frame"], r["time"]) for r in items.describe([0, len(items) - 1])] == [(25, 1.0), (49, 1.96)]
    assert [number_in(picture) for picture in exported(items, [0, 24], tmp_path / "out")] == [25, 49]
    assert items.clips[0].end == 2.0


def test_small_previews_need_no_decoding(tmp_path):
    frames = pan(1, 30, 3)
    items = read(path := write_video(tmp_path / "a.mp4", frames))
    path.unlink()
    (preview,) = items.preview([20], 64)
    assert gap(preview, Image.fromarray(frames[20]).resize((64, 36))) < 12


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"start": 9.0}, "a.mp4: it has no frame in the time range, as it ends at 0.4 s"),
        ({"start": 2.0, "end": 1.0}, "must come after"),
        ({"start": -1.0}, "0 or more"),
        ({"crop": (150, 0, 50, 50)}, "a.mp4: the crop reaches 200 x 50, outside its 192 x 108 picture"),
        ({"crop": (0, 0, 0, 50)}, "a crop needs"),
    ],
)
def test_impossible_options_are_refused(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        read(write_video(tmp_path / "a.mp4", pan(0, 10)), **options)


def test_files_that_are_not_videos_are_named_with_the_cause(tmp_path):
    (tmp_path / "text.mp4").write_text("not a film\n" * 50)
    (tmp_path / "empty.mp4").touch()
    write_audio(tmp_path / "song.mp4")
    causes = {"text.mp4": "not a video", "empty.mp4": "empty", "song.mp4": "audio but no video"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"^[^\n]*{name}: [^\n]*{cause}[^\n]*$"):
            read(tmp_path / name)
    write_video(tmp_path / "good.mp4", pan(0, 10))
    items = read(tmp_path)
    assert (len(items), len(items.skipped)) == (10, 3)


def test_a_file_cut_short_gives_the_frames_it_has(tmp_path):
    path = write_video(tmp_path / "a.mkv", numbered(70), options={"bf": "0"})
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    items = read(path)
    assert 20 < len(items) < 70
    assert number_in(items.preview([len(items) - 1], 200)[0]) == len(items) - 1


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
def test_too_many_frames_are_refused(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("handful.readers.video.reader.MAX_FRAMES", 30)
    paths = [write_video(tmp_path / f"{seed}.{suffix}", pan(seed, 20)) for seed in range(2)]
    with pytest.raises(InputError, match=f"1.{suffix}: over the limit"):
        read(*paths)


def test_the_cache_spares_decoding_until_the_file_changes(tmp_path, monkeypatch):
    first = read(path := write_video(tmp_path / "a.mp4", pan(0, 10)))
    with monkeypatch.context() as patch:
        patch.setattr(scan, "open_video", None)
        np.testing.assert_array_equal(read(path).features, first.features)
    assert len(read(path, end=0.2)) == 5
    assert len(read(write_video(path, pan(0, 12)))) == 12


@pytest.mark.parametrize("start", [None, 4.5])
@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize("open_gop", [0, 1])
def test_a_large_video_is_thinned_yet_numbered_exactly(tmp_path, thinned, suffix, start, open_gop):
    ticks = np.cumsum(np.random.default_rng(0).choice([20, 40, 130], 100))
    options = {"x264-params": f"{B_FRAMES['x264-params']}:open-gop={open_gop}"}
    items = read(
        write_video(tmp_path / f"a.{suffix}", numbered(100), ticks=ticks, options=options), start=start
    )
    times = (ticks - ticks[0]) / 1000
    expected = np.flatnonzero(times >= (start or 0))
    records = items.describe(range(len(items)))
    assert [record["frame"] for record in records] == expected.tolist()
    assert [record["time"] for record in records] == pytest.approx(times[expected])
    assert [number_in(picture) for picture in items.preview(range(len(items)), 200)] == expected.tolist()
    (looked_at,) = items.scans
    assert len(expected) / 3 < len(looked_at) < 0.8 * len(expected)
    assert [number_in(picture_of(row)) for row in looked_at.thumbnails] == looked_at.numbers.tolist()


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize(("dropped", "hidden"), [(20, 0), (25, 0), (0, 7)])
def test_a_video_trimmed_without_encoding_is_numbered_as_it_decodes(
    tmp_path, thinned, suffix, dropped, hidden
):
    """Its first packets refer to frames that are gone, or come before time 0."""
    options = {"x264-params": B_FRAMES["x264-params"] + ":open-gop=1"}
    whole = write_video(tmp_path / "whole.mp4", numbered(90), options=options)
    with av.open(whole) as source, av.open(path := tmp_path / f"a.{suffix}", "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in [packet for packet in source.demux() if packet.size][dropped:]:
            packet.pts, packet.dts = (t - hidden * packet.duration for t in (packet.pts, packet.dts))
            packet.stream = stream
            target.mux(packet)
    with av.open(path) as container:
        decoded = [number_in(frame.to_image()) for frame in container.decode(video=0)]
    items = read(path)
    assert [number_in(picture) for picture in items.preview(range(len(items)), 200)] == decoded


def test_a_late_start_seeks_instead_of_decoding_up_to_it(tmp_path, monkeypatch):
    path, packets, decode = write_video(tmp_path / "a.mp4", numbered(200), options=B_FRAMES), [], Video.decode
    monkeypatch.setattr(Video, "decode", lambda video, packet: packets.append(1) or decode(video, packet))
    assert read(path, start=7.0).describe([0])[0]["frame"] == 175
    assert len(packets) < 80


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("open_gop", [0, 1])
def test_a_large_video_is_read_in_pieces_with_the_right_numbers(
    tmp_path, thinned, monkeypatch, suffix, open_gop
):
    monkeypatch.setattr("handful.readers.video.numbering._PIECE_FRAMES", 30)
    monkeypatch.setattr(scan, "Counted", None)  # no falling back to counting
    options = {"x264-params": f"{B_FRAMES['x264-params']}:open-gop={open_gop}"}
    (found,) = read(write_video(tmp_path / f"a.{suffix}", numbered(200), options=options), start=0.3).scans
    assert found.frames == range(8, 200)
    assert [number_in(picture_of(thumbnail)) for thumbnail in found.thumbnails] == found.numbers.tolist()
    assert 0 < np.diff(found.numbers).min() <= np.diff(found.numbers).max() <= 4
