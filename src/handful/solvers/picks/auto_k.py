"""Choosing k from an error curve."""

import numpy as np

MOST = 100
_STEP = 4.0  # a pick that gains this many times what the next does marks the end of real structure


def knee(errors: np.ndarray, noise: float) -> int:
    """The number of picks after the last sharp step in `errors`, or else at the curve's knee.

    `errors[i]` is the error after i + 1 picks. A gain below the share `noise` of the first is no step.
    """
    if len(errors) < 3 or errors[0] <= 0:
        return len(errors) if errors[0] > 0 else 1
    gains = -np.diff(errors)  # of the picks 2, 3, ...
    # Greedy gains on smooth data fall in steps too, but never far below the error per pick.
    smooth = errors[1:-1] / np.arange(2, len(errors)) / 4
    steps = gains[:-1] / (np.maximum(gains[1:], smooth) + noise * errors[0])
    sharp = np.flatnonzero(steps >= max(_STEP, np.sqrt(steps.max())))
    if len(sharp):
        return int(sharp[-1]) + 2
    chord = np.linspace(errors[0], errors[-1], len(errors))
    return max(2, int(np.argmax(chord - errors)) + 1)
