"""Join the shots that show the same thing, across all videos, and share picks among the resulting scenes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from handful.estimators.selection import Selection
from handful.readers.video.looks import differ
from handful.readers.video.scan import Scan
from handful.readers.video.shots import Shots

MAX_SUGGESTED = 100

_MAX_JOINED = 3000  # shots; joining compares every pair
_SAME_VIEW = 0.4  # sketch distance
_SAMPLE = 256  # frames of a scene on which its variety is judged
_WITHIN = 0.5  # how much a difference within a scene counts, beside one between scenes


@dataclass(frozen=True)
class Scene:
    frames: np.ndarray  # the fit ones, as positions among the frames of all videos
    key: int  # the most central of them
    spread: float  # their root mean squared distance from their mean
    moves: bool
    seconds: float


def find_scenes(scans: Sequence[Scan], judged: Sequence[Shots], sketch: np.ndarray) -> list[Scene]:
    """`sketch` has the rows of all the videos, one after another."""
    shots, pictures, offset = [], [], 0
    for scan, video in zip(scans, judged, strict=True):
        fit = np.flatnonzero(video.fit)
        durations = np.diff(scan.times, append=scan.end)
        for frames in np.split(fit, np.flatnonzero(np.diff(video.shot[fit])) + 1) if fit.size else []:
            rows = sketch[frames + offset]
            rows -= rows.mean(axis=0)
            squares = np.vecdot(rows, rows)
            key = frames[squares.argmin()]
            # Judged on a frame that is far but not the farthest, which may be a speck or a glitch.
            far = frames[np.argsort(squares)[int(0.98 * (len(frames) - 1))]]
            moves = bool(differ(scan.thumbnails[key], scan.thumbnails[far], video.noise))
            spread = float(np.sqrt(squares.mean()))
            shots.append(Scene(frames + offset, key + offset, spread, moves, durations[frames].sum()))
            pictures.append((scan.thumbnails[key], video.noise))
        offset += len(scan)
    return shots if len(shots) > _MAX_JOINED else _join(shots, pictures, sketch)


def _join(shots: list[Scene], pictures: list[tuple[np.ndarray, float]], sketch: np.ndarray) -> list[Scene]:
    """Put each shot with an earlier one that differs by no more than noise, or than the motion in both."""
    keys = sketch[[shot.key for shot in shots]].astype(np.float64)
    squares = np.vecdot(keys, keys)
    groups: dict[int, list[Scene]] = {}
    owners = list(range(len(shots)))
    for i, shot in enumerate(shots):
        if i:
            nearest = int((squares[:i] - 2 * keys[:i] @ keys[i]).argmin())
            reach = min(shot.spread, shots[nearest].spread, _SAME_VIEW)
            (this, noise), (that, other_noise) = pictures[i], pictures[nearest]
            if np.linalg.norm(keys[i] - keys[nearest]) < reach or not differ(
                this, that, max(noise, other_noise)
            ):
                owners[i] = owners[nearest]
        groups.setdefault(owners[i], []).append(shot)
    scenes = []
    for group in groups.values():
        longest = max(group, key=lambda shot: shot.seconds)
        frames = np.concatenate([shot.frames for shot in group])
        moves = any(shot.moves for shot in group)
        scenes.append(Scene(frames, longest.key, longest.spread, moves, longest.seconds))
    return scenes


def draw_together(sketch: np.ndarray, scenes: Sequence[Scene]) -> None:
    """Move each scene's rows towards their mean, in place, so that a frame is nearest to its own scene."""
    for scene in scenes:
        rows = sketch[scene.frames]
        sketch[scene.frames] = _WITHIN * rows + (1 - _WITHIN) * rows.mean(axis=0)


def suggest_count(sketch: np.ndarray, scenes: Sequence[Scene]) -> int:
    """One frame for each scene, and more for a scene that lasts and changes."""
    if not 0 < len(scenes) < MAX_SUGGESTED:
        return min(max(len(scenes), 1), MAX_SUGGESTED)
    # A change counts if it is large, or large for this footage: one small animal may be all that moves.
    between = sketch[[scene.key for scene in scenes]].var(axis=0).sum()
    within = np.mean([scene.spread**2 for scene in scenes])
    radius = min(_SAME_VIEW, 0.7 * np.sqrt(between + within))
    total = 0
    for scene in scenes:
        rows = sketch[scene.frames[:: len(scene.frames) // _SAMPLE + 1]]
        gaps = np.linalg.norm(rows - sketch[scene.key], axis=1)
        count = 1
        while scene.moves and count + 1 <= 1.4 * np.sqrt(scene.seconds) and np.quantile(gaps, 0.98) > radius:
            gaps = np.minimum(gaps, np.linalg.norm(rows - rows[gaps.argmax()], axis=1))
            count += 1
        total += count
    return min(total, MAX_SUGGESTED)


def cover_scenes(selection: Selection, fixed: np.ndarray, scenes: Sequence[Scene]) -> np.ndarray:
    """The picks, after each scene without one has taken the least important pick of a scene with several.

    The picks in `fixed` stay. With too few picks to go round, only scenes unlike every pick take one.
    """
    picks = selection.indices
    scene_of = np.full(len(selection.labels), -1)
    for number, scene in enumerate(scenes):
        scene_of[scene.frames] = number
    missing = np.setdiff1d(np.arange(len(scenes)), scene_of[picks])
    keys = [scenes[number].key for number in missing if selection.labels[scenes[number].key] >= 0]
    spare = ~np.isin(picks, fixed)
    spare[np.unique(scene_of[picks], return_index=True)[1]] = False
    slots = np.flatnonzero(spare)
    if len(keys) > len(slots):
        keys.sort(key=lambda key: -selection.distances[key])
        keys = [key for key in keys[: len(slots)] if selection.distances[key] > _SAME_VIEW]
    covered = picks.copy()
    covered[slots[len(slots) - len(keys) :]] = keys
    return covered
