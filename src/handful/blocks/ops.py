"""The few operations on rows that differ between NumPy, SciPy sparse and device arrays."""

import sys
from functools import reduce
from typing import Any

import numpy as np

from handful.blocks.threads import parallel_map, spans

Rows = Any  # a 2-D NumPy array, a SciPy CSR array, or inside a pass any array of the array API

_FLOPS_PER_JOB = 1 << 24


def is_sparse(rows: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # never imported for the sake of asking
    return sparse is not None and sparse.issparse(rows)


def on_host(rows: Any) -> bool:
    return isinstance(rows, np.ndarray | np.generic) or is_sparse(rows)


def namespace(rows: Rows) -> Any:
    """The array API namespace of the products of `rows`."""
    if on_host(rows):
        return np
    from array_api_compat import array_namespace

    return array_namespace(rows)


def to_host(values: Any) -> Any:
    """`values` as NumPy, fetched from its device if need be."""
    if on_host(values):
        return values
    from array_api_compat import is_cupy_array, is_torch_array, to_device

    if is_torch_array(values) or is_cupy_array(values):
        values = to_device(values, "cpu")
    return np.require(np.from_dlpack(values), requirements="W")  # read-only before NumPy 2.2


def beside(rows: Rows, small: Any) -> Any:
    """The host array `small`, in the precision of `rows` and on its device."""
    if on_host(rows):
        return small.astype(rows.dtype, copy=False)
    return namespace(rows).asarray(np.array(dense(small)), dtype=rows.dtype, device=rows.device)


def dense(rows: Rows) -> Any:
    return rows.toarray() if is_sparse(rows) else rows


def stack(parts: list[Rows]) -> Rows:
    """Host rows, one part under the other; sparse if any part is."""
    if not any(map(is_sparse, parts)):
        return np.concatenate(parts)
    from scipy import sparse

    return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")


def gather(rows: Rows, positions: np.ndarray) -> Rows:
    """`rows[positions]` for host rows, on all threads when it is large."""
    if is_sparse(rows) or len(positions) * rows.shape[1] < 1 << 20 or not rows.flags.c_contiguous:
        return rows[positions]
    out = np.empty((len(positions), rows.shape[1]), rows.dtype)

    def fill(span: slice) -> None:
        out[span] = rows[positions[span]]

    list(parallel_map(fill, spans(len(positions), (1 << 17) // rows.shape[1] + 1)))
    return out


def squared_norms(rows: Rows) -> Any:
    if isinstance(rows, np.ndarray):
        return np.vecdot(rows, rows) if rows.shape[1] >= 32 else np.einsum("ij,ij->i", rows, rows)
    if is_sparse(rows):
        return rows.multiply(rows).sum(axis=1)
    return namespace(rows).sum(rows * rows, axis=1)


def inner(a: Rows, b: Rows) -> Any:
    """The dense matrix of inner products `a @ b.T`."""
    a, b = _unpacked(a), _unpacked(b)
    return dense(a @ b.T)


def _unpacked(rows: Rows) -> Rows:
    """Well-filled sparse rows take little more room as dense ones, and multiply far faster."""
    return rows.toarray() if is_sparse(rows) and 8 * rows.nnz > rows.shape[0] * rows.shape[1] else rows


def product(a: Rows, b: Rows) -> np.ndarray:
    """`inner` for host rows, on all threads when it is large."""
    n, k = a.shape[0], b.shape[0]
    flops = 2 * n * k * a.shape[1]
    if flops < _FLOPS_PER_JOB:
        return inner(a, b)
    a, b = (a, _unpacked(b)) if n >= k else (_unpacked(a), b)
    out = np.empty((n, k), np.result_type(a.dtype, b.dtype))

    def fill(span: slice) -> None:
        left, right, part = (a[span], b, out[span]) if n >= k else (a, b[span], out[:, span])
        if is_sparse(a) or is_sparse(b):
            part[...] = inner(left, right)
        else:
            np.matmul(left, right.T, out=part)

    longer = max(n, k)
    pairs = -(-longer // 2048)  # an even number of jobs suits any common number of cores
    list(parallel_map(fill, spans(longer, -(-longer // (2 * pairs)))))
    return out


def gram(rows: Rows) -> np.ndarray:
    """`product(rows, rows)`. Symmetry halves the work, and long rows are shared out by columns."""
    n, m = rows.shape
    if is_sparse(rows) or 2 * m < n or n * n * m < _FLOPS_PER_JOB:
        return product(rows, rows)
    halves = spans(m, -(-m // 2))
    return reduce(np.add, parallel_map(lambda span: inner(rows[:, span], rows[:, span]), halves))


def squared_distances(a: Rows, b: Rows) -> np.ndarray:
    """Between all rows of `a` and all rows of `b`, which are on the host."""
    out = gram(a) if a is b else product(a, b)
    out *= -2
    out += squared_norms(a)[:, None]
    out += squared_norms(b)
    return np.maximum(out, 0, out=out)
