"""For dense wide data: the few columns that are worth showing to the exchange engine.

There the columns are short, so the greedy choice is cheapest among vectors of length N. It runs in single
precision, and keeps the columns that came closest to being chosen. The engine then works on those alone.
"""

import numpy as np

from handful.blocks.ops import is_sparse, product
from handful.solvers.columns.scatter import HeldScatter, Scatter

_PER_PICK, _LEAST = 4, 200


def shortlist(S: Scatter, k: int, include: np.ndarray, allowed: np.ndarray) -> np.ndarray | None:
    """The greedy picks in order, then their nearest rivals. `S` is unweighted and has a trace of 1.

    None means that all columns must be searched: the data is not of this kind, or rounding has shown.
    """
    size = max(_PER_PICK * k, _LEAST)
    if not isinstance(S, HeldScatter) or is_sparse(S.F) or S.kernel is None or allowed.sum() < 2 * size:
        return None
    F = np.multiply(S.F, S.scale, out=np.empty(S.F.shape, np.float32))
    kernel, den = S.kernel.astype(np.float32), S.diagonal.astype(np.float32)
    num = np.einsum("ij,ij->j", product(kernel, F.T), F)
    needed = np.where(allowed, 1e-4 * den + 1e-30, np.inf).astype(np.float32)
    closeness = np.where(allowed, 0, -1).astype(np.float32)
    basis, picks = np.empty((k, len(F)), np.float32), []
    for t in range(k):
        scores = num / np.maximum(den, needed)
        pick = int(include[t] if t < len(include) else scores.argmax())
        q = F[:, pick] - np.float32(S.mean[pick] * S.scale[pick])
        q -= (basis[:t] @ q) @ basis[:t]
        if q @ q <= 1e-4 * S.diagonal[pick]:
            return None
        basis[t] = q = q / np.sqrt(q @ q)
        pull = kernel @ q
        gain = q @ pull
        if t >= len(include):
            if not (gain > 1e-6 and abs(scores[pick] - gain) < 0.05 * gain):
                return None
            np.maximum(closeness, scores / scores[pick], out=closeness)
        pull -= (basis[:t] @ pull) @ basis[:t] + gain / 2 * q
        along = q @ F
        den -= along**2
        num -= along * (2 * pull @ F)
        needed[pick] = np.inf
        picks.append(pick)
    closeness[picks] = -1
    return np.concatenate([picks, np.argpartition(-closeness, size - k)[: size - k]])
