"""The models, in unconstrained coordinates, as a user would write them.

Each log density takes positions ``(..., dim)`` and NumPy or ``jax.numpy``, so that both samplers
get the same formula. JAX derives its gradient. Each model's `target` is the same density in SymPy,
which the library compiles.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

import numpy as np
import sympy

import sgdbayes as sb
from sgdbayes.core.namespace import Floats
from sgdbayes.targets.base import Distribution


class Model(Protocol):
    @property
    def dim(self) -> int: ...

    def log_prob(self, position: Any, xp: Any = np) -> Any: ...

    def target(self) -> Distribution:
        """The same density up to a constant, in the same coordinates."""

    def constrain(self, position: Floats) -> Floats:
        """The parameters that the reference reports."""


@dataclass(frozen=True)
class HalfNormal:
    """The density of u = log σ, Jacobian included. An infinite scale is a flat prior on σ."""

    scale: float

    def log_prob(self, u: Any, xp: Any) -> Any:
        return u - (xp.exp(u) / self.scale) ** 2 / 2

    def formula(self, u: Any) -> Any:
        return u - (sympy.exp(u) / self.scale) ** 2 / 2


@dataclass(frozen=True)
class HalfCauchy:
    """The density of u = log σ, Jacobian included."""

    scale: float

    def log_prob(self, u: Any, xp: Any) -> Any:
        return u - xp.log1p((xp.exp(u) / self.scale) ** 2)

    def formula(self, u: Any) -> Any:
        return u - sympy.log(1 + (sympy.exp(u) / self.scale) ** 2)


@dataclass(frozen=True)
class Regression:
    """y ~ N(Xβ, σ²) with β ~ N(0, beta_sd²), in (β, log σ)."""

    X: Floats
    y: Floats
    beta_sd: float
    sigma_prior: HalfNormal | HalfCauchy

    @property
    def dim(self) -> int:
        return int(self.X.shape[1]) + 1

    def log_prob(self, position: Any, xp: Any = np) -> Any:
        beta, u = position[..., :-1], position[..., -1]
        residuals = self.y - beta @ self.X.T
        likelihood = -len(self.y) * u - xp.sum(residuals**2, axis=-1) * xp.exp(-2 * u) / 2
        prior = -xp.sum((beta / self.beta_sd) ** 2, axis=-1) / 2
        return likelihood + prior + self.sigma_prior.log_prob(u, xp)

    def target(self) -> Distribution:
        beta, x = (sympy.symbols(f"{name}:{self.dim - 1}") for name in ("beta", "x"))
        y, u = sympy.symbols("y log_sigma")
        mean = sum(b * column for b, column in zip(beta, x, strict=True))
        return sb.Model.from_sympy(
            u + ((y - mean) / sympy.exp(u)) ** 2 / 2,
            [*beta, u],
            dict(zip(x, self.X.T, strict=True)) | {y: self.y},
            log_prior=self.sigma_prior.formula(u),
            prior_precision=self.beta_sd**-2,
        )

    def constrain(self, position: Floats) -> Floats:
        return np.concatenate([position[..., :-1], np.exp(position[..., -1:])], axis=-1)


@dataclass(frozen=True)
class Schools:
    """y ~ N(μ + τη, σ²) with η ~ N(0, 1), μ ~ N(0, 5²) and τ half-Cauchy, in (η, μ, log τ)."""

    y: Floats
    sigma: Floats
    tau_prior = HalfCauchy(5.0)

    @property
    def dim(self) -> int:
        return len(self.y) + 2

    def log_prob(self, position: Any, xp: Any = np) -> Any:
        eta, mu, u = position[..., :-2], position[..., -2:-1], position[..., -1:]
        scores = (self.y - mu - xp.exp(u) * eta) / self.sigma
        prior = self.tau_prior.log_prob(u, xp) - (mu / 5) ** 2 / 2
        return prior[..., 0] - xp.sum(scores**2 + eta**2, axis=-1) / 2

    def target(self) -> Distribution:
        eta, (mu, u) = sympy.symbols(f"eta:{len(self.y)}"), sympy.symbols("mu log_tau")
        schools = zip(self.y.tolist(), self.sigma.tolist(), eta, strict=True)
        squares = sum(((y - mu - sympy.exp(u) * z) / sd) ** 2 + z**2 for y, sd, z in schools)
        log_prob = self.tau_prior.formula(u) - (mu / 5) ** 2 / 2 - squares / 2
        return sb.Density.from_sympy(log_prob, [*eta, mu, u])

    def constrain(self, position: Floats) -> Floats:
        eta, mu, tau = position[..., :-2], position[..., -2:-1], np.exp(position[..., -1:])
        return np.concatenate([mu + tau * eta, mu, tau], axis=-1)


@dataclass(frozen=True)
class GaussianProcess:
    """y ~ N(0, α² exp(−(x − x′)²/2ρ²) + σI), in (log ρ, log α, log σ). The σ is not squared.

    The priors are ρ ~ Gamma(25, rate 4), and half-normals of scale 2 for α and 1 for σ.
    """

    squared_distances: Floats
    y: Floats
    dim = 3
    alpha_prior, sigma_prior = HalfNormal(2.0), HalfNormal(1.0)

    def log_prob(self, position: Any, xp: Any = np) -> Any:
        rho, alpha, sigma = (xp.exp(position[..., index, None, None]) for index in range(3))
        kernel = alpha**2 * xp.exp(-self.squared_distances / (2 * rho**2))
        root = xp.linalg.cholesky(kernel + sigma * np.eye(len(self.y)))
        if xp is np:  # which has no triangular solver
            scores = np.linalg.solve(root, self.y)
        else:
            scores = import_module("jax.scipy.linalg").solve_triangular(root, self.y, lower=True)
        terms = scores**2 / 2 + xp.log(xp.diagonal(root, axis1=-2, axis2=-1))
        prior = 25 * position[..., 0] - 4 * xp.exp(position[..., 0])
        prior += self.alpha_prior.log_prob(position[..., 1], xp)
        prior += self.sigma_prior.log_prob(position[..., 2], xp)
        return prior - xp.sum(terms, axis=-1)

    def target(self) -> Distribution:
        u, v, w = position = sympy.symbols("log_rho log_alpha log_sigma")
        rho, alpha, sigma = map(sympy.exp, position)
        squares, n = sympy.Matrix(self.squared_distances), len(self.y)
        kernel = squares.applyfunc(lambda square: alpha**2 * sympy.exp(-square / (2 * rho**2)))
        likelihood = sb.normal_log_density(self.y, 0, kernel + sigma * sympy.eye(n))
        prior = 25 * u - 4 * rho + self.alpha_prior.formula(v) + self.sigma_prior.formula(w)
        return sb.Density.from_sympy(likelihood + n * np.log(2 * np.pi) / 2 + prior, position)

    def constrain(self, position: Floats) -> Floats:
        return np.exp(position)
