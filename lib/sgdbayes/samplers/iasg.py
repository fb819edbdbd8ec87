"""The iterate-averaged stochastic gradient sampler."""

from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

from sgdbayes.core.namespace import Array, Floats, Namespace, Random
from sgdbayes.samplers.base import Info, Kernel, LinearUpdate
from sgdbayes.samplers.minibatch import History, MinibatchSampler
from sgdbayes.targets.base import LossModel
from sgdbayes.targets.batches import Batching
from sgdbayes.targets.laplace import LocalModel


class State(NamedTuple):
    position: Array
    history: History
    average: Array  # of this window's iterates so far


@dataclass(frozen=True, eq=False)
class IASG(MinibatchSampler):
    r"""Take :math:`w` steps :math:`\theta \gets \theta - H\hat g(\theta)`, and report the average
    of their iterates.

    One step of :func:`sample` is one such window, so ``warmup`` and ``thin`` count windows. SGD
    carries on from its last iterate, not from the average. If :math:`w = N/S` is long against
    SGD's relaxation and the batches are fresh, the averages have the sandwich covariance
    :math:`A^{-1}CA^{-1}/N`, which is the posterior's if :math:`C = A` (Mandt, Hoffman and Blei,
    2017). :func:`predict` gives it for any window.

    Parameters
    ----------
    learning_rate : float or array_like
        :math:`H`: a number, a diagonal or a matrix.
    batch_size : int
        Examples in each minibatch.
    window : int, optional
        :math:`w`; by default ``n // batch_size``.
    batching : {"replacement", "without_replacement", "reshuffle"}
        How the examples are chosen. The noise of a reshuffled epoch cancels in its average, which
        makes the law far narrower.
    """

    learning_rate: float | Floats
    batch_size: int
    window: int | None = None
    _: KW_ONLY
    batching: Batching = "replacement"

    def stride(self, target: LossModel | LocalModel) -> int:
        batches = self.batches(target.n)
        if self.window is None and batches.size > batches.n:
            raise ValueError(
                f"batch_size={batches.size} exceeds the model's n={batches.n} examples, so the "
                "default window of n // batch_size is empty. Pass a window."
            )
        return self.window or batches.per_epoch

    def kernel(self, xp: Namespace, target: LossModel) -> Kernel:
        window, gradients = self.stride(target), self.gradients(xp, target)
        rate = xp.constant(self.learning_rate)

        def init(random: Random, position: Array) -> State:
            return State(position, gradients.start(random, position), position)

        def step(random: Random, state: State) -> tuple[State, Info]:
            weight = 1 / (state.history.step % window + 1)
            gradient, history = gradients.draw(random, state.position, state.history)
            position = state.position - xp.apply(rate, gradient)
            return State(position, history, state.average + (position - state.average) * weight), {}

        return Kernel(init, step, observe=lambda state: state.average)

    def linear_update(self, local: LocalModel, cov: Floats) -> LinearUpdate:
        return LinearUpdate(self.learning_rate, self.batches(local.n), window=self.stride(local))
