"""Whatever the user passes becomes a row source, without a copy where possible."""

import os
import sys
from typing import Any

import numpy as np

from handful.blocks.ops import is_sparse, namespace
from handful.blocks.source import ArraySource, DeviceSource, RowSource
from handful.errors import InputError


def as_source(X: Any) -> RowSource:
    """`X` as a row source whose view is plain float64. Values are checked later, by the first pass."""
    if isinstance(X, RowSource):
        return X
    if isinstance(X, str | os.PathLike):
        raise InputError("X is a path; use handful.open_rows for .npy files, or handful.pick for any file")
    if is_dask(X):
        from handful.blocks.cluster import DaskSource

        return DaskSource.of(X)
    if is_sparse(X):
        return ArraySource(sys.modules["scipy.sparse"].csr_array(check_matrix(X)))
    if is_device_array(X):
        return DeviceSource(check_matrix(X.detach() if hasattr(X, "detach") else X))
    return ArraySource(check_matrix(host_array(X)))


def is_dask(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


def is_device_array(X: Any) -> bool:
    return not isinstance(X, np.ndarray) and hasattr(X, "__dlpack__") and hasattr(X, "device")


def _as_frame(X: Any) -> Any:
    """`X` as a narwhals frame or series, or None."""
    if isinstance(X, np.ndarray | list | tuple):
        return None
    import narwhals.stable.v2 as nw

    frame = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    return None if frame is X else frame


def host_array(X: Any) -> np.ndarray:
    """A frame, list or array as a NumPy array of numbers."""
    frame = _as_frame(X)
    if hasattr(frame, "schema"):
        for name, kind in frame.schema.items():
            if not kind.is_numeric() and str(kind) not in ("Boolean", "Object"):
                raise InputError(
                    f"column {name!r} holds {kind}, not numbers; drop or encode it, "
                    "or give the table's file to handful.pick"
                )
        X = frame.to_numpy()
    if np.ma.is_masked(X):
        X = X.astype(np.float64).filled(np.nan)
    try:
        array = np.asarray(X)
        if array.dtype.kind == "O" and frame is not None and "pandas" in sys.modules:
            array = np.where(sys.modules["pandas"].isna(array), np.nan, array)
        return array.astype(np.float64) if array.dtype.kind == "O" else array
    except (ValueError, TypeError) as error:
        raise InputError(f"X is not a table of numbers: {error}") from error


def check_matrix(X: Any) -> Any:
    """Refuse anything but a real, non-empty 2-D array."""
    if len(X.shape) != 2:
        raise InputError(
            f"X must be 2-D, one row per item, but its shape is {tuple(X.shape)}; "
            "reshape it, as in X.reshape(len(X), -1)"
        )
    if 0 in X.shape:
        raise InputError(f"X is empty: its shape is {tuple(X.shape)}")
    if isinstance(X.dtype, np.dtype):
        real = X.dtype.kind in "biuf"
    else:
        real = not namespace(X).isdtype(X.dtype, "complex floating")
    if not real:
        raise InputError(f"X must hold real numbers, not {X.dtype}")
    return X


def take_original(data: Any, positions: np.ndarray) -> Any:
    """The entries of `data` at `positions`, in the type that `data` has."""
    if isinstance(data, list | tuple | range):
        return [data[position] for position in positions]
    if isinstance(data, RowSource) or is_dask(data):
        return as_source(data).take(positions)
    if is_sparse(data):
        return data.tocsr()[positions]
    if is_device_array(data):
        xp = namespace(data)
        return xp.take(data, xp.asarray(positions, device=data.device), axis=0)
    frame = _as_frame(data)
    return data[positions] if frame is None else frame[positions.tolist()].to_native()
