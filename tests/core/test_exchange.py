from itertools import combinations

import numpy as np
import pytest

from handful.solvers.exchange import FactoredGram, StoredGram, exchange, greedy, swap_gains


def problem(seed, n_atoms=10, m=7):
    rng = np.random.default_rng(seed)
    atoms, targets = rng.normal(size=(n_atoms, m)), rng.normal(size=(30, m)) * rng.uniform(0.2, 2, m)
    return atoms, targets, FactoredGram(atoms), FactoredGram(atoms @ targets.T)


def energy(atoms, targets, picks):
    basis = atoms[list(picks)].T
    return np.sum((basis @ np.linalg.lstsq(basis, targets.T)[0]) ** 2)


@pytest.mark.parametrize("seed", range(5))
def test_greedy_takes_the_best_next_atom_and_reports_its_gain(seed):
    atoms, targets, K, G = problem(seed)
    result = greedy(K, G, 5)
    for step in range(5):
        best = max(energy(atoms, targets, [*result.picks[:step], j]) for j in range(10))
        assert result.gains[: step + 1].sum() == pytest.approx(best)


def test_swap_table_matches_recomputation():
    atoms, targets, K, G = problem(0)
    picks = np.array([1, 4, 6])
    table, losses = swap_gains(K, G, picks, np.linalg.inv(atoms[picks] @ atoms[picks].T))
    for i in range(3):
        for j in (0, 2, 9):
            change = energy(atoms, targets, [*np.delete(picks, i), j]) - energy(atoms, targets, picks)
            assert table[i, j] - losses[i] == pytest.approx(change)


def test_exchange_is_swap_optimal_and_nearly_always_the_brute_force_optimum():
    shares = []
    for seed in range(30):
        atoms, targets, K, G = problem(seed)
        result = exchange(K, G, 3)
        values = {frozenset(c): energy(atoms, targets, c) for c in combinations(range(10), 3)}
        found = frozenset(result.picks.tolist())
        assert result.gains.sum() == pytest.approx(values[found])
        assert all(value <= values[found] + 1e-9 for c, value in values.items() if len(c & found) == 2)
        shares.append(values[found] / max(values.values()))
    assert min(shares) > 0.95
    assert np.mean(np.isclose(shares, 1)) >= 0.8


def test_include_and_allowed():
    atoms, _, K, G = problem(1)
    allowed = np.arange(10) % 2 == 0
    picks = exchange(StoredGram(atoms @ atoms.T), G, 4, include=[7, 3], allowed=allowed).picks
    assert picks[:2].tolist() == [7, 3]
    assert len(set(picks)) == 4
    assert allowed[picks[2:]].all()
    assert exchange(K, G, 2, include=[7, 3]).picks.tolist() == [7, 3]


def test_stops_at_the_rank_but_keeps_dependent_includes():
    _, _, K, G = problem(2, m=3)
    assert len(exchange(K, G, 6).picks) == 3
    assert exchange(K, G, 6, include=range(5)).picks.tolist() == [0, 1, 2, 3, 4]


def test_loyalty_keeps_a_worse_start():
    _, _, K, G = problem(3)
    start = sorted(set(range(10)) - set(exchange(K, G, 3).picks))[:3]
    assert set(exchange(K, G, 3, start=start, loyalty=100).picks) == set(start)
    assert set(exchange(K, G, 3, start=start).picks) != set(start)
