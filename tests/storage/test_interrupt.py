"""Ctrl-C, as a real SIGINT that this process sends itself after a set number of steps."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tqdm import tqdm

import sgdbayes as sb
from tests.support.cases import CASES
from tests.support.resuming import assert_same, reloaded, short

METROPOLIS = CASES["Metropolis on a density"]


@pytest.fixture(autouse=True)
def default_handler():
    """A process that was started in the background ignores SIGINT."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def press_after(monkeypatch):
    """Arm one Ctrl-C. The fused engine takes one step in each launch."""
    monkeypatch.setattr("sgdbayes.engine.fused.engine.FIRST_CHUNK", 0)
    monkeypatch.setattr("sgdbayes.engine.fused.engine.CHUNK_SECONDS", 0)
    left = [0]

    class Bar(tqdm):
        def update(self, steps):
            left[0] -= steps
            if left[0] == 0:
                signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr("sgdbayes.engine.progress.tqdm", Bar)
    return lambda steps: left.__setitem__(0, steps)


@pytest.mark.parametrize("case", ["Metropolis on a density", "momentum and a matrix"])
def test_the_draws_are_kept_and_the_run_carries_on(case, device, press_after, tmp_path):
    target, sampler = CASES[case]
    whole = short(target, sampler, 30, thin=3)
    press_after(5 + 3 * 7 + 2)  # between two draws
    with pytest.warns(UserWarning, match="Interrupted.*first 7 draws"):
        part = short(target, sampler, 30, thin=3)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert part.interrupted
    np.testing.assert_array_equal(part.draws, whole.draws[:, :7])
    assert_same(part.extend(23), whole)

    press_after(3 * 4)
    with pytest.warns(UserWarning, match="first 11 draws") as caught:
        longer = part.extend(23)
    assert caught[0].filename == __file__
    loaded = reloaded(longer, tmp_path)
    assert loaded.interrupted
    assert_same(loaded.extend(19), whole)


@pytest.mark.parametrize(
    ("sampler", "steps"), [(METROPOLIS[1], 50), (METROPOLIS[1], 102), (sb.Metropolis(), 50)]
)
def test_before_the_first_draw_it_raises(sampler, steps, device, press_after):
    press_after(steps)
    with pytest.raises(KeyboardInterrupt):
        short(METROPOLIS[0], sampler, 30, warmup=100, thin=3)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_handler_of_the_program_still_decides(device, press_after):
    presses = []

    def handler(*_):
        presses.append(True)
        if len(presses) > 1:
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, handler)
    press_after(12)
    whole = short(*METROPOLIS, 30)
    assert (presses, whole.interrupted) == ([True], False)
    press_after(12)
    with pytest.warns(UserWarning, match="first 7 draws"):
        part = short(*METROPOLIS, 30)
    assert signal.getsignal(signal.SIGINT) is handler
    assert_same(part.extend(23), whole)


def test_a_second_press_drops_the_step_that_it_breaks():
    left = [np.inf]

    def log_prob(x):
        left[0] -= 1
        if left[0] == 0:
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
            pytest.fail("the second press must not wait for the step to end")
        return -(x**2).sum(axis=1)

    density, sampler = sb.Density(log_prob, dim=2), sb.Metropolis(1.0)
    whole = short(density, sampler, 100)
    left[0] = 50
    with pytest.warns(UserWarning, match="Interrupted"):
        part = short(density, sampler, 100)
    assert_same(part.extend(100 - part.draws.shape[1]), whole)


def test_another_thread_can_sample():
    with ThreadPoolExecutor(1) as pool:
        assert_same(pool.submit(short, *METROPOLIS, 5).result(), short(*METROPOLIS, 5))
