"""Data with known answers."""

import numpy as np
from scipy.spatial.distance import cdist


def blobs(n=600, m=8, groups=6, seed=0, apart=12.0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % groups
    directions = rng.normal(size=(groups, m))
    centres = apart * directions / cdist(directions, directions)[np.triu_indices(groups, 1)].min()
    return centres[y] + rng.normal(size=(n, m)), y


def pictures(n=2000, side=16, seed=0):
    """Smooth grey pictures of ten kinds and very uneven brightness, in [0, 1]."""
    rng = np.random.default_rng(seed)
    grid = np.stack(np.mgrid[:side, :side], -1).reshape(-1, 2)
    spots = rng.uniform(2, side - 2, (10, 4, 2))[np.arange(n) % 10] + rng.normal(size=(n, 4, 2))
    images = np.exp(-((grid - spots[:, :, None]) ** 2).sum(-1) / 6).sum(1) * rng.uniform(0.4, 1.5, (n, 1))
    return np.clip(images + rng.normal(0, 0.03, images.shape), 0, 1)


def nearest_error(X, picks):
    return cdist(X, X[picks], "sqeuclidean").min(axis=1).sum() / (len(X) * X.var(axis=0).sum())


def hull_error(X, picks):
    edges, rest = X[picks[1:]] - X[picks[0]], X - X[picks[0]]
    if len(edges):
        rest = rest - np.linalg.lstsq(edges.T, rest.T)[0].T @ edges
    return (rest**2).sum() / (len(X) * X.var(axis=0).sum())
