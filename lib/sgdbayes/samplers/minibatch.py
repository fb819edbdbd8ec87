"""What samplers that draw minibatches share: their settings, and the noisy gradient."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sgdbayes.core.namespace import Array, Namespace, Random
from sgdbayes.noise.source import Stream
from sgdbayes.samplers.base import Sampler
from sgdbayes.targets.base import GradientEstimator, LossModel
from sgdbayes.targets.batches import Batches, Batching


class History(NamedTuple):
    """What the noise carries from one step to the next."""

    order: Array | None
    hidden: tuple[Any, ...]
    step: int


class NoisyGradient(NamedTuple):
    """A model's gradient estimator, joined to the streams of some sources."""

    batches: Batches
    estimate: GradientEstimator
    streams: Sequence[Stream]

    def start(self, random: Random, position: Array) -> History:
        hidden = tuple(stream.start(random, position) for stream in self.streams)
        return History(self.batches.start(random), hidden, 0)

    def draw(self, random: Random, position: Array, history: History) -> tuple[Array, History]:
        gradient, order = self.estimate(random, position, history.order, history.step)
        total, hidden = gradient, list(history.hidden)
        for index, stream in enumerate(self.streams):
            noise, hidden[index] = stream.step(random, hidden[index], position, gradient)
            total = total + noise
        return total, History(order, tuple(hidden), history.step + 1)

    def collapsed(self, state: Any) -> Array | None:
        """Which chains of a state with a ``history`` have a collapsed orbit, if any can."""
        flags = [
            stream.collapsed(hidden)
            for stream, hidden in zip(self.streams, state.history.hidden, strict=True)
            if stream.collapsed
        ]
        return sum(flags) > 0 if flags else None


class MinibatchSampler(Sampler):
    """A sampler that sees a model only through minibatch gradients."""

    target_type = LossModel
    uses = ()
    batch_size: int
    batching: Batching = "replacement"

    def batches(self, n: int) -> Batches:
        return Batches(n, self.batch_size, self.batching)

    def gradients(self, xp: Namespace, model: LossModel) -> NoisyGradient:
        """ĝ + ξ on one device."""
        batches = self.batches(model.n)
        streams = [source.bind(xp, model.dim) for source in self.sources]
        return NoisyGradient(batches, model.bind_estimator(xp, batches), streams)
