"""Classifying rows by a few representatives of each class (section 6 of the SMRS paper)."""

from functools import partial

import numpy as np

from handful.blocks.ops import Rows, beside, inner, product, squared_norms, to_host
from handful.blocks.source import RowSource

# For the subspace rule a ridge, and for the sparse rule the weight of the L1 norm, on rows of length 1.
STRENGTHS = {"neighbor": (0.0,), "subspace": (1e-6, 1e-2, 5e-2), "sparse": (1e-3, 2e-2, 1e-1)}
_SPARSE_STEPS = 60


class Rule:
    """How far a row is from each class. `atoms` are sorted by class, and `firsts` is where each class begins.

    With `cosine`, rows count by direction alone. Otherwise they are centred, and for the rules that need
    unit rows they first get a constant coordinate, which keeps their length in their direction.
    """

    def __init__(self, name: str, atoms: Rows, firsts: np.ndarray, cosine: bool, strength: float) -> None:
        self.name, self.firsts, self.cosine, self.strength = name, firsts, cosine, strength
        self.atoms = atoms
        self.mean = np.zeros(atoms.shape[1]) if cosine else np.asarray(atoms.mean(axis=0))
        self.on_mean = atoms @ self.mean
        self.norms = squared_norms(atoms) - 2 * self.on_mean + self.mean @ self.mean
        self.constant = 0.0 if cosine else float(self.norms.mean()) or 1.0
        if name == "neighbor":
            return
        self.gram = self._unit_products(product(atoms, atoms), squared_norms(atoms))
        if name == "sparse":
            self.rho = 5 * strength * max(1, len(self.gram) / 250)  # more atoms make the Gram matrix stiffer
            self.solver = np.linalg.inv(self.gram + self.rho * np.eye(len(self.gram))).astype(np.float32)
        else:
            blocks = (self.gram[own, own] for own in self._classes())
            self.whiteners = [
                np.linalg.inv(np.linalg.cholesky(K + strength * np.eye(len(K)))) for K in blocks
            ]

    def _classes(self) -> list[slice]:
        return [slice(a, b) for a, b in zip(self.firsts, [*self.firsts[1:], None], strict=True)]

    def _unit_products(self, products: np.ndarray, norms: np.ndarray) -> np.ndarray:
        if not self.cosine:
            on_mean, own = products.mean(axis=1), self.mean @ self.mean
            products = products - on_mean[:, None] + (own + self.constant - self.on_mean)
            norms = norms - 2 * on_mean + own
        lengths = [np.sqrt(np.maximum(squares + self.constant, 1e-300)) for squares in (norms, self.norms)]
        return products / lengths[0][:, None] / lengths[1]

    def distances(self, products: np.ndarray, norms: np.ndarray) -> np.ndarray:
        """Rows x classes, from the rows' products with the atoms and their squared lengths."""
        if self.name == "neighbor" and not self.cosine:
            return np.minimum.reduceat(squared_norms(self.atoms) - 2 * products, self.firsts, axis=1)
        P = self._unit_products(products, norms)
        if self.name == "neighbor":
            return 1 - np.maximum.reduceat(P, self.firsts, axis=1)
        if self.name == "subspace":
            held = [
                squared_norms(P[:, own] @ W.T) for own, W in zip(self._classes(), self.whiteners, strict=True)
            ]
        else:
            Z = self.sparse_codes(P)
            held = [
                ((2 * P[:, own] - Z[:, own] @ self.gram[own, own]) * Z[:, own]).sum(axis=1)
                for own in self._classes()
            ]
        return 1 - np.column_stack(held)

    def sparse_codes(self, P: np.ndarray, steps: int = _SPARSE_STEPS) -> np.ndarray:
        """The lasso codes of all rows at once, by ADMM with one shared inverse."""
        rho = self.rho
        base, solver = P.astype(np.float32) @ self.solver, rho * self.solver
        Z, U = np.zeros((2, *P.shape), np.float32)
        for _ in range(steps):
            V = (Z - U) @ solver + base + U
            U = np.clip(V, -self.strength / rho, self.strength / rho)
            Z = V - U
        return Z

    def predict(self, source: RowSource) -> np.ndarray:
        """The position of each row's class."""
        classes, finite = source.reduce(
            partial(_predict_block, self),
            [np.concatenate, all],
            stage="classifying",
            width=self.atoms.shape[0],
        )
        if not finite:
            source.refuse_non_finite()
        return classes


def _predict_block(rule: Rule, block: Rows, start: int) -> tuple:
    products, norms = to_host(inner(block, beside(block, rule.atoms))), to_host(squared_norms(block))
    return rule.distances(products, norms).argmin(axis=1), bool(np.isfinite(norms).all())
