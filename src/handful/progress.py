"""Progress bars. Every layer reports its stages; nothing shows unless the caller turns them on."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_shown = ContextVar("progress_shown", default=False)


@contextmanager
def show_progress(shown: bool = True) -> Iterator[None]:
    """Draw a bar on stderr for each stage that runs inside this context."""
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


def track(steps: Iterable[T], stage: str, total: int | None = None, unit: str = "it") -> Iterable[T]:
    """Pass `steps` through, counting them under the name `stage`."""
    if not _shown.get():
        return steps
    from tqdm import tqdm

    return tqdm(steps, desc=stage, total=total, unit=unit, leave=False)
