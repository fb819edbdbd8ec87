"""Random-walk Metropolis."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from sgdbayes.core.namespace import Array, Floats, Namespace, Random
from sgdbayes.samplers.adjusted import AdjustedSampler, Geometry, InverseMetric


class State(NamedTuple):
    position: Array
    log_prob: Array


@dataclass(frozen=True, eq=False)
class Metropolis(AdjustedSampler):
    r"""Propose :math:`\theta' = \theta + s z`; accept with probability
    :math:`\min(1, \pi(\theta')/\pi(\theta))`.

    Here :math:`z` is standard normal. The stationary law is :math:`\pi` at any scale.

    Parameters
    ----------
    scale : float or array_like, optional
        The proposal's standard deviation :math:`s`, or one for each coordinate. Without it, warm-up
        finds a metric, and the scale at which a quarter of the proposals are accepted.
    inverse_metric : array_like, "diagonal" or "dense", optional
        As for :class:`HMC`.
    """

    scale: float | Floats | None = None
    _: KW_ONLY
    inverse_metric: InverseMetric = None

    uses = ("log_prob",)
    is_exact = True
    acceptance_goal = 0.25

    def start(self, space: Geometry, position: Array) -> State:
        return State(position, space.density.log_prob(position))

    def propose(
        self, xp: Namespace, random: Random, space: Geometry, state: State, size: Array, length: Any
    ) -> tuple[State, Array]:
        move = space.unwhiten(size * random.normal(space.dim))
        proposal = self.start(space, state.position + move)
        return proposal, proposal.log_prob - state.log_prob
