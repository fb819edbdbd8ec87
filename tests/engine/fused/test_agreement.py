"""The array engine fed the same stream, the SIMD kernel and the CUDA text, draw for draw."""

import numpy as np
import pytest

import sgdbayes as sb
from sgdbayes.engine.fused.llvm import cpu
from sgdbayes.engine.fused.trace import random as traced
from tests.support import philox
from tests.support.cases import CASES

BRANCHING = ["HMC on logistic", "SGD on logistic", "reshuffled SGLD", "extra noise"]


def assert_agreement(case, chains=11):
    target, sampler = CASES[case]
    init = np.random.default_rng(1).uniform(0.1, 0.5, (chains, target.dim))
    options = {"chains": chains, "draws": 4, "warmup": 3, "thin": 2, "init": init, "seed": 2**70}
    run = sb.sample(target, sampler, engine="fused", **options)
    draws, totals = philox.array_engine_trace(target, sampler, **options)
    np.testing.assert_allclose(run.draws, draws, rtol=1e-10, atol=1e-12)
    np.testing.assert_equal(run.statistics, {name: total / 8 for name, total in totals.items()})
    return run


@pytest.mark.parametrize("case", CASES)
def test_the_engines_agree(case, fused):
    run = assert_agreement(case)
    assert (run.device, run.engine) == (fused, "fused")
    assert len(np.unique(run.draws, axis=0)) == 11


@pytest.mark.parametrize("chains", [1, 2, 3, 8, 133])
def test_any_number_of_chains(chains, fused):
    assert_agreement("momentum and a matrix", chains)
    assert_agreement("HMC on linear", chains)
    assert_agreement("MALA on logistic", chains)


def test_rejections_and_proposals_outside_the_support_are_counted_alike(fused):
    run = assert_agreement("a diagonal scale", chains=133)
    assert 0 < run.nonfinite_proposals.sum() < 8 * (1 - run.acceptance_rate).sum() < 8 * 133


@pytest.mark.parametrize("case", BRANCHING)
@pytest.mark.parametrize("features", ["", "+avx2,+fma"])
def test_narrower_processors_agree(case, features, monkeypatch):
    pytest.importorskip("llvmlite")
    if "+avx2" not in cpu.processor()[1]:
        pytest.skip("this processor cannot run AVX2 code")
    monkeypatch.setattr(cpu, "processor", lambda: ("x86-64", features))
    assert_agreement(case)


@pytest.mark.parametrize(
    ("case", "dtype"),
    [
        (case, dtype)
        for case in [*BRANCHING, "SGLD on linear", "a diffusion"]
        for dtype in ["float64", "float32"]
        if (case, dtype) != ("extra noise", "float32")  # chaotic maps need float64
    ],
)
def test_threads_and_chunks_change_no_bit(case, dtype, fused, monkeypatch):
    def draws(threads, first_chunk):
        monkeypatch.setenv("SGDBAYES_THREADS", threads)
        monkeypatch.setattr("sgdbayes.engine.fused.engine.FIRST_CHUNK", first_chunk)
        options = {"chains": 70, "draws": 3, "warmup": 4, "thin": 3, "seed": 0}
        run = sb.sample(*CASES[case], dtype=dtype, **options)
        return run.draws, run.acceptance_rate

    monkeypatch.setattr(
        "sgdbayes.engine.fused.engine.CHUNK_SECONDS", 0
    )  # so that later chunks are of one step
    np.testing.assert_equal(draws("3", 0), draws("1", 1e30))


@pytest.mark.parametrize("case", ["ULA on logistic", "SGLD on quadratic", "ULA on a density"])
def test_single_precision_follows_double(case, fused):
    options = {"chains": 20, "draws": 5, "warmup": 0, "seed": 0}
    start = np.full(CASES[case][0].dim, 0.5)
    double, single = (
        sb.sample(*CASES[case], init=start, dtype=t, **options) for t in (float, "float32")
    )
    assert single.draws.dtype == np.float32
    np.testing.assert_allclose(single.draws, double.draws, atol=1e-5)


@pytest.mark.parametrize(
    ("counter", "key", "output"),
    [
        ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([2**32 - 1] * 4, [2**32 - 1] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_gives_the_published_vectors(counter, key, output):
    """The known answers distributed with Random123."""
    assert philox.philox(counter, key) == output
    words = traced.philox(counter, traced.round_keys(key))
    assert [half for word in words for half in divmod(word % 2**64, 2**32)] == output
