"""See all by looking at a few: representative rows, outliers and the columns that matter.

Names load on first use, so the command starts without NumPy and `select` runs without scikit-learn.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "ColumnSelector": "estimators.column_selector",
    "HandfulWarning": "errors",
    "InputError": "errors",
    "JointSparsePCA": "estimators.jspca",
    "RepresentativeClassifier": "estimators.classifier",
    "RepresentativeSelector": "estimators.selector",
    "SMRS": "estimators.smrs",
    "Selection": "estimators.selection",
    "open_rows": "blocks.files",
    "pick": "jobs.pick",
    "rank_columns": "jobs.columns",
    "select": "estimators.select",
    "smrs_path": "estimators.smrs_path",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'handful' has no attribute {name!r}")
    return getattr(import_module(f"handful.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
