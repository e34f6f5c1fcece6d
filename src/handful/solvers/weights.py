"""The weights engine: the exact optimum of a group lasso, with a duality gap to prove it.

It minimises the f(w) of `weight_form` by Newton steps that keep w >= 0, on a working set of atoms.
"""

from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.linalg import get_lapack_funcs

from handful.blocks.ops import product, squared_norms
from handful.blocks.threads import own_threads
from handful.solvers.weight_form import Point, Problem


@dataclass(frozen=True)
class GroupLasso:
    """The result of `group_lasso`."""

    weights: np.ndarray  # per atom: its row norm at the optimum, exactly 0 off the support
    coef: np.ndarray  # atoms x targets, with exactly zero rows off the support
    objective: float
    gap: float  # relative: the optimum is at least objective * (1 - gap)
    n_iter: int  # Newton steps


@dataclass(frozen=True)
class Descent:
    """Where `descend` stopped."""

    point: Point  # on the working set
    working: np.ndarray  # the positions of its atoms
    scores: np.ndarray  # of all atoms
    n_iter: int

    @property
    def weights(self) -> np.ndarray:
        weights = np.zeros(len(self.scores))
        weights[self.working] = self.point.weights
        return weights

    @property
    def gap(self) -> float:
        return self.point.gap(self.scores.max())


@own_threads()
def group_lasso(
    atoms: np.ndarray,
    targets: np.ndarray,
    lam: float,
    *,
    start: np.ndarray | None = None,
    tol: float = 1e-6,
    max_iter: int = 200,
) -> GroupLasso:
    """Minimise `1/2 |targets - coef.T @ atoms|_F^2 + lam * sum_i |coef[i]|_2`, for lam > 0.

    `atoms` is n x d and `targets` is k x d: both hold one vector per row. `start` is the `weights` of an
    earlier result. It stops at a relative duality gap of `tol`; the caller checks `gap` and warns.
    """
    problem = Problem(np.asarray(atoms, np.float64), np.asarray(targets, np.float64), lam)
    found = descend(problem, np.zeros(len(atoms)) if start is None else start, tol, max_iter)
    point = found.point
    coef = np.zeros((len(atoms), len(targets)))
    coef[found.working] = point.weights[:, None] * point.duals
    objective = lam * (point.misfit / 2 + point.penalty)
    return GroupLasso(found.weights, coef, objective, found.gap, found.n_iter)


