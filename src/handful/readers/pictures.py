"""Open an image file as people see it, and describe small pictures by colour and edges."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from handful.errors import InputError

SIDE = 32  # of the square picture that `describe_pictures` takes

_CELLS, _DIRECTIONS, _LEVELS = 4, 8, 4


def open_picture(path: Path, side: int) -> Image.Image:
    """The upright RGB picture, shrunk cheaply while its shorter side stays at least `side`.

    Raises `InputError` with the reason if the file is not a whole image.
    """
    try:
        with Image.open(path) as image:
            if image.format == "EPS":  # a program, which Pillow would hand to Ghostscript
                raise UnidentifiedImageError
            image.draft(None, (side, side))  # JPEG decodes straight to as little as an eighth of its size
            image.decodermaxblock = 2**22  # larger reads, so the threads return to Python less often
            ImageOps.exif_transpose(image, in_place=True)
            return _to_rgb(image).reduce(max(1, min(image.size) // side))
    except UnidentifiedImageError:
        if path.stat().st_size == 0:
            raise InputError("the file is empty") from None
        if path.suffix.lower() in (".heic", ".heif"):
            raise InputError("HEIC is not supported; convert it to JPEG") from None
        raise InputError("not an image") from None
    except Image.DecompressionBombError:
        raise InputError(f"over the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels") from None
    except Exception as error:  # each of Pillow's plugins has its own way to fail on a damaged file
        raise InputError(getattr(error, "strerror", None) or f"damaged: {error}") from None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Deep grey seldom fills its type: a 12-bit camera writes 16-bit files. Scale by the bits in use.
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        values = values - min(values.min(), 0)
        white = 2 ** np.ceil(np.log2(values.max() or 1))
        image = Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def describe_pictures(pictures: np.ndarray) -> np.ndarray:
    """One float32 row for each SIDE x SIDE RGB picture: its layout, its colours and its edges.

    Between two unrelated photos, colours and edges count for more than where the light falls.
    """
    rgb = pictures.astype(np.float32) / 255
    grey = rgb @ np.array([0.299, 0.587, 0.114], np.float32)
    layout = [_pool(grey, 8) / 8, _pool(rgb[..., 0] - grey, 4) / 1.5, _pool(rgb[..., 2] - grey, 4) / 1.5]
    return np.hstack([*layout, 0.8 * _colours(rgb), _edges(grey)], dtype=np.float32)


def _pool(planes: np.ndarray, cells: int) -> np.ndarray:
    step = SIDE // cells
    return planes.reshape(-1, cells, step, cells, step).mean(axis=(2, 4)).reshape(len(planes), -1)


def _colours(rgb: np.ndarray) -> np.ndarray:
    """Root shares of a colour cube's corners. A pixel is split between its neighbours, so none jumps."""
    levels = np.arange(_LEVELS, dtype=np.float32)[:, None]
    channels = rgb.reshape(len(rgb), 1, -1, 3).transpose(3, 0, 1, 2) * np.float32(_LEVELS - 1)
    red, green, blue = np.maximum(0, 1 - np.abs(np.ascontiguousarray(channels) - levels))
    pairs = (red[:, :, None] * green[:, None]).reshape(len(rgb), _LEVELS**2, -1)
    return np.sqrt(pairs @ blue.transpose(0, 2, 1)).reshape(len(rgb), -1) / SIDE


def _edges(grey: np.ndarray) -> np.ndarray:
    """Root shares of edge strength by cell and direction."""
    down, across = np.gradient(grey, axis=(1, 2))
    strength = np.hypot(down, across)
    direction = np.arctan2(down, across) * np.float32(_DIRECTIONS / np.pi)
    lower = np.floor(direction)
    upper_share = direction - lower
    band = np.arange(SIDE) * _CELLS // SIDE
    cell = np.arange(len(grey))[:, None, None] * _CELLS**2 + band[:, None] * _CELLS + band
    size = len(grey) * _CELLS**2 * _DIRECTIONS
    sums = np.zeros(size)
    for offset, share in enumerate((1 - upper_share, upper_share)):
        bins = cell * _DIRECTIONS + (lower.astype(np.intp) + offset) % _DIRECTIONS
        sums += np.bincount(bins.ravel(), (strength * share).ravel(), size)
    rows = sums.reshape(len(grey), -1)
    return np.sqrt(rows / (rows.sum(axis=1, keepdims=True) + 1))
