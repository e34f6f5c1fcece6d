"""Video frames as items.

`scan` makes one pass through a file, using `decoding`, `numbering` and `thumbnails`. `flaws` and
`transitions` then find the frames to pass over, and `cuts`, `shots` and `scenes` group the rest, comparing
them by `looks`. `reader` puts it all together as `frames.FrameItems`.
"""

from handful.readers.video.reader import read_videos

__all__ = ["read_videos"]
