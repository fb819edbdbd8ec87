"""The Metropolis-adjusted Langevin algorithm."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from sgdbayes.core.namespace import Array, Namespace, Random
from sgdbayes.samplers.adjusted import AdjustedSampler, Geometry, GradientState, InverseMetric
from sgdbayes.samplers.ula import langevin_move


@dataclass(frozen=True, eq=False)
class MALA(AdjustedSampler):
    r"""Propose :math:`\theta' = \theta + \tfrac{\varepsilon^2}{2}\nabla\log\pi(\theta) +
    \varepsilon z`, and apply the Metropolis–Hastings test.

    The stationary law is :math:`\pi` at any step size. This is :class:`HMC` with one leapfrog step.

    Parameters
    ----------
    step_size : float, optional
        :math:`\varepsilon`, the standard deviation of the proposal. Without it, warm-up finds a
        metric, and the step at which 60% of the proposals are accepted.
    inverse_metric : array_like, "diagonal" or "dense", optional
        As for :class:`HMC`.
    """

    step_size: float | None = None
    _: KW_ONLY
    inverse_metric: InverseMetric = None

    is_exact = True
    acceptance_goal = 0.6

    def propose(
        self, xp: Namespace, random: Random, space: Geometry, state: Any, size: Array, length: Any
    ) -> tuple[GradientState, Array]:
        noise = random.normal(space.dim)
        drift, spread = space.unwhiten(state.gradient), space.unwhiten(noise)
        proposal = self.start(space, langevin_move(state.position, drift, size, spread))
        # The noise that would bring the proposal back; positions cancel out of it.
        reverse = -noise - size / 2 * (state.gradient + proposal.gradient)
        hastings = (xp.dot(noise, noise) - xp.dot(reverse, reverse)) / 2
        return proposal, proposal.log_prob - state.log_prob + hastings
