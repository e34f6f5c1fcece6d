"""Video and images: shots covered, flowers labelled, and the whole command against bare decoding."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import av
import numpy as np
from PIL import Image

import handful
from benchmarks.measure import print_table, timed
from handful.readers.images import read_images
from handful.readers.items import ReadOptions
from handful.readers.media import in_threads

BIKES_SHOTS = [0, 30, 76, 137, 187, 242]  # first frames, model-labelled
MODEL = "facebook/dinov2-small"
RATE, FRAME = 30, (1280, 720)
CAMERA = (4000, 3000)

# Each job is timed as a process of its own, so every side pays for its start-up.
HANDFUL = "import sys; from handful.cli.main import main; sys.exit(main())"
BARE_DECODE = """
import av, sys
with av.open(sys.argv[1]) as container:
    container.streams.video[0].codec_context.thread_type = "AUTO"
    for frame in container.decode(video=0):
        pass
"""
SCENEDETECT = """
import json, sys, scenedetect
scenes = scenedetect.detect(sys.argv[1], scenedetect.ContentDetector(), start_in_scene=True)
print(json.dumps([(start.frame_num + end.frame_num) // 2 for start, end in scenes]))
"""
FULL_DECODE = """
import pathlib, sys
from PIL import Image
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    with Image.open(path) as image:
        image.load()
"""


def run(data: Path, quick: bool = False) -> None:
    with (
        tempfile.TemporaryDirectory() as name,
        mock.patch.dict(os.environ, HANDFUL_CACHE_DIR=f"{name}/cache"),
    ):
        scratch = Path(name)
        film = scratch / "film.mp4"
        starts = write_film(film, data / "photos", seconds=6 if quick else 120)
        shot_coverage({"bikes.mp4": (data / "video" / "bikes.mp4", BIKES_SHOTS), "generated": (film, starts)})
        video_speed(film, scratch, quick)
        image_speed(data / "photos", scratch, 12 if quick else 3000, quick)
        flowers(data / "photos", quick)


def python(code: str, *arguments) -> str:
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def command_seconds(source: Path, scratch: Path, *options, cold: bool, repeats: int) -> float:
    """The best time of the whole command, report included."""
    times = []
    for _ in range(repeats):
        shutil.rmtree(scratch / "out", ignore_errors=True)
        if cold:
            shutil.rmtree(scratch / "cache", ignore_errors=True)
        times.append(timed(lambda: python(HANDFUL, "pick", source, "-o", scratch / "out", *options), 1)[1])
    return min(times)


def write_film(path: Path, photos: Path, seconds: int) -> list[int]:
    """Write 720p H.264 of grainy pans over photos, in very uneven shots; give their first frames."""
    rng = np.random.default_rng(0)
    files = rng.permutation(sorted(photos.rglob("*.jpg")))
    grain = rng.normal(0, 2, (8, FRAME[1], FRAME[0])).round().astype(np.int16)
    starts, n_frames = [], 0
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=RATE, options={"preset": "veryfast", "crf": "21"})
        stream.codec_context.width, stream.codec_context.height = FRAME
        for file in files:
            length = min(int(rng.choice([12, 30, 90, 180, 450])), seconds * RATE - n_frames)
            if length <= 0:
                break
            starts.append(n_frames)
            with Image.open(file) as photo:
                wide = np.asarray(photo.convert("RGB").resize((1920, 1080), Image.Resampling.BICUBIC))
            corners = np.linspace(*rng.uniform(0, [360, 640], (2, 2)), max(length, 90)).astype(int)
            for top, left in corners[:length]:
                view = np.ascontiguousarray(wide[top : top + FRAME[1], left : left + FRAME[0]])
                planes = av.VideoFrame.from_ndarray(view, format="rgb24").to_ndarray(format="yuv420p")
                planes[: FRAME[1]] = np.clip(planes[: FRAME[1]] + grain[rng.integers(len(grain))], 0, 255)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
            n_frames += length
        container.mux(stream.encode())
    return starts


def thumbnail_filter(path: Path, every: int) -> list[int]:
    """The frames that FFmpeg's thumbnail filter picks, one from each run of `every` frames."""
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        graph = av.filter.Graph()
        nodes = [
            graph.add_buffer(template=stream),
            graph.add("thumbnail", str(every)),
            graph.add("buffersink"),
        ]
        graph.link_nodes(*nodes).configure()
        numbers, picks = {}, []

        def push(frame):
            graph.push(frame)
            try:
                picks.append(numbers[graph.pull().pts])
            except (BlockingIOError, EOFError):
                return

        for frame in container.decode(stream):
            numbers[frame.pts] = len(numbers)
            push(frame)
        push(None)
    return picks


def shot_coverage(videos: dict[str, tuple[Path, list[int]]]) -> None:
    rows = []
    for name, (path, starts) in videos.items():
        k = len(starts)
        ours = handful.pick(path, k)
        n = len(ours.labels)
        methods = {
            f"handful -k {k}": [pick["frame"] for pick in ours.manifest["picks"]],
            "handful": [pick["frame"] for pick in handful.pick(path).manifest["picks"]],
            "evenly spaced": (np.arange(k) + 0.5) * n // k,
            "ffmpeg thumbnail": thumbnail_filter(path, -(-n // k)),
            "PySceneDetect, middle frames": json.loads(python(SCENEDETECT, path)),
        }
        for method, frames in methods.items():
            rows.append([name, method, len(frames), f"{len(set(np.digitize(frames, starts)))} of {k}"])
    print_table("Shots covered", ["video", "method", "frames", "shots"], rows)


def video_speed(film: Path, scratch: Path, quick: bool) -> None:
    repeats = 1 if quick else 3
    bare = timed(lambda: python(BARE_DECODE, film), repeats, budget=20)[1]
    peer = timed(lambda: python(SCENEDETECT, film), repeats, budget=15)[1]
    times = {
        "bare threaded PyAV decode": bare,
        "PySceneDetect, cuts only": peer,
        "handful pick -k 12": command_seconds(film, scratch, "-k", 12, cold=True, repeats=repeats),
        "handful pick": command_seconds(film, scratch, cold=True, repeats=repeats),
        "handful pick -k 9, cached": command_seconds(film, scratch, "-k", 9, cold=False, repeats=repeats),
    }
    rows = [[job, seconds, seconds / bare, peer / seconds] for job, seconds in times.items()]
    title = f"720p H.264 video ({film.stat().st_size / 1e6:.0f} MB)"
    print_table(title, ["job", "seconds", "times the bare decode", "speed-up on PySceneDetect"], rows)


def write_camera_roll(folder: Path, photos: Path, count: int) -> None:
    """12-megapixel JPEGs with sensor grain. To spare the disk, those past the first 150 are hard links."""
    folder.mkdir()
    files = sorted(photos.rglob("*.jpg"))[::2][:count]
    rng = np.random.default_rng(0)
    grain = Image.fromarray(rng.normal(128, 50, CAMERA[::-1]).clip(0, 255).astype(np.uint8)).convert("RGB")

    def write(number: int) -> None:
        with Image.open(files[number]) as photo:
            large = photo.convert("RGB").resize(CAMERA, Image.Resampling.BILINEAR)
        Image.blend(large, grain, 0.06).save(folder / f"{number:04}.jpg", quality=90)

    list(in_threads(write, range(len(files))))
    for number in range(len(files), count):
        os.link(folder / f"{number % len(files):04}.jpg", folder / f"{number:04}.jpg")


def image_speed(photos: Path, scratch: Path, count: int, quick: bool) -> None:
    write_camera_roll(roll := scratch / "roll", photos, count)
    megabytes = sum(path.stat().st_size for path in roll.iterdir()) / count / 1e6
    full = timed(lambda: python(FULL_DECODE, roll), 1)[1]
    k = 3 if quick else 20
    times = {
        "Pillow, full decode on one thread": full,
        f"handful pick -k {k}": command_seconds(roll, scratch, "-k", k, cold=True, repeats=1),
        f"handful pick -k {k - 1}, cached": command_seconds(
            roll, scratch, "-k", k - 1, cold=False, repeats=1
        ),
    }
    rows = [[job, seconds, full / seconds] for job, seconds in times.items()]
    print_table(
        f"{count:,} JPEGs of 12 megapixels ({megabytes:.1f} MB each)", ["job", "seconds", "speed-up"], rows
    )


def flowers(photos: Path, quick: bool) -> None:
    rows = []
    for model in [None] if quick else [None, MODEL]:
        name = model or "built-in"
        try:
            items = read_images([photos], ReadOptions(model=model))
        except handful.InputError as error:
            print(f"\nLeft out {name}: {error}")
            continue
        kinds = np.array([file.parent.name for file in items.files])
        points = items.features / (np.linalg.norm(items.features, axis=1, keepdims=True) if model else 1)
        ours = [pick["index"] for pick in handful.pick(photos, 10, model=model).manifest["picks"]]
        rng = np.random.default_rng(0)
        random = [label_quality(points, kinds, rng.choice(len(kinds), 10, replace=False)) for _ in range(200)]
        rows += [[name, "handful", *label_quality(points, kinds, ours)]]
        rows += [[name, "random, mean of 200", *np.mean(random, axis=0)]]
    print_table(
        "Ten flower photos to label", ["descriptor", "picks", "kinds of 5", "1-NN on the rest, %"], rows
    )


def label_quality(points: np.ndarray, kinds: np.ndarray, picks) -> tuple[int, float]:
    """How many kinds the picks cover, and the accuracy of giving each other photo its nearest pick's kind."""
    rest = np.setdiff1d(np.arange(len(kinds)), picks)
    nearest = np.linalg.norm(points[rest, None] - points[picks], axis=2).argmin(axis=1)
    return len(set(kinds[picks])), 100 * float(np.mean(kinds[picks][nearest] == kinds[rest]))
