"""A kernel chooses what is kept, and reports statistics of its own."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import sgdbayes as sb
from sgdbayes.samplers.base import Kernel, Sampler
from tests.support.resuming import assert_same, reloaded

BOWL = sb.Quadratic(np.eye(2), np.eye(2))
SIZE = {"chains": 3, "warmup": 2, "thin": 2, "init": [[0, 0], [1, 0], [2, 5]], "seed": 0}


class State(NamedTuple):
    position: object
    step: int


@dataclass(frozen=True, eq=False)
class Ramp(Sampler):
    """Moves to factor·θ + 1, and keeps the sum of the coordinates."""

    factor: float = 1.0
    gain: float = 1.0

    def kernel(self, xp, target):
        def step(random, state):
            position = self.factor * state.position + 1
            first = xp.unstack(position)[0]
            info = {"first": first, "beyond": first > 5, "step": state.step}
            return State(position, state.step + 1), info

        def observe(state):
            return xp.stack([self.gain * sum(xp.unstack(state.position))])

        return Kernel(lambda random, position: State(position, 0), step, observe=observe)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_draws_are_what_is_observed_and_statistics_are_means_after_warm_up(dtype, device):
    run = sb.sample(BOWL, Ramp(), draws=3, dtype=dtype, **SIZE)
    assert run.names == ("observed[0]",)
    np.testing.assert_array_equal(run.draws[..., 0], np.c_[[0, 1, 7]] + 2 * np.array([4, 6, 8]))
    expected = {"first": [5.5, 6.5, 7.5], "beyond": [3 / 6, 4 / 6, 5 / 6], "step": [4.5] * 3}
    np.testing.assert_equal(run.statistics, {name: np.array(x) for name, x in expected.items()})


def test_both_carry_on_from_a_file(device, tmp_path):
    whole, part = (sb.sample(BOWL, Ramp(), draws=draws, **SIZE) for draws in (9, 3))
    longer = reloaded(part, tmp_path, sampler=Ramp()).extend(6)
    assert_same(longer, whole)
    np.testing.assert_equal(longer.statistics, whole.statistics)


def test_a_long_sum_in_float32_keeps_its_digits(fused):
    run = sb.sample(
        BOWL, Ramp(factor=0.0625), chains=1, draws=1, warmup=9, thin=10**7, dtype="float32"
    )
    np.testing.assert_allclose(run.statistics["first"], 16 / 15, rtol=1e-6)


def test_a_divergence_is_seen_even_if_the_draws_hide_it(device):
    with pytest.raises(sb.DivergenceError):
        sb.sample(BOWL, Ramp(factor=2.0, gain=0.0), draws=50, **SIZE)


def test_draws_that_are_not_positions_are_not_compared_with_the_model():
    report = sb.audit(sb.sample(BOWL, Ramp(), draws=50, **SIZE))
    assert "not positions" in " ".join(report.notes)
    assert not report.comparisons


def test_a_vector_is_not_a_statistic(device):
    class Verbose(Ramp):
        def kernel(self, xp, target):
            kernel = super().kernel(xp, target)
            return kernel._replace(step=lambda random, state: (state, {"all": state.position}))

    with pytest.raises(ValueError, match="one number for each chain"):
        sb.sample(BOWL, Verbose(), draws=1, **SIZE)
