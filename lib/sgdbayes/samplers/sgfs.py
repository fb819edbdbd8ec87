"""Stochastic gradient Fisher scoring."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from sgdbayes.core.namespace import Floats, Namespace
from sgdbayes.inputs import validation
from sgdbayes.noise.autoregressive import AR1
from sgdbayes.samplers.base import Kernel, LinearUpdate
from sgdbayes.samplers.minibatch import MinibatchSampler
from sgdbayes.samplers.sgd import SGD
from sgdbayes.targets.base import LossModel
from sgdbayes.targets.batches import Batching
from sgdbayes.targets.laplace import LocalModel


@dataclass(frozen=True, eq=False)
class SGFS(MinibatchSampler):
    r"""Move to :math:`\theta - H(\hat g(\theta) + \xi)`, with :math:`\xi \sim \mathcal N(0, R)`.

    This is Fisher scoring (Ahn, Korattikara and Welling, 2012) once :math:`H` is matched to all the
    noise, as ``tune(model, batch_size, injected_covariance=R)`` does. The added noise reaches
    directions that minibatches miss. Mandt, Hoffman and Blei's :math:`\epsilon H` is our
    :math:`H`, and their :math:`EE^\top/\epsilon` is :math:`R`.

    Parameters
    ----------
    learning_rate : float or array_like
        :math:`H`: a number, a diagonal or a matrix.
    batch_size : int
        Examples in each minibatch.
    injected_covariance : float or array_like
        :math:`R`: a variance, one for each coordinate, or a matrix, which may be singular.
    batching : {"replacement", "without_replacement", "reshuffle"}
        How the examples are chosen.
    """

    learning_rate: float | Floats
    batch_size: int
    injected_covariance: float | Floats
    _: KW_ONLY
    batching: Batching = "replacement"

    def as_sgd(self, dim: int) -> SGD:
        """The same chain, as SGD with white noise added to its gradient."""
        injected: Any = self.injected_covariance
        validation.require_dim("injected_covariance", injected, dim)
        scale = validation.square_root("R", injected) if np.ndim(injected) == 2 else injected**0.5
        noise = AR1(correlation=0.0, scale=scale)
        return SGD(self.learning_rate, self.batch_size, batching=self.batching, noise=noise)

    def kernel(self, xp: Namespace, target: LossModel) -> Kernel:
        return self.as_sgd(target.dim).kernel(xp, target)

    def linear_update(self, local: LocalModel, cov: Floats) -> LinearUpdate:
        return self.as_sgd(local.dim).linear_update(local, cov)
