"""Compare the draws with a Gaussian, allowing for Monte Carlo error."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from sgdbayes.core.namespace import Floats
from sgdbayes.targets.laplace import LaplaceFrame
from sgdbayes.theory.law import kl_divergences

BLOCKS = 20  # stretches of the chains, laid end to end, that count as independent
FALSE_ALARM = 0.01  # for a comparison whose every ratio is at the edge of the tolerance
RANK = 1e-12  # a variance this small, relative to the largest, is zero


@dataclass(frozen=True, eq=False, kw_only=True)
class Comparison:
    """The draws against one Gaussian reference, as found in :attr:`Audit.comparisons`.

    Attributes
    ----------
    cov : numpy.ndarray
        The reference's covariance.
    sd_ratios, sd_ratio_errors : numpy.ndarray
        The draws' sd over the reference's, from the narrowest direction to the widest, with
        standard errors. Each half of the draws chooses the directions in which the other is
        measured, so noise alone does not spread the ratios, as it does eigenvalues.
    offset : float or None
        From the mode to the draws' mean, in the reference's sds, if the centre is compared.
    kl_to, kl_from : float
        KL(q ‖ reference) and KL(reference ‖ q) in nats, where q is the Gaussian fitted to the
        draws.
    kl_floor : float
        What Monte Carlo error alone would make of either, to leading order.
    agrees : bool
        False if a ratio, their mean or the offset is beyond the tolerance by more than Monte Carlo
        error explains.
    """

    cov: Floats
    sd_ratios: Floats
    sd_ratio_errors: Floats
    offset: float | None
    kl_to: float
    kl_from: float
    kl_floor: float
    agrees: bool


class Spread:
    """The draws in a frame, cut into blocks whose scatter gives every error."""

    def __init__(self, draws: Floats, frame: LaplaceFrame, mode: Floats | None) -> None:
        points = draws.reshape(-1, draws.shape[2])
        mean = points.mean(axis=0)
        self.frame = frame
        self.points = (points - mean) @ frame.transform.T
        self.shift = None if mode is None else frame.transform @ (mean - mode)
        standard = self.points @ _axes(_moments(self.points))[0]
        identity, blocks = np.eye(standard.shape[1]), np.array_split(standard, BLOCKS)
        scatter = sum(np.sum((_moments(block) - identity) ** 2) for block in blocks)
        self.spread_floor = float(scatter / (BLOCKS * (BLOCKS - 1)) / 4)
        self.centre_floor = float(np.sum(_errors(standard) ** 2) / 2)

    def compare(self, reference: Floats, tolerance: float, *, centre: bool) -> Comparison | None:
        """Against a covariance given in the frame; None if that is zero."""
        whitener, null = _axes(reference)
        if not whitener.size:
            return None
        scores = self.points @ whitener
        escapes = np.sum((self.points @ null) ** 2) > 1e-6 * np.sum(self.points**2)
        squares = _held_out(scores) ** 2
        # The halves' errors are correlated through the directions, which at worst doubles them.
        variances, errors = squares.mean(axis=0), math.sqrt(2) * _errors(squares)
        pooled = squares.mean(axis=1, keepdims=True)
        limit = -stdtrit(BLOCKS - 1, FALSE_ALARM / (len(variances) + 1))
        departs = _departs(variances, errors, limit, tolerance)
        departs |= _departs(pooled.mean(axis=0), _errors(pooled), limit, tolerance)

        observed = _moments(scores)
        shift, offset, floor = np.zeros(len(observed)), None, self.spread_floor
        if centre and self.shift is not None:
            shift, mean_errors = self.shift @ whitener, _errors(scores)
            offset, floor = float(np.linalg.norm(shift)), floor + self.centre_floor
            by_chance = math.hypot(*mean_errors) + limit * mean_errors.max()
            departs |= bool(offset > math.sqrt(tolerance) + by_chance)
        kl_to, kl_from = (math.inf, math.inf) if escapes else _kl_or_infinite(observed, shift)
        ratios = np.sqrt(variances)
        return Comparison(
            cov=self.frame.restore_cov(reference),
            sd_ratios=ratios,
            sd_ratio_errors=errors / (2 * ratios.clip(min=1e-150)),
            offset=offset,
            kl_to=kl_to,
            kl_from=kl_from,
            kl_floor=floor,
            agrees=not (departs or escapes),
        )


def exact_ratios(cov: Floats, reference: Floats) -> Floats:
    """The sd ratios of one known covariance to another, ascending."""
    whitener = _axes(reference)[0]
    return np.asarray(np.sqrt(np.linalg.eigvalsh(whitener.T @ cov @ whitener).clip(min=0)))


def within(ratios: Floats, tolerance: float) -> bool:
    return bool(np.all((ratios <= 1 + tolerance) & (ratios >= 1 / (1 + tolerance))))


def _moments(points: Floats) -> Floats:
    return points.T @ points / len(points)


def _errors(values: Floats) -> Floats:
    """The standard error of each column's mean."""
    means = np.array([block.mean(axis=0) for block in np.array_split(values, BLOCKS)])
    return np.asarray(means.std(axis=0, ddof=1) / math.sqrt(BLOCKS))


def _axes(cov: Floats) -> tuple[Floats, Floats]:
    """A matrix that whitens the directions in which `cov` has variance, and the other ones."""
    variances, axes = np.linalg.eigh(cov)
    kept = variances > max(RANK * variances[-1], 0)
    return axes[:, kept] / np.sqrt(variances[kept]), axes[:, ~kept]


def _held_out(scores: Floats) -> Floats:
    """Each half of the scores, along the principal axes of the other."""
    first, second = np.array_split(scores, 2)
    pairs = (first, second), (second, first)
    return np.vstack([half @ np.linalg.eigh(_moments(other))[1] for half, other in pairs])


def _departs(variances: Floats, errors: Floats, limit: float, tolerance: float) -> bool:
    positive = variances.clip(min=1e-300)
    allowed = 2 * math.log1p(tolerance) + limit * errors / positive
    return bool(np.any(np.abs(np.log(positive)) > allowed))


def _kl_or_infinite(cov: Floats, shift: Floats) -> tuple[float, float]:
    """From N(shift, cov) to the standard normal, and back."""
    variances = np.linalg.eigh(cov).eigenvalues
    if variances[0] <= RANK * variances[-1]:
        return math.inf, math.inf
    forward, reverse = kl_divergences(shift, cov).tolist()
    return forward, reverse
