"""SMRS over several values of alpha."""

from collections.abc import Iterable
from typing import Any

from handful.blocks.threads import own_threads
from handful.errors import InputError
from handful.estimators.smrs import SMRS
from handful.estimators.smrs_stream import Held
from handful.estimators.validation import validated_source
from handful.progress import track


@own_threads()
def smrs_path(X: Any, alphas: Iterable[float] = (2, 5, 10, 20, 50), **params: Any) -> list[SMRS]:
    """One fitted `SMRS(alpha, **params)` for each of `alphas`, in their order.

    The data is summed once, and each solve starts from the one before, going from small alpha to large.
    """
    if "alpha" in params or params.get("tau") is not None or params.get("epsilon") is not None:
        raise InputError("a path runs over alphas, so it takes no alpha, tau or epsilon")
    models = [SMRS(alpha, **params) for alpha in alphas]
    if not models:
        raise InputError("alphas is empty")
    settings = [model._settings() for model in models]
    for model in models:
        source = validated_source(model, X, reset=True)
    data = settings[0].measure(source)
    programs, held = settings[0].programs(data), Held.of(source)
    for i in track(sorted(range(len(models)), key=lambda i: models[i].alpha), "path", len(models)):
        models[i]._store(settings[i], held, data, settings[i].solve(programs))
    return models
