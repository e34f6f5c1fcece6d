"""Files, sparse rows and Dask. It writes about 10 GB to a temporary folder."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

import handful
from benchmarks import peers
from benchmarks.measure import peak_mb, print_table, timed
from handful.blocks.source import StackedSource

HEAP = """
import sys, tracemalloc
from handful.cli.main import main
tracemalloc.start()
try:
    main(sys.argv[1:])
finally:
    print(tracemalloc.get_traced_memory()[1] / 1e6, file=sys.stderr)
"""


class Counted(StackedSource):
    """A source that counts the rows read in passes, and those fetched one by one."""

    def __init__(self, source):
        super().__init__([source])
        self.counts = {"passes": 0, "fetched": 0}

    def run(self, *arguments):
        self.counts["passes"] += 1
        return super().run(*arguments)

    def fetch(self, positions):
        self.counts["fetched"] += len(positions)
        return super().fetch(positions)


def write(folder: Path, n: int, m: int, count: int) -> Path:
    path = folder / f"{n}x{m}.npy"
    peers.clusters(n, m, count, out=np.lib.format.open_memmap(path, "w+", np.float32, (n, m))).flush()
    return path


def measure(label: str, job, path: Path) -> list:
    seconds = timed(lambda: job(handful.open_rows(path)), repeats=2, budget=15)[1]
    source = Counted(handful.open_rows(path))
    heap = round(peak_mb(partial(job, source)))
    return [label, f"{source.shape[0]:,} x {source.shape[1]}", seconds, heap, *source.counts.values()]


def command(folder: Path, n: int) -> None:
    arguments = ["pick", str(write(folder, n, 128, 40)), "-k", "40", "-o", str(folder / "out"), "--json"]
    call = partial(subprocess.run, capture_output=True, check=True, text=True)
    done, seconds = timed(partial(call, [sys.executable, "-m", "handful", *arguments]), repeats=2)
    found = len({pick["index"] * 40 // n for pick in json.loads(done.stdout)["picks"]})
    heap = float(call([sys.executable, "-c", HEAP, *arguments]).stderr.split()[-1])
    print_table(
        f"handful pick, {n:,} x 128 sorted into 40 clusters",
        ["seconds", "heap MB", "clusters found"],
        [[seconds, round(heap), found]],
    )
    Path(arguments[1]).unlink()


def cluster(path: Path) -> None:
    import psutil
    from distributed import Client, LocalCluster

    rows = []
    for workers in (1, 2):
        options = {
            "threads_per_worker": 1,
            "host": "127.0.0.1",
            "dashboard_address": None,
            "memory_limit": None,
        }
        with LocalCluster(n_workers=workers, **options) as local, Client(local):
            X = handful.open_rows(path).to_dask()
            seconds = timed(partial(handful.select, X, 100), repeats=3, budget=40)[1]
            before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
            handful.select(X, 100)
            moved = (psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before) / 1e6
        rows.append(
            [workers, seconds, rows[0][1] / seconds if rows else 1.0, round(moved), round(X.nbytes / 1e6)]
        )
    print_table("Dask, select, k=100", ["workers", "seconds", "speed-up", "MB moved", "MB of data"], rows)


def run(data: Path, quick: bool = False) -> None:
    cut = 100 if quick else 1
    jobs = {
        "select, k=100": (128, partial(handful.select, k=100)),
        "SMRS": (64, lambda X: handful.SMRS().fit(X)),
    }
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), []
        command(folder, 4_000_000 // cut)
        for label, (m, job) in jobs.items():
            rows += [measure(label, job, write(folder, n // cut, m, 200)) for n in (1_000_000, 10_000_000)]
        print_table(
            "Memory-mapped files", ["job", "shape", "seconds", "heap MB", "passes", "rows fetched"], rows
        )
        cluster(folder / f"{10_000_000 // cut}x128.npy")
    n = 100_000 // cut
    X = sparse.random_array(
        (n, 100_000), density=5e-4, dtype=np.float32, format="csr", rng=np.random.default_rng(0)
    )
    job = partial(handful.select, X, 100)
    print_table(
        f"Sparse, {n:,} x 100,000, 50 a row, k=100",
        ["seconds", "peak MB"],
        [[timed(job)[1], round(peak_mb(job))]],
    )
