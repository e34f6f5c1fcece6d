"""What every benchmark shares: data, clocks, memory and tables."""

import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np


def load(data: Path, name: str, key: str = "X") -> np.ndarray:
    """One array of `name`.npz; samples come as float32."""
    with np.load(data / f"{name}.npz") as arrays:
        return arrays[key].astype(np.float32) if key.startswith("X") else arrays[key]


def timed(job, repeats: int = 5, budget: float = 5.0):
    """The result of `job()` and its best time in seconds, repeating only while within `budget` seconds."""
    times = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        while not times or (len(times) < repeats and sum(times) < budget):
            start = time.perf_counter()
            result = job()
            times.append(time.perf_counter() - start)
    return result, min(times)


def peak_mb(job) -> float:
    """The most memory that Python and NumPy hold at once during `job()`, beyond its input, in MB."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def print_table(title: str, header: list[str], rows: list[list]) -> None:
    """Print a Markdown table, with floats to four significant digits."""
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        cells = [f"{cell:.4g}" if isinstance(cell, float | np.floating) else str(cell) for cell in row]
        print("| " + " | ".join(cells) + " |", flush=True)
