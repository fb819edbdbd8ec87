"""A user's own source of noise, deterministic or not."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from sgdbayes.core.namespace import PLAIN_FUNCTIONS, Array, Floats, Namespace, Random
from sgdbayes.inputs import validation
from sgdbayes.noise.maps import Orbit, advance_orbit, repeats, start_orbit
from sgdbayes.noise.source import Autocovariance, NoiseSource, Stream


@dataclass(frozen=True, eq=False)
class UserSource(NoiseSource):
    """A source made of plain functions, whose memory is known only if the user gives it."""

    _: KW_ONLY
    autocovariance: Floats | None = field(default=None, repr=False)

    traits = PLAIN_FUNCTIONS
    is_additive = False

    def __post_init__(self) -> None:
        for name in vars(self).keys() - {"autocovariance"}:
            self._clean(name, validation.function)
        if self.autocovariance is not None:
            self._clean("autocovariance", _lagged_covariances)

    def lagged_covariances(self, dim: int) -> Autocovariance:
        if self.autocovariance is None:
            raise ValueError(
                f"predict needs the lagged covariances of this {type(self).__name__}. Pass them as "
                "autocovariance=, from theory or from sgdbayes.autocovariance of a recording."
            )
        if self.autocovariance.shape[1] != dim:
            raise ValueError(
                f"autocovariance has shape {self.autocovariance.shape}, but the model has "
                f"dim={dim}. Give shape (lags, {dim}, {dim})."
            )
        return Autocovariance(self.autocovariance)


@dataclass(frozen=True, eq=False)
class ChaoticMap(UserSource):
    r"""The noise :math:`\xi_k = \xi(\omega_k, \theta_k)`, where :math:`\omega_{k+1} = F(\omega_k)`.

    The functions are batched, and run where ``init`` lives. :func:`sample` raises
    :class:`CollapseError` if any coordinate of an orbit returns exactly to an earlier value, so
    keep out of the state any constant, and any unit that is discrete, clipped or saturates: for a
    network, keep the inputs of tanh or ReLU, not their outputs. A fixed point is found at once, a
    cycle of up to 128 steps within 256, and one of up to 16,384 steps within 32,768.

    Parameters
    ----------
    start : callable
        ``start(random)`` gives the first states, ``(chains, size)``. Both ``random.uniform(size)``
        and ``random.normal(size)`` have that shape, and follow the run's seed.
    update : callable
        :math:`F`, from states to states.
    observe : callable
        ``observe(state, position)`` gives :math:`\xi`, shape ``(chains, dim)``. Centre it: a mean
        acts as a change of the loss.
    autocovariance : array_like, optional
        :math:`\Gamma_j = \mathbb E\,\xi_j\xi_0^\top` at the mode for :math:`j = 0, 1, \dots`, of
        shape ``(lags, dim, dim)``, or ``(lags,)`` in one dimension. Later lags count as zero. Only
        :func:`predict` needs it.
    """

    start: Callable[[Random], Array]
    update: Callable[[Array], Array]
    observe: Callable[[Array, Array], Array]

    def bind(self, xp: Namespace, dim: int) -> Stream:
        def start(random: Random, position: Array) -> tuple[Orbit, Array]:
            state = xp.cast(self.start(random)).copy()
            if state.ndim != 2 or len(state) != len(position):
                raise ValueError(
                    f"start returned shape {state.shape} for {len(position)} chains, where "
                    "(chains, size) is needed, as random.uniform(size) gives."
                )
            return start_orbit(xp, state), xp.zeros_like(state) > 0

        def step(
            random: Random, hidden: tuple[Orbit, Array], position: Array, gradient: Array
        ) -> tuple[Array, tuple[Orbit, Array]]:
            orbit, stuck = hidden
            noise = xp.call("observe", self.observe, position.shape, orbit.state, position)
            state = xp.call("update", self.update, orbit.state.shape, orbit.state)
            stuck = stuck | repeats(orbit, state) | ~xp.isfinite(state)
            return noise, (advance_orbit(xp, orbit, state), stuck)

        return Stream(start, step, lambda hidden: hidden[1].sum(axis=1) > 0)


@dataclass(frozen=True, eq=False)
class CustomNoise(UserSource):
    r"""The noise :math:`\xi_k` of any recursion that may draw at random and see the minibatch.

    The functions are batched, and run where ``init`` lives. Nothing watches the hidden state, since
    a random one may repeat: for a deterministic map, use :class:`ChaoticMap`.

    Parameters
    ----------
    start : callable
        ``start(random)`` gives the first hidden state, which may be anything. Both
        ``random.uniform(size)`` and ``random.normal(size)`` have shape ``(chains, size)``.
    step : callable
        ``step(random, hidden, position, gradient)`` gives :math:`\xi`, shape ``(chains, dim)``, and
        the next hidden state. ``gradient`` is this step's minibatch gradient, with no extra noise.
    autocovariance : array_like, optional
        As for :class:`ChaoticMap`. If the noise is correlated with the minibatches', include the
        cross terms: give all that the source adds to the lagged covariances of the gradient.
    """

    start: Callable[[Random], Any]
    step: Callable[[Random, Any, Array, Array], tuple[Array, Any]]

    def bind(self, xp: Namespace, dim: int) -> Stream:
        def step(random: Random, hidden: Any, position: Array, gradient: Array) -> tuple[Any, Any]:
            result = self.step(random, hidden, position.copy(), gradient.copy())
            if not isinstance(result, tuple) or len(result) != 2:
                raise TypeError("step must return a pair: the noise, and the next hidden state.")
            return xp.call("step", lambda: result[0], position.shape), result[1]

        return Stream(lambda random, position: self.start(random), step)


def _lagged_covariances(name: str, value: Any) -> Floats:
    table = validation.array(name, value)
    table = table[:, None, None] if table.ndim == 1 else table
    if table.ndim != 3 or table.shape[1] != table.shape[2] or not table.size:
        raise ValueError(
            f"{name} must have shape (lags, dim, dim), starting at lag 0, not {np.shape(value)}."
        )
    validation.symmetric(f"{name}[0]", table[0])
    return table
