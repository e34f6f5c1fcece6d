"""The nearest point of a convex hull, for many targets at once: Wolfe's active-set method, in batches."""

import numpy as np

from handful.blocks.threads import parallel_map, spans

_ADDED = 3  # corners that join a target's face at once
_FACE_VALUES = 1 << 16


def convex_mixes(K: np.ndarray, P: np.ndarray, norms: np.ndarray, H: np.ndarray, slack: np.ndarray) -> float:
    """Improve the mixes `H` in place, until each squared error is within `slack` of its least.

    `K` is the corners' Gram matrix. `P` holds the targets' products with them, and `norms` their own.
    It returns the work done, in entries of the matrices solved.
    """
    active, faces, work = np.arange(len(H)), H > 0, 0.0
    at_rest = np.ones(len(H), bool)  # at the best point of its face, as far as is known
    lowest = np.full(len(H), np.inf)
    for _ in range(8 * len(K) + 8):
        mixes = H[active]
        products = P[active]
        slopes = mixes @ K - products
        errors = np.einsum("ij,ij->i", slopes - products, mixes)
        slopes -= np.einsum("ij,ij->i", slopes, mixes)[:, None]
        # A face that is no better than the last one means that only rounding is left.
        open_ = (-2 * slopes.min(axis=1) > slack[active]) & ~(at_rest & (errors >= lowest[active]))
        lowest[active[at_rest]] = errors[at_rest]
        if not open_.any():
            break
        active, mixes, slopes, faces, at_rest = (a[open_] for a in (active, mixes, slopes, faces, at_rest))
        rows = np.arange(len(active))
        for _ in range(_ADDED):
            best = np.where(faces, np.inf, slopes).argmin(axis=1)
            faces[rows, best] |= at_rest & (slopes[rows, best] < 0)
        work += float(np.sum(faces.sum(axis=1) ** 2.0)) + 2 * faces.size
        aims = _on_faces(K, P[active], norms[active], faces)
        # Go towards the face's best point until a weight reaches zero.
        room = np.divide(mixes, mixes - aims, out=np.ones_like(aims), where=aims < 0)
        length = room.min(axis=1, keepdims=True)
        faces &= (aims >= 0) | (room > length)
        H[active] = np.where(faces, np.maximum(mixes + length * (aims - mixes), 0), 0)
        at_rest = length[:, 0] == 1
    return work


def _on_faces(K: np.ndarray, P: np.ndarray, norms: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each target's nearest point in the affine hull of its face. Faces of like size are solved together."""
    sizes, aims = faces.sum(axis=1), np.zeros(faces.shape)
    order = np.argsort(sizes, kind="stable")

    def solve(span: slice) -> None:
        rows = order[span, None]
        size = sizes[order[span.stop - 1]]
        corners = np.argsort(~faces[order[span]], axis=1, kind="stable")[:, :size]
        used, diagonal = np.arange(size) < sizes[rows], np.arange(size)
        # With Q the Gram matrix of corner - target, the mix is proportional to (Q + any constant)^-1 1.
        shifts = P[rows, corners] - norms[rows] / 2
        scale = (K[corners, corners] - 2 * shifts)[:, :1] + 1e-6 * K.diagonal().max() + 1e-300
        shifts -= scale / 2
        Q = K[corners[:, :, None], corners[:, None, :]]
        Q -= shifts[:, :, None]
        Q -= shifts[:, None, :]
        Q *= used[:, :, None] & used[:, None, :]
        Q[:, diagonal, diagonal] += 1e-11 * scale + 1e-13 * K.diagonal().max() + ~used
        mixes = np.linalg.solve(Q, used[:, :, None].astype(np.float64))[:, :, 0]
        aims[rows, corners] = mixes / mixes.sum(axis=1, keepdims=True)

    list(parallel_map(solve, spans(len(order), max(8, _FACE_VALUES // int(np.mean(sizes**2))))))
    return aims
