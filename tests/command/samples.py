"""Small inputs with planted groups."""

import csv
from pathlib import Path

import av
import numpy as np
from PIL import Image

HUES = ["red", "green", "blue", "yellow", "purple", "cyan"]
TOPICS = ["my card was lost or stolen", "the transfer has not arrived", "how do I change the pin code"]


def blobs(path, groups=range(4), size=40, seed=0, n_columns=8):
    """Save tight groups, each far along its own axis, and return each row's group."""
    labels = np.repeat(list(groups), size)
    rows = 30 * np.eye(n_columns)[labels] + np.random.default_rng(seed).normal(size=(len(labels), n_columns))
    np.save(path, rows.astype(np.float32))
    return labels


def _scene(hue, size=(64, 48)):
    blocks = np.random.default_rng(HUES.index(hue)).integers(0, 2, (6, 8, 1))
    picture = 40 + blocks * 0.8 * np.asarray(Image.new("RGB", (1, 1), hue))
    return np.asarray(Image.fromarray(picture.astype(np.uint8)).resize(size, Image.Resampling.NEAREST))


def photos(folder, hues=HUES[:3], size=6, seed=0):
    """A subfolder of alike pictures for each hue."""
    rng = np.random.default_rng(seed)
    for hue in hues:
        Path(folder, hue).mkdir(parents=True, exist_ok=True)
        for number in range(size):
            noisy = _scene(hue) + rng.integers(0, 10, (48, 64, 3), dtype=np.uint8)
            Image.fromarray(noisy).save(Path(folder, hue, f"{seed}-{number}.png"))


def film(path, hues=HUES[:3], length=20):
    """A still shot of `length` frames for each hue, at 10 frames a second."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=10, width=64, height=48, bit_rate=400_000)
        for hue in hues:
            for _ in range(length):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(_scene(hue), "rgb24")))
        container.mux(stream.encode())


def table(path, kinds=("cat", "dog", "owl"), size=20, seed=0, note="plain"):
    rng = np.random.default_rng(seed)
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "kind", "mass", "length", "note"])
        for number in range(size * len(kinds)):
            kind = kinds[number // size]
            measures = rng.normal([ord(kind[0]), ord(kind[1])], 0.2).round(3)
            writer.writerow([f"0{seed}{number:03d}", kind, *measures, note])


def texts(path, topics=TOPICS, endings=("today", "please", "again", "sadly", "now", "thanks")):
    Path(path).write_text("".join(f"{topic} {end}\n" for topic in topics for end in endings), "utf-8")


def snapshot(folder):
    """Every file and folder under `folder`, with the files' bytes."""
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}
