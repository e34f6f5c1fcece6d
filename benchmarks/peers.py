"""Ways to pick k rows, each as its own docs suggest. Like `select`, each also labels every row."""

import numpy as np
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances, pairwise_distances_argmin, pairwise_distances_argmin_min
from sklearn.neighbors import KNeighborsClassifier

import handful


def typical(X, k, seed):
    return handful.select(X, k, random_state=seed).indices


def spanning(X, k, seed):
    return handful.select(X, k, mode="spanning", random_state=seed).indices


def random_rows(X, k, seed):
    return np.random.default_rng(seed).choice(len(X), k, replace=False)


def fasterpam(X, k, seed):
    import kmedoids

    return kmedoids.fasterpam(pairwise_distances(X), k, random_state=seed).medoids.astype(np.intp)


def fasterpam_sample(X, k, seed):
    rows = random_rows(X, min(5000, len(X)), seed)
    picks = rows[fasterpam(X[rows], k, seed)]
    pairwise_distances_argmin(X, X[picks])
    return picks


def kmeans(X, k, seed):
    return pairwise_distances_argmin(KMeans(k, random_state=seed).fit(X).cluster_centers_, X)


def minibatch(X, k, seed):
    return pairwise_distances_argmin(MiniBatchKMeans(k, random_state=seed).fit(X).cluster_centers_, X)


def apricot(X, k, seed):
    from apricot import FacilityLocationSelection

    return FacilityLocationSelection(k, random_state=seed).fit(X).ranking


def mean_distance(X, picks):
    return float(pairwise_distances_argmin_min(X, X[picks])[1].mean(dtype=np.float64))


def variance_left(X, picks):
    """The share of the variance outside the picks' affine hull."""
    picked = X[np.unique(picks)].astype(np.float64)
    basis, left = np.linalg.qr((picked[1:] - picked[0]).T)[0], 0.0
    for block in np.array_split(X, 1 + len(X) // 10000):
        block = block - picked[0]
        left += (block**2).sum() - ((block @ basis) ** 2).sum()
    return max(float(left / (len(X) * X.var(axis=0, dtype=np.float64).sum())), 0.0)


def accuracies(X, y, X_test, y_test):
    """Percent correct for 1-NN and logistic regression, trained on these rows only."""
    scale = np.sqrt(X.var(axis=0).sum()) / 10
    models = KNeighborsClassifier(1), LogisticRegression(max_iter=1000)
    return [100 * model.fit(X / scale, y).score(X_test / scale, y_test) for model in models]


def clusters(n, m, count, seed=0, out=None):
    """Float32 rows sorted into `count` Gaussian clusters with a decaying spectrum, as embeddings have."""
    rng = np.random.default_rng(seed)
    spectrum = (np.arange(1, m + 1) ** -0.5).astype(np.float32)
    centres = 3 * rng.standard_normal((count, m), np.float32)
    X = np.empty((n, m), np.float32) if out is None else out
    for first in range(0, n, 50_000):
        rows = np.arange(first, min(first + 50_000, n))
        X[first : rows[-1] + 1] = (
            rng.standard_normal((len(rows), m), np.float32) + centres[rows * count // n]
        ) * spectrum
    return X
