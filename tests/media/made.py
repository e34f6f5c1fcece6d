"""Pictures and videos with planted answers."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

SIZE = (192, 108)


def scene(seed, size=SIZE):
    """A sharp picture of overlapping shapes on a colour wash; no two seeds look alike."""
    rng = np.random.default_rng(seed)
    wash = rng.integers(40, 216, (3, 4, 3), np.uint8)
    picture = Image.fromarray(wash).resize(size, Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(picture)
    for _ in range(30 * size[0] // size[1]):
        x, y = rng.integers(0, size[0]), rng.integers(0, size[1])
        width, height = rng.integers(2, size[1] // 4, 2)
        shape = draw.ellipse if rng.random() < 0.5 else draw.rectangle
        shape([x, y, x + width, y + height], fill=tuple(rng.integers(0, 256, 3).tolist()))
    return np.asarray(picture)


def pan(seed, n_frames, speed=1.0, size=SIZE):
    wide = scene(seed, (size[0] + int(speed * n_frames) + 1, size[1]))
    return [wide[:, int(speed * i) : int(speed * i) + size[0]] for i in range(n_frames)]


def blur(picture, radius=2):
    return np.asarray(Image.fromarray(np.ascontiguousarray(picture)).filter(ImageFilter.GaussianBlur(radius)))


def mix(first, second, share):
    return ((1 - share) * first + share * second).astype(np.uint8)


def slide(line, size=(480, 270)):
    picture = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(picture)
    for row, text in enumerate(["Quarterly review", "What we set out to do", line, "Questions at the end"]):
        draw.text((30, 30 + 45 * row), text, fill="black", font=ImageFont.load_default(16))
    return np.asarray(picture)


def numbered(n_frames, size=SIZE):
    """A pan whose frames carry their number as eight black or white blocks along the top."""
    frames = [frame.copy() for frame in pan(0, n_frames, 2, size)]
    for number, frame in enumerate(frames):
        bits = (number >> np.arange(8)) & 1
        frame[:16] = 255 * np.repeat(bits, size[0] // 8)[None, :, None]
    return frames


def number_in(picture):
    top = np.asarray(picture.convert("L").resize((8, 27), Image.Resampling.BOX))[1]
    return int((top > 128) @ (1 << np.arange(8)))


def write_video(path, frames, *, rate=25, ticks=None, codec="libx264", options=None, prepare=None):
    """Encode RGB frames. `ticks` are their timestamps in milliseconds; `prepare` may adjust the stream."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        defaults = {"preset": "veryfast", "crf": "21"} if codec == "libx264" else {}
        stream = container.add_stream(codec, rate=rate, options=defaults | (options or {}))
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = {"mjpeg": "yuvj420p", "png": "rgb24"}.get(codec, "yuv420p")
        stream.codec_context.thread_count = 1
        if ticks is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts = number if ticks is None else int(ticks[number])
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_audio(path):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("aac", rate=8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), format="fltp", layout="mono")
        frame.sample_rate = 8000
        container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_photos(folder, seeds, copies=4):
    """For each seed, a subfolder of near-copies of its scene."""
    for seed in seeds:
        (folder / f"kind{seed}").mkdir(parents=True)
        for copy, view in enumerate(pan(seed, copies, 2)):
            Image.fromarray(view).save(folder / f"kind{seed}" / f"{copy}.jpg")
    return folder


def gap(first, second):
    """The mean difference between two pictures, in grey levels."""
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()
