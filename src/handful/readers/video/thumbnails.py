"""Shrink frames to thumbnails, and measure the detail that shrinking loses."""

from collections.abc import Callable, Iterator
from itertools import chain, islice

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import VideoReformatter
from PIL import Image

from handful.readers.video.decoding import View

WIDTH, HEIGHT = 64, 36  # of a thumbnail, whatever the picture's shape
LUMA = WIDTH * HEIGHT  # a thumbnail is a row of bytes in yuv420p's order: these first, then the chroma
THUMBNAIL = LUMA * 3 // 2

_BATCH = 16
_LINES = 16  # rows, and columns, along which detail is measured
_DETAIL_SIDE = 360  # larger pictures are measured as if they had this shorter side
_COARSE = 4  # pixels between the two ends of a coarse difference
_BYTE_LUMA = {"yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p"}


def shrink_frames(
    first: av.VideoFrame, rest: Iterator[av.VideoFrame], view: View
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's upright thumbnail, and its detail across and down, fine and coarse."""
    shrunk = map(_shrinker(first, view), chain([first], rest))
    thumbnails, detail = bytearray(), []  # a bytearray grows in place
    while batch := list(islice(shrunk, _BATCH)):
        small, rows, columns = map(np.stack, zip(*batch, strict=True))
        thumbnails += _upright(small, view).tobytes()
        detail.append(np.stack([_detail(rows, axis=2), _detail(columns, axis=1)], axis=1))
    return np.frombuffer(thumbnails, np.uint8).reshape(-1, THUMBNAIL), np.concatenate(detail)


def thumbnail_of(picture: Image.Image) -> np.ndarray:
    """The thumbnail that a frame showing this RGB picture would have."""
    frame = av.VideoFrame.from_ndarray(np.asarray(picture), format="rgb24")
    return frame.to_ndarray(width=WIDTH, height=HEIGHT, format="yuv420p", interpolation="AREA").ravel()


def picture_of(thumbnail: np.ndarray) -> Image.Image:
    frame = av.VideoFrame.from_ndarray(thumbnail.reshape(-1, WIDTH), format="yuv420p")
    return Image.fromarray(frame.to_ndarray(format="rgb24"))


def _shrinker(first: av.VideoFrame, view: View) -> Callable[[av.VideoFrame], tuple[np.ndarray, ...]]:
    """A function from a frame to its thumbnail, not yet upright, and some rows and columns of its luma."""
    width, height = first.width, first.height
    layout = first.format.name if first.format.name in _BYTE_LUMA else "yuv420p"
    small = (HEIGHT, WIDTH) if view.transpose else (WIDTH, HEIGHT)
    converter, scaler = VideoReformatter(), VideoReformatter()
    graph = _crop_graph(width, height, layout, view) if view.crop else None

    def shrink(frame: av.VideoFrame) -> tuple[np.ndarray, ...]:
        if (frame.width, frame.height, frame.format.name) != (width, height, layout):
            frame = converter.reformat(frame, width, height, layout)
        if graph:
            graph.vpush(frame)
            frame = graph.vpull()
        thumbnail = scaler.reformat(frame, *small, "yuv420p", interpolation="AREA", threads=1)
        plane = frame.planes[0]
        luma = np.asarray(plane).reshape(plane.height, -1)[:, : plane.width]
        step = max(1, min(luma.shape) // _DETAIL_SIDE)
        down, across = (max(1, side // _LINES) for side in luma.shape)
        rows, columns = luma[down // 2 :: down, ::step], luma[::step, across // 2 :: across]
        return thumbnail.to_ndarray().ravel(), rows.copy(), columns.copy()

    return shrink


def _crop_graph(width: int, height: int, layout: str, view: View) -> Graph:
    left, top, right, bottom = view.box
    left, right = (edge * width // view.size[0] for edge in (left, right))
    graph = Graph()
    source = graph.add("buffer", f"video_size={width}x{height}:pix_fmt={layout}:time_base=1/1")
    crop = graph.add("crop", f"{max(2, right - left)}:{bottom - top}:{left}:{top}")
    graph.link_nodes(source, crop, graph.add("buffersink")).configure()
    return graph


def _upright(thumbnails: np.ndarray, view: View) -> np.ndarray:
    n = len(thumbnails)
    rows, columns = (WIDTH, HEIGHT) if view.transpose else (HEIGHT, WIDTH)
    luma = thumbnails[:, :LUMA].reshape(n, rows, columns)
    chroma = thumbnails[:, LUMA:].reshape(2 * n, rows // 2, columns // 2)
    return np.hstack([view.turn(luma).reshape(n, -1), view.turn(chroma).reshape(n, -1)])


def _detail(lines: np.ndarray, axis: int) -> np.ndarray:
    """Each frame's mean squared fine and coarse difference along its lines, which run along `axis`."""
    values = np.moveaxis(lines.astype(np.float32), axis, 1)
    differences = [values[:, lag:] - values[:, :-lag] for lag in (1, _COARSE)]
    return np.stack([np.einsum("nij,nij->n", d, d) / max(1, d[0].size) for d in differences], axis=1)
