"""Hold draws against the density itself, through its gradient alone.

For the score s = ∇log π and any tame f, integration by parts gives E[s f + f′] = 0 along any
direction. With f = 1 that tests the mean, with f = x the variance, and with a kernel's features the
whole shape. Each direction is a slice, and the scatter of blocks of draws gives every error.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from sgdbayes.core.namespace import Array, Floats
from sgdbayes.core.progress import counting, tick
from sgdbayes.diagnostics.table import bulleted
from sgdbayes.errors import ApproximationWarning, warn
from sgdbayes.inputs import validation
from sgdbayes.run import Run
from sgdbayes.targets.base import Distribution, LossModel, require_dense
from sgdbayes.targets.laplace import LaplaceFrame

BLOCKS = 32  # stretches of the chains, laid end to end, that count as independent
FALSE_ALARM = 0.01  # for draws from the target, at a tolerance of zero
FEATURES = 12  # of the Gaussian kernel's expansion, which then holds out to three sds
REPLICATES = 2000  # of the wild bootstrap
PROBES = 16  # gradients that show how far the score is from Laplace's
MOST_GRADIENTS = 4000
MOST_VALUES = 4 * 10**6  # of the draws, beyond which they are thinned
OUTERMOST = 0.001  # the share of the draws that may pass an edge unseen, in each direction
GROSS = 0.25  # an error in sd too large to pass, even if chance could explain it


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SteinCheck:
    """What :func:`stein_check` found.

    Attributes
    ----------
    passed : bool or None
        False if an error is beyond both the tolerance and chance. None if a large one could be
        chance, so that more draws are needed.
    faults : tuple of str
        Those errors, in words.
    mean_errors, sd_ratios : numpy.ndarray
        For each parameter, the draws' mean less the target's, in the target's sds, and their sd
        over the target's. Both are exact for a Gaussian target, and rough for one far from that.
    discrepancy, threshold : float
        The largest kernel Stein discrepancy along any direction, and the most that passes.
    gradients : int
        How many full gradients it took.
    """

    passed: bool | None
    faults: tuple[str, ...]
    mean_errors: Floats
    sd_ratios: Floats
    discrepancy: float
    threshold: float
    gradients: int
    _is_within: bool  # the tolerance, with no allowance for chance

    def __repr__(self) -> str:
        outcome = {True: "passed", False: "FAILED", None: "inconclusive"}[self.passed]
        lines = [
            f"Stein's check, from {self.gradients:,} full gradients: {outcome}",
            "",
            f"  means within         {np.abs(self.mean_errors).max():.2g} sds",
            f"  sd ratios            {self.sd_ratios.min():.3g} to {self.sd_ratios.max():.3g}",
            f"  kernel discrepancy   {self.discrepancy:.2g}, and {self.threshold:.2g} would pass",
        ]
        return "\n".join([*lines, *bulleted({"Faults": self.faults})])


def stein_check(run: Run, *, tolerance: float = 0.1) -> SteinCheck:
    r"""Test :math:`\mathbb E[f\,\partial\log\pi + \partial f] = 0` on a run's draws.

    That holds for every tame :math:`f` only if they follow :math:`\pi`, so no Gaussian stands in
    for the target. Along each parameter and each principal axis, it tests the mean, the variance,
    and a kernel Stein discrepancy (Gorham and Mackey, 2017), whose threshold comes from a wild
    bootstrap of blocks of draws. A run that is right fails at most about once in 100.

    The first quarter of each chain chooses the axes, and the rest is tested. On a model it
    subtracts the score of Laplace's approximation, which is known at every draw, so that with many
    rows some 50 full gradients are enough. It never takes many more than 4,000.

    It cannot see a mode that the chains missed. It needs a density that falls to zero at any edge
    of its support.

    Parameters
    ----------
    run : Run
        At least 200 draws of a model, or of a :class:`Density` with a gradient, in at most 1,000
        dimensions.
    tolerance : float
        As for :func:`audit`: an sd may be off by the factor ``1 + tolerance``, and a mean by
        ``√tolerance`` sds.

    Examples
    --------
    At this step, the unadjusted Langevin chain is 1.4 times too wide.

    >>> import sgdbayes as sb
    >>> normal = sb.Density(lambda x: -(x[:, 0] ** 2) / 2, grad=lambda x: -x, dim=1)
    >>> length = dict(chains=32, draws=500, warmup=50, seed=0)
    >>> check = sb.stein_check(sb.sample(normal, sb.ULA(2**0.5), **length))
    >>> print(check.passed, check.sd_ratios.round(1))
    False [1.4]
    >>> sb.stein_check(sb.sample(normal, sb.MALA(2**0.5), **length)).passed
    True
    """
    validation.instance("run", run, Run, "a Run")
    tolerance = validation.between("tolerance", tolerance, 0, 1)
    run._model()  # which says why, if the target is lost or the draws are not its points
    if not (isinstance(run.target, Distribution) and run.target.has_gradient):
        raise TypeError("Stein's check needs a model, or a Density that was given its grad.")
    if run.nonfinite_proposals.any():
        warn(
            "Some proposals left the target's support. Unless the density falls to zero at that "
            "edge, Stein's identities do not hold, and right draws fail.",
            ApproximationWarning,
        )
    return check_draws(run.target, run._as_sampled().draws, tolerance)


@counting("check")
@np.errstate(all="ignore")
def check_draws(
    target: Distribution, draws: Array, tolerance: float, most: int = MOST_GRADIENTS
) -> SteinCheck:
    """For ``(chains, draws, dim)``, with about `most` gradients at the most."""
    chains, length, dim = draws.shape
    require_dense(dim)
    if length < 2 or chains * length < 200:
        raise ValueError("Stein's check needs 200 draws in all, and 2 from each chain. Keep more.")
    cut, room = max(length // 4, 1), max(MOST_GRADIENTS, MOST_VALUES // dim)
    pilot, tested = (x.reshape(-1, dim) for x in (draws[:, :cut], draws[:, cut:]))
    pilot, frame = _spaced(pilot, room), laplace_frame_of(target)
    count, needed = min(len(tested), room) // BLOCKS, math.inf
    if frame:
        excess = residuals(target, frame, _spaced(pilot, PROBES))
        needed = gradients_needed(departure(excess), count * BLOCKS) / BLOCKS
    taken = math.ceil(min(needed, count, most // BLOCKS))
    count = count if taken >= needed else taken  # too far from Laplace's for it to help
    basis = frame or _own_frame(pilot)

    points = _spaced(tested, BLOCKS * count).reshape(BLOCKS, count, dim)
    z, chosen = basis.whiten(points), np.arange(taken) * count // taken
    scores = -z
    excess = residuals(target, basis, points[:, chosen].reshape(-1, dim))
    scores[:, chosen] += count / taken * excess.reshape(BLOCKS, taken, dim)
    gradients = BLOCKS * taken + PROBES * bool(frame)
    if not np.isfinite(scores).all() or _crosses_an_edge(target, tested):
        return _outside(dim, gradients)
    slices = _directions(basis, basis.whiten(pilot))
    found = _block_means(z @ slices, scores @ slices)
    return _judge(found, target.names, tolerance, gradients)


def _crosses_an_edge(target: Distribution, points: Floats) -> bool:
    """Whether the density is zero at a draw that is far out in some parameter."""
    if target.traits.is_entire:
        return False
    rank = int(OUTERMOST * len(points))
    outer = np.argpartition(points, [rank, -1 - rank], axis=0)[[rank, -1 - rank]]
    return not np.isfinite(target.log_prob(points[np.unique(outer)])).all()


def _outside(dim: int, gradients: int) -> SteinCheck:
    return SteinCheck(
        passed=False,
        faults=("Some draws lie where the density is zero, or its gradient is not finite.",),
        mean_errors=np.full(dim, np.nan),
        sd_ratios=np.full(dim, np.nan),
        discrepancy=math.nan,
        threshold=math.nan,
        gradients=gradients,
        _is_within=False,
    )


def laplace_frame_of(target: Distribution) -> LaplaceFrame | None:
    """That in which Laplace's approximation is standard normal, if there is one."""
    if isinstance(target, LossModel) and not target.mode_obstacle:
        with suppress(ValueError):
            return target.near_mode().standardised()[0]
    return None


