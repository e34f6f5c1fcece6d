"""One contract for every place that rows can live."""

import threading
import tracemalloc

import array_api_strict
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from core.planted import blobs, nearest_error
from distributed import Client, LocalCluster, get_worker
from scipy import sparse

import handful
from handful.blocks.inputs import as_source
from handful.blocks.sums import moments, multiply, scatter
from handful.solvers.sampling import draw

pytestmark = pytest.mark.filterwarnings("ignore::handful.HandfulWarning")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def shards(X, folder):
    for number, part in zip((2, 9, 10), np.split(X, [7, len(X) // 2]), strict=True):
        np.save(folder / f"part-{number}.npy", part)
    return handful.open_rows(folder)


def mapped(X, folder):
    np.save(folder / "rows.npy", X)
    return np.load(folder / "rows.npy", mmap_mode="r")


KINDS = {
    "array": lambda X, folder: X,
    "frame": lambda X, folder: pd.DataFrame(X),
    "memory map": mapped,
    "shards": shards,
    "sparse": lambda X, folder: sparse.coo_matrix(X),
    "array API": lambda X, folder: array_api_strict.asarray(X, device=array_api_strict.Device("device1")),
    "torch": lambda X, folder: pytest.importorskip("torch").tensor(X, requires_grad=True),
    "dask array": lambda X, folder: da.from_array(X, chunks=(len(X) // 3, 25)),
    "dask frame": lambda X, folder: dd.from_pandas(pd.DataFrame(X).add_prefix("x"), npartitions=3),
    "dask files": lambda X, folder: shards(X, folder).to_dask(),
}


@pytest.fixture(params=[pytest.param(k, marks=[pytest.mark.models] * (k == "torch")) for k in KINDS])
def store(request, tmp_path):
    return lambda X: KINDS[request.param](X, tmp_path)


@pytest.fixture(scope="module")
def data():
    X, y = blobs(2400, 40, 6)
    X, y = X[np.argsort(y)].astype(np.float32), np.sort(y)
    X[100:110] = X[99]
    X[500] = 0
    return X, y


def test_sums(store, data):
    X, weights = data[0].astype(np.float64), np.linspace(0, 2, 2400)
    source, some = as_source(store(data[0])), np.arange(5, 2400, 7)
    found = moments(source, weights)
    assert found.mean == pytest.approx(np.average(X, axis=0, weights=weights))
    assert found.squares == pytest.approx(weights @ (X - found.mean) ** 2)
    assert scatter(source.subset(some))[0] == pytest.approx(X[some].T @ X[some])
    assert multiply(source, X[:2].T) == pytest.approx(X @ X[:2].T)
    assert np.array_equal(sparse.csr_array(source.take([2000, 3, 3])).toarray(), X[[2000, 3, 3]])


@pytest.mark.parametrize("mode", ["typical", "spanning", "extreme"])
def test_select(store, data, mode):
    X, y = data[0].copy(), data[1]
    X[1234] *= 1e4
    found, plain = (handful.select(rows, 6, mode=mode, include=[3]) for rows in (store(X), X))
    assert sorted(y[found.indices]) == list(range(6))
    assert found.outliers.tolist() == plain.outliers.tolist() == [1234]
    assert found.errors[-1] == pytest.approx(plain.errors[-1], rel=0.03)


def test_select_by_group_and_direction(store, data):
    X, y = data
    picks = handful.select(store(X), 3, by=y % 2, metric="cosine", exclude=[500]).indices
    assert sorted(y[picks]) == list(range(6))


def test_bad_values_are_named(store, data):
    X = data[0].copy()
    X[1801, 30] = np.inf
    with pytest.raises(handful.InputError, match="inf at row 1801, column 30"):
        handful.select(store(X), 3)


def test_smrs_certifies_the_same_objective(store, data):
    X = data[0][::2, :12].copy()
    found, plain = (handful.SMRS().fit(rows) for rows in (store(X), X))
    assert found.dual_gap_ <= 1e-6
    assert found.objective_ == pytest.approx(plain.objective_, rel=2e-6)


def test_columns(store, data):
    X = data[0]
    for model in (handful.ColumnSelector(5), handful.JointSparsePCA(3, n_features_to_select=6)):
        assert model.fit(store(X)).get_support().tolist() == model.fit(X).get_support().tolist()


def test_sorted_files_are_as_good_as_shuffled(tmp_path):
    X, y = blobs(60_000, 10, 40)
    order = np.argsort(y)
    found = handful.select(mapped(X[order], tmp_path), 40)
    assert len(set(y[order][found.indices])) == 40
    assert found.errors[-1] <= 1.03 * nearest_error(X, handful.select(X, 40).indices)


def peak_mb(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def test_memory(tmp_path):
    rng = np.random.default_rng(0)
    tall, wide = rng.normal(size=(100_000, 8)), sparse.random_array((2000, 100_000), density=5e-4, rng=rng)
    stored = mapped(rng.integers(0, 255, (200_000, 200), np.uint8), tmp_path)
    assert peak_mb(lambda: handful.select(tall, 10)) < 40
    assert peak_mb(lambda: handful.select(stored, 10)) < 80  # half of one float32 copy
    for mode in ("typical", "spanning", "extreme"):
        assert peak_mb(lambda mode=mode: handful.select(wide, 10, mode=mode)) < 300  # dense is 1,600


def test_bad_files(tmp_path):
    with pytest.raises(handful.InputError, match=r"no \.npy files"):
        handful.open_rows(tmp_path)
    np.save(tmp_path / "a.npy", np.zeros((3, 4)))
    np.save(tmp_path / "b.npy", np.zeros((3, 5)))
    with pytest.raises(handful.InputError, match=r"b\.npy has 5 columns"):
        handful.open_rows(tmp_path)
    (tmp_path / "b.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-8])
    with pytest.raises(handful.InputError, match=r"b\.npy: cannot be read"):
        handful.open_rows(tmp_path)


def test_draws_are_unbiased_and_take_heavy_rows_once():
    mass, rng, totals = np.append(np.arange(200.0), 1e6), np.random.default_rng(0), np.zeros(201)
    for _ in range(2000):
        positions, shares = draw(mass, 201, 50, rng)
        totals[positions] += shares / 2000
    assert len(positions) > 40
    assert totals[100:] == pytest.approx(mass[100:], rel=0.15)


def test_a_cluster_keeps_its_blocks_and_survives_losing_a_worker(client, data, tmp_path):
    def block(rows):
        get_worker()  # raises anywhere but on a worker
        return rows

    X, _ = blobs(24_000, 12)
    rows = da.from_array(X, chunks=(2000, 12)).map_blocks(block, meta=X[:0])
    with client.as_current():
        rows = client.persist(rows)
        expected = handful.select(rows, 9)
        victim = next(iter(client.cluster.workers.values()))
        passes = []

        class Interrupted(type(as_source(rows))):
            def run(self, *arguments):
                if not passes:  # the worker dies while the first pass is under way
                    passes.append(threading.Timer(0.01, lambda: client.sync(victim.kill)))
                    passes[0].start()
                return super().run(*arguments)

        found = handful.select(Interrupted(rows), 9)
        passes[0].join()
    assert found.indices.tolist() == expected.indices.tolist()
    assert np.array_equal(found.labels, expected.labels)


def test_the_kept_columns_of_files(tmp_path, data):
    model = handful.ColumnSelector(3)
    assert np.array_equal(model.fit_transform(shards(data[0], tmp_path)), data[0][:, model.get_support()])
