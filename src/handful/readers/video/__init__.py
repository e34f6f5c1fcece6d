"""Video frames as items.

`decoding` reads files and `scan` shrinks their frames. `flaws` and `transitions` find the frames to pass
over, `shots` and `scenes` group the rest, and `reader` puts these together into `frames.FrameItems`.
"""

from handful.readers.video.reader import read_videos

__all__ = ["read_videos"]
