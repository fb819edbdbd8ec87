"""Thirteen sampling tasks, from steps that cost one random number to ones that read all rows."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

import sgdbayes as sb
from sgdbayes.core.namespace import Floats

BATCH_SIZE = 32
LEAPFROG_STEPS = 16


@dataclass(frozen=True)
class Workload:
    """A method on a model. `step` is in the library's convention for that method."""

    name: str
    method: str
    model: str
    dim: int
    chains: int
    steps: int  # after which the contenders' moments are compared
    step: float
    rows: int = 0

    @cached_property
    def target(self) -> Any:
        generator = np.random.default_rng(0)
        if self.model == "quadratic":
            roots = generator.standard_normal((2, self.dim, self.dim))
            return sb.Quadratic(*(roots @ roots.mT / self.dim + np.eye(self.dim) / 2))
        if self.model == "logistic":
            X = generator.standard_normal((self.rows, self.dim))
            weights = generator.standard_normal(self.dim) / math.sqrt(self.dim)
            return sb.LogisticRegression(X, generator.random(self.rows) < expit(X @ weights))
        import sympy

        first, *rest = symbols = sympy.symbols(f"x:{self.dim}", real=True)
        if self.model == "double well":
            return sb.Diffusion.from_sympy(first - first**3, 1, symbols)
        if self.model == "banana":
            return sb.Density.from_sympy(-(first**2 + (rest[0] - first**2) ** 2) / 2, symbols)
        spread = sympy.exp(-first) * sum(x**2 for x in rest) + len(rest) * first
        return sb.Density.from_sympy(-(first**2) / 18 - spread / 2, symbols)

    @property
    def sampler(self) -> Any:
        match self.method:
            case "SGD":
                return sb.SGD(self.step, BATCH_SIZE if self.rows else 1)
            case "SGLD":
                return sb.SGLD(self.step, BATCH_SIZE)
            case "HMC":
                return sb.HMC(self.step, LEAPFROG_STEPS)
            case "MALA":
                return sb.MALA(self.step)
        return sb.EulerMaruyama(self.step)

    @cached_property
    def start(self) -> Floats:
        return self.target.mode() if self.rows else np.zeros(self.dim)

    def spread(self, positions: Any) -> Floats:
        """Each chain's squared distance from the start; for the funnel, along its light axis."""
        squares = (np.asarray(positions, dtype=float) - self.start) ** 2
        spread: Floats = squares[:, 0] if self.model == "funnel" else squares.sum(axis=1)
        return spread


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("w1_ou_d2", "SGD", "quadratic", 2, 4096, 500, 0.05),
        Workload("w1_ou_d16", "SGD", "quadratic", 16, 4096, 100, 0.05),
        Workload("w2_sgd_256", "SGD", "logistic", 16, 256, 300, 0.01, 100_000),
        Workload("w2_sgld_256", "SGLD", "logistic", 16, 256, 300, math.sqrt(2e-7), 100_000),
        Workload("w2_sgd_4", "SGD", "logistic", 16, 4, 10_000, 0.01, 100_000),
        Workload("w2_sgld_4", "SGLD", "logistic", 16, 4, 10_000, math.sqrt(2e-7), 100_000),
        Workload("w3_hmc_64", "HMC", "logistic", 25, 64, 15, 0.03, 1000),
        Workload("w3_mala_64", "MALA", "logistic", 25, 64, 100, math.sqrt(0.004), 1000),
        Workload("w3_hmc_4", "HMC", "logistic", 25, 4, 100, 0.03, 1000),
        Workload("w3_mala_4", "MALA", "logistic", 25, 4, 1000, math.sqrt(0.004), 1000),
        Workload("w4_banana", "HMC", "banana", 2, 1024, 400, 0.1),
        Workload("w4_funnel", "HMC", "funnel", 10, 1024, 100, 0.1),
        Workload("w5_well", "Euler–Maruyama", "double well", 1, 16384, 500, 0.01),
    ]
}
