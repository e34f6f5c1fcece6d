"""Video frames as items.

`decoding` reads files and `scan` shrinks their frames. `flaws` and `transitions` find the frames to pass
over, `cuts`, `shots` and `scenes` group the rest, and `reader` makes of it all `frames.FrameItems`.
"""

from handful.readers.video.reader import read_videos

__all__ = ["read_videos"]
