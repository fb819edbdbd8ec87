"""A sampler's theory is its own: used if it is stated, and never inherited by another step."""

from dataclasses import dataclass

import numpy as np
import pytest

import sgdbayes as sb
from sgdbayes.samplers.base import Kernel, LinearUpdate
from sgdbayes.samplers.sgd import State
from tests.support import laws
from tests.support.resuming import reloaded
from tests.support.statistics import assert_estimate, covariances

BOWL = sb.Quadratic(laws.A, laws.C, n=10)
SIZE = {"chains": 64, "draws": 200, "warmup": 100, "seed": 0}


class Halved(sb.SGD):
    def kernel(self, xp, target):
        return sb.SGD(self.learning_rate / 2, self.batch_size).kernel(xp, target)


class Grandchild(Halved):
    pass


class Backwards:
    def bind_update(self, xp, dim):
        return lambda state, gradient: (state.position + gradient, None)


class Mixed(Backwards, sb.SGD):
    pass


class Louder(sb.AR1):
    def bind(self, xp, dim):
        return sb.AR1(self.correlation, 2 * self.scale).bind(xp, dim)


class Uncorrected(sb.MALA):
    def propose(self, *arguments):
        proposal, log_ratio = super().propose(*arguments)
        return proposal, 0 * log_ratio


@dataclass(frozen=True, eq=False)
class Nesterov(sb.SGD):
    def kernel(self, xp, target):
        gradients = self.gradients(xp, target)

        def step(random, state):
            gradient, history = gradients.draw(random, state.position, state.history)
            push = -self.learning_rate * gradient
            velocity = self.momentum * state.velocity + push
            return State(state.position + self.momentum * velocity + push, velocity, history), {}

        return Kernel(super().kernel(xp, target).init, step)

    def linear_update(self, local, cov):
        return super().linear_update(local, cov)._replace(nesterov=True)


class Theory:
    def linear_update(self, local, cov):
        return sb.SGD.linear_update(self, local, cov)


class Adopter(Theory, sb.SGD):
    pass


class Heir(Adopter):
    kernel = Halved.kernel


class Decorated(sb.SGD):
    pass


Decorated.kernel = Halved.kernel


@pytest.mark.parametrize("kind", [Halved, Grandchild, Mixed, Heir, Decorated])
def test_a_subclass_that_changes_the_step_has_no_law(kind):
    with pytest.raises(TypeError, match=f"{kind.__name__} overrides a method"):
        sb.predict(BOWL, kind(0.1, 1))


def test_nor_does_a_source_that_changes_the_noise():
    with pytest.raises(TypeError, match=r"Louder .* lagged_covariances"):
        sb.predict(BOWL, sb.SGD(0.1, 1, noise=Louder(0.5)))


def test_a_subclass_that_only_adds_keeps_its_law():
    @dataclass(frozen=True, eq=False)
    class Labelled(sb.SGD):
        label: str = "mine"
        window: str = "hann"  # which means something else in IASG

        def shout(self):
            return self.label.upper()

    for kind in (Labelled, Adopter):
        np.testing.assert_allclose(sb.predict(BOWL, kind(0.1, 2)).cov, laws.chain(0.1, 2))


@pytest.mark.parametrize("sampler", [Halved(0.5, 1), sb.SGD(0.5, 1, noise=Louder(0.5))])
def test_what_stands_for_a_subclass_after_loading_has_no_law(sampler, tmp_path):
    run = reloaded(sb.sample(BOWL, sampler, **SIZE), tmp_path)
    with pytest.raises(TypeError, match=r"load\(path, sampler="):
        sb.predict(run.target, run.sampler)


def test_its_run_is_audited_without_a_prediction_even_after_saving(tmp_path):
    run = sb.sample(BOWL, Halved(0.5, 1), **SIZE)
    for each, reason in [(run, "Halved overrides"), (reloaded(run, tmp_path), "sampler=...")]:
        report = sb.audit(each)
        assert report.verdicts["as_predicted"] is None
        assert reason in " ".join(report.notes)
        assert reason in each.plot_pairs().get_suptitle().replace("\n", " ")


def test_a_changed_accept_step_is_not_taken_to_be_exact(tmp_path):
    run = sb.sample(sb.Quadratic(1, 1), Uncorrected(1.5), **SIZE)
    assert sb.audit(run).verdicts["on_target"] is False
    assert not sb.audit(reloaded(run, tmp_path)).passed


def test_a_subclass_may_state_its_own(device):
    run = sb.sample(BOWL, sampler := Nesterov(0.3, 1, 0.6), **SIZE)
    law = sb.predict(BOWL, sampler)
    assert_estimate(covariances(run), law.cov, unlike=[laws.chain(0.3, 1, 0.6)])
    assert (law.is_local, law.approximations) == (False, ())


def test_its_largest_stable_rate_is_found():
    """Nesterov's method is stable up to ηa = 2(1 + β)/(1 + 2β)."""
    with pytest.raises(sb.UnstableError) as error:
        sb.predict(sb.Quadratic(1, 1), Nesterov(3, 1, 0.5))
    assert error.value.limit == pytest.approx(1.5)


def test_noise_injected_into_a_velocity():
    """It acts as gradient noise of covariance E/η² would."""

    class Kicked(sb.ULA):
        def linear_update(self, local, cov):
            return LinearUpdate(0.1, None, 0.7, injected_covariance=0.01 * laws.C)

    np.testing.assert_allclose(sb.predict(BOWL, Kicked(1)).cov, laws.chain(0.1, 1, 0.7))


def test_a_law_names_each_approximation():
    custom = sb.CustomNoise(id, id, autocovariance=np.eye(2)[None])
    rows = sb.LogisticRegression(laws.X, laws.Y > 1)
    law = sb.predict(rows, sb.SGD(0.1, 2, batching="reshuffle", noise=custom))
    for word, reason in zip(
        ["noise", "not quadratic", "Hessians"], law.approximations, strict=True
    ):
        assert word in reason