def residuals(target: Distribution, frame: LaplaceFrame, points: Floats) -> Floats:
    """The score in the frame, less a standard normal's. It is NaN off the support."""
    scores = []
    for part in np.array_split(points, -(-len(points) // 64)):
        tick()
        scores.append(target.grad(part))
        if not target.traits.is_entire:
            scores[-1] = np.where(np.isfinite(target.log_prob(part))[:, None], scores[-1], np.nan)
    return np.concatenate(scores) @ frame.inverse + frame.whiten(points)


def departure(residuals: Floats) -> float:
    """Their root mean square along the worst axis: about the error of Laplace's mean, in sds."""
    return float(np.nan_to_num(np.sqrt(np.mean(residuals**2, axis=0)).max(), nan=math.inf))


@np.errstate(all="ignore")
def laplace_error(model: LossModel, frame: LaplaceFrame) -> float:
    """The root mean square length of the residual, at draws from Laplace's approximation."""
    points = np.random.default_rng(0).standard_normal((4 * PROBES, model.dim))
    excess = residuals(model, frame, frame.restore(points))
    return departure(np.linalg.norm(excess, axis=1, keepdims=True))


def gradients_needed(departure: float, draws: int) -> float:
    """For the residuals to add less error than the draws have already."""
    return max(BLOCKS, 10 * draws * min(departure, 1) ** 2)


def _spaced(points: Floats, most: int) -> Floats:
    count = min(len(points), most)
    return points[np.arange(count) * len(points) // count].astype(float)


def _own_frame(pilot: Floats) -> LaplaceFrame:
    """Any frame gives true identities. In the draws' own, the errors read as means and sds."""
    sds, (count, dim) = pilot.std(axis=0), pilot.shape
    if not (sds > 0).all():
        raise ValueError("Some parameter never moves, so there is nothing to check. Sample longer.")
    shrinkage = max(1e-12, min(1.0, 3 * dim / count) ** 3)
    correlation = np.atleast_2d(np.corrcoef(pilot.T)) * (1 - shrinkage) + shrinkage * np.eye(dim)
    return LaplaceFrame(pilot.mean(axis=0), np.linalg.inv(np.linalg.cholesky(correlation)) / sds)


def _directions(frame: LaplaceFrame, pilot: Floats) -> Floats:
    """As unit columns: the parameters, and the pilot's principal axes and mean."""
    columns = frame.inverse.T
    if len(columns) > 1:
        axes = np.linalg.eigh(np.cov(pilot.T)).eigenvectors
        columns = np.column_stack([columns, axes, pilot.mean(axis=0) + 1e-9])
    return np.asarray(columns / np.linalg.norm(columns, axis=0))


class BlockMeans(NamedTuple):
    """Of s f + f′, in the draws' own sds. The axes are blocks, slices, and any features."""

    score: Floats  # f = 1
    variance: Floats  # −s x, for f = x
    kernel: Floats  # with the mean score taken out, so that a shift is not counted twice


def _block_means(x: Floats, scores: Floats) -> BlockMeans:
    sds = x.std(axis=(0, 1)).clip(min=1e-150)
    x, scores = (x - x.mean(axis=(0, 1))) / sds, scores * sds
    score, kernel = scores.mean(axis=1), []
    # exp(−(x − y)²/2) = Σ φₖ(x)φₖ(y), for φₖ = xᵏ exp(−x²/2)/√k!.
    lower, feature = np.zeros(()), np.exp(-(x**2) / 2)
    for k in range(FEATURES):
        stein = (scores - x) * feature + math.sqrt(k) * lower
        kernel.append(stein.mean(axis=1) - score * feature.mean(axis=(0, 1)))
        lower, feature = feature, feature * x / math.sqrt(k + 1)
    return BlockMeans(score, -(scores * x).mean(axis=1), np.stack(kernel, axis=2))


def _judge(
    found: BlockMeans, names: tuple[str, ...], tolerance: float, gradients: int
) -> SteinCheck:
    slices = found.score.shape[1]
    limit = -stdtrit(BLOCKS - 1, FALSE_ALARM / 3 / (2 * slices))

    def is_significant(means: Floats) -> Floats:
        errors = means.std(axis=0, ddof=1) / math.sqrt(BLOCKS)
        return np.asarray(np.abs(means.mean(axis=0)) > limit * errors)

    ratios = np.sqrt(found.variance.mean(axis=0).clip(min=1e-12))
    shifts = -found.score.mean(axis=0) / ratios
    # Each error as the least tolerance that would allow it.
    of_means, of_sds = shifts**2, np.maximum(ratios, 1 / ratios) - 1
    sizes = np.linalg.norm(found.kernel.mean(axis=0), axis=1)
    variance = (1 + tolerance) ** -2  # the discrepancy of a Gaussian that is this narrow:
    allowed = (1 - variance) * (1 + 2 * variance) ** -0.75
    threshold = max(allowed, _by_chance(found.kernel))

    def place(errors: Floats) -> tuple[int, str]:
        """The worst parameter, unless only another direction is at fault."""
        index = int((errors[: len(names)] if errors[: len(names)].any() else errors).argmax())
        return index, repr(names[index]) if index < len(names) else "a mixture of parameters"

    def faults() -> Iterator[str]:
        if (errors := of_means * (of_means > tolerance) * is_significant(found.score)).any():
            index, name = place(errors)
            yield f"The mean of {name} is off by about {abs(shifts[index]):.2g} sds."
        if (errors := of_sds * (of_sds > tolerance) * is_significant(found.variance - 1)).any():
            index, name = place(errors)
            yield f"The sd of {name} is about {ratios[index]:.3g} times what it should be."
        elif (errors := sizes * (sizes > threshold)).any():
            index, name = place(errors)
            yield (
                f"The law of {name} has the wrong shape: its kernel Stein discrepancy is "
                f"{sizes[index]:.2g}, where {threshold:.2g} would pass."
            )

    worst, listed = max(of_means.max(), of_sds.max()), tuple(faults())
    return SteinCheck(
        passed=False if listed else bool(worst <= max(tolerance, GROSS)) or None,
        faults=listed,
        mean_errors=shifts[: len(names)],
        sd_ratios=ratios[: len(names)],
        discrepancy=float(sizes.max()),
        threshold=threshold,
        gradients=gradients,
        _is_within=not listed and worst <= tolerance,
    )


def _by_chance(kernel: Floats) -> float:
    """The largest discrepancy that chance gives, by random multiples of the centred blocks."""
    centred = (kernel - kernel.mean(axis=0)) / math.sqrt(BLOCKS * (BLOCKS - 1))
    generator = np.random.default_rng(0)
    # Student's multipliers allow for the error in the blocks' own scatter.
    scales = np.sqrt(generator.chisquare(BLOCKS - 1, (REPLICATES, 1)) / (BLOCKS - 1))
    multipliers = generator.standard_normal((REPLICATES, BLOCKS)) / scales
    sizes = [np.linalg.norm(multipliers @ block, axis=1) for block in centred.swapaxes(0, 1)]
    return float(np.quantile(np.max(sizes, axis=0), 1 - FALSE_ALARM / 3))
