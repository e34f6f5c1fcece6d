"""Video frames as items: `decoding` reads files, `scan` shrinks frames, `flaws` and `shots` judge them."""

from handful.readers.video.reader import read_videos

__all__ = ["read_videos"]