def rough_weights(problem: Problem) -> np.ndarray:
    """A start from which Newton needs only a few steps, for diagonal targets that come largest first.

    Weights are multiplied by their scores, with momentum, and dropped as they fade. Only the leading
    coordinates take part; in the others the atoms are taken to be orthogonal, which has a closed form.
    """
    n, d = problem.atoms.shape
    soft = problem.soft > 0
    squares = problem.targets**2
    rest = problem.atoms**2
    n_targets = max(squares @ soft / ((rest @ problem.soft).mean() or 1), 1)
    lead = (squares > 0.04 * problem.lam * np.sqrt(n_targets)) | (np.arange(d) < 16) | ~soft
    if n < 3 * d:  # with all coordinates, a step would cost nearly as much as Newton's
        lead[max(128, d // 4) :] = ~soft[max(128, d // 4) :]
    leverage, score = rest @ (~lead / problem.lam), rest @ (~lead * squares / problem.lam) / problem.lam
    part = Problem(problem.atoms.compress(lead, axis=1), problem.targets[lead], problem.lam, problem.affine)
    alive, weights, speed = np.arange(n), np.full(n, 2 * np.sqrt(n_targets) / n), np.zeros(n)
    crowd, left = max(600, 8 * lead.sum()), 40  # above `crowd` atoms, these steps cost far less than Newton's
    for step in range(240):
        damping = 1 / (1 + weights * leverage[alive])
        scores = (part.at(weights * damping).scores + score[alive]) * damping**2
        push = np.log(np.maximum(scores, 1e-30))
        left -= left > 3 or len(alive) <= crowd or step > 230
        steady = step < 4 or left < 2  # half steps without momentum always descend
        speed = np.clip((0.85 if step < 40 else 0.96) * speed + push, -2, 2) * (not steady)
        weights = weights * np.exp(push / 2 if steady else speed)
        kept = (weights >= 0.01 * (weights @ weights) / weights.sum()) | (scores > 1)
        if kept.mean() < 0.95 or not left:
            alive, weights, speed, part = alive[kept], weights[kept], speed[kept], part.restricted(kept)
        if not left:
            break
    start = np.zeros(n)
    largest = np.argsort(-weights, kind="stable")[: d * (d + 1) // 2 + 32]  # no optimum needs more
    start[alive[largest]] = weights[largest]
    return start


def descend(problem: Problem, weights: np.ndarray, tol: float, max_iter: int) -> Descent:
    """From `weights`, alternate Newton steps on a working set with scans of all atoms."""
    working, goal, n_iter = np.flatnonzero(weights), max(tol, 1e-3), 0
    for scan in count():
        part = problem.restricted(working)
        point, before = part.at(weights[working]), n_iter
        while n_iter < min(before + 20, max_iter) and point.gap(point.scores.max(initial=0)) > goal:
            better = _newton_step(part, point, precise=n_iter > 25 or len(working) < 128)
            if better is None:
                break
            point, n_iter = better, n_iter + 1
        if len(working) == len(weights):
            scores = point.scores
        else:
            scores = squared_norms(product(problem.atoms, point.theta().T))
        found = Descent(point, working, scores, n_iter)
        weights, gap = found.weights, found.gap
        if gap <= tol or n_iter >= max_iter or (scan and n_iter == before):
            break
        size = int(np.count_nonzero(weights))
        room = size + max(32, size // 2)
        violators = int(np.count_nonzero((scores > 1) & (weights == 0)))
        ranked = np.argsort(np.where(weights > 0, -np.inf, -scores), kind="stable")
        working = np.sort(ranked[: min(room, size + violators + max(32, size // 5))])
        # While violators wait outside, there is no point in solving the working set well.
        goal = max(tol / 2, gap * (0.3 if size + violators > room else 1e-4 if gap < 0.01 else 0.01))
    return found


def _newton_step(problem: Problem, point: Point, precise: bool) -> Point | None:
    """A point with a lower f, or None if rounding leaves none to find."""
    weights, scores = point.weights, point.scores
    moving = np.flatnonzero((weights > 0) | (scores > 1))
    if not len(moving):
        return None
    hessian = point.hessian(moving, np.float64 if precise else np.float32)
    own = np.maximum(scores[moving], 1e-12)
    size = np.sqrt(np.maximum(np.diag(hessian), 1e-30))
    hessian /= size
    hessian /= size[:, None]
    hessian.flat[:: len(moving) + 1] = 1 + (1e-11 if precise else 1e-5)
    # Along one weight 1 / sqrt(s) is linear. This rescaling makes the step exact there, however long.
    unit = size * np.sqrt((np.sqrt(own) + 1) / (2 * own))
    lowest = -weights[moving] * unit
    try:
        move = _bounded_quadratic(hessian, (1 - scores[moving]) / unit, lowest)
    except np.linalg.LinAlgError:
        return None if precise else _newton_step(problem, point, True)
    step = np.zeros(len(weights))
    step[moving] = np.where(move <= lowest, -weights[moving], move / unit)
    slope, gap = (1 - scores) @ step, point.gap(scores.max())
    for length in 0.5 ** np.arange(30):
        try:
            trial = problem.at(np.maximum(weights + length * step, 0))
        except np.linalg.LinAlgError:
            continue
        if -slope * length > 1e-10 * point.value:
            if trial.value <= point.value + 0.01 * length * slope:
                return trial
        elif trial.gap(trial.scores.max()) < gap:  # f is too flat to compare, but the gap is not
            return trial
    return None if precise else _newton_step(problem, point, True)


def _bounded_quadratic(hessian: np.ndarray, gradient: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    """Nearly minimise x'Hx / 2 + g'x over x >= lowest, where lowest <= 0 and H has a unit diagonal.

    Guessing the active bounds again after each solve usually ends in a few rounds, but can cycle.
    """
    (posv,) = get_lapack_funcs(["posv"], [hessian])
    dtype = hessian.dtype
    free = np.ones(len(gradient), bool)
    for _ in range(10):
        x = np.where(free, 0, lowest)
        if free.any():
            pull = -gradient - hessian @ x.astype(dtype)
            _, x[free], failed = posv(hessian[free][:, free].T, pull[free], lower=True, overwrite_a=True)
            if failed:
                raise np.linalg.LinAlgError("the Hessian is not positive definite")
        slope = gradient + hessian @ x.astype(dtype)
        wrong = np.where(free, np.maximum(lowest - x, 0), np.maximum(-slope, 0))
        clipped = np.maximum(x, lowest)
        if wrong @ wrong <= 1e-4 * -(gradient @ clipped):
            return clipped
        free ^= wrong > 0
    return _interior_point(hessian.astype(np.float64), gradient, lowest)


def _interior_point(hessian: np.ndarray, gradient: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    """The same problem by a primal-dual barrier, whose steps do not depend on the conditioning."""
    (posv,) = get_lapack_funcs(["posv"], [hessian])
    scale = np.abs(gradient).max()
    room, force = scale - lowest, np.full(len(gradient), scale)
    shrink = 0.3
    for _ in range(60):
        x = room + lowest
        aim = shrink * (room @ force) / len(room)
        pull = aim / room - gradient - hessian @ x
        _, move, failed = posv(hessian + np.diag(force / room), pull, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("the Hessian is not positive definite")
        change = aim / room - force - force / room * move
        length = 1 / max(1, 1.01 * np.max(-move / room), 1.01 * np.max(-change / force))
        room, force = room + length * move, force + length * change
        shrink = max(0.02, (1 - length) ** 2)
        x = np.where(room < force, lowest, room + lowest)
        if room @ force <= 1e-6 * -(gradient @ x + x @ hessian @ x / 2):
            break
    return x
