"""The smallest bulk ESS per second of `HMC()` and of two kinds of NUTS, warm-up included."""

import statistics
import time
from collections.abc import Callable, Collection, Iterator
from functools import partial
from importlib import import_module
from typing import Any, Literal, NamedTuple

import numpy as np
from sympy.core.cache import clear_cache

import sgdbayes as sb
from benchmarks.contenders import load_jax
from benchmarks.posteriors import with_nutpie
from benchmarks.posteriors.collection import MODELS, Posterior, load
from benchmarks.posteriors.nuts import Nuts
from benchmarks.tables import heading, rounded, row
from sgdbayes.core.namespace import Floats
from sgdbayes.diagnostics.estimates import estimate
from sgdbayes.engine.fused.llvm.cpu import compile_text
from sgdbayes.targets.base import Distribution

CHAINS, WARMUP, DRAWS = 64, 1000, 1000
OPTIONS: dict[str, Any] = {"chains": CHAINS, "draws": DRAWS, "warmup": WARMUP}
OPTIONS |= {"device": "cpu", "progress": False}
SERIAL_CHAINS, VECTORISED_CHAINS = 4, 16  # of NumPyro
ROUNDS = 5
PATIENCE = 1.0  # seconds of sampling, after which no further round is begun


class Result(NamedTuple):
    """Medians over the rounds."""

    rate: float  # ESS in a second of warm-up and sampling
    cold_rate: float  # and of compilation too, shared among as many chains as ours
    rhat: float
    gap: float  # between a mean and the reference's, in standard errors


def measure(posterior: Posterior, run: Callable[[int], Floats], compiling: float = 0.0) -> Result:
    rounds: list[Result] = []
    spent, reference = 0.0, posterior.reference
    while len(rounds) < ROUNDS and spent < PATIENCE:
        began = time.perf_counter()
        draws = run(len(rounds))
        seconds = time.perf_counter() - began
        spent += seconds
        rows = [estimate(x) for x in np.moveaxis(posterior.model.constrain(draws), 2, 0)]
        bulk, rhat, mean, error = np.array(
            [(r.ess_bulk, r.rhat, r.mean, r.mcse_mean) for r in rows]
        ).T
        gaps = np.abs(mean - reference["mean"]) / np.hypot(error, reference["mcse_mean"])
        ess = np.nan_to_num(bulk).min()
        cold = seconds + compiling * len(draws) / CHAINS
        rounds.append(Result(ess / seconds, ess / cold, rhat.max(), gaps.max()))
    return Result(*np.median(rounds, axis=0))


def ours(posterior: Posterior) -> Result:
    """On the fused engine. With compilation, "auto" chooses the engine for a new target."""

    def run(target: Distribution, engine: Literal["auto", "fused"], seed: int) -> Floats:
        result = sb.sample(target, sb.HMC(), seed=seed, engine=engine, **OPTIONS)
        return np.asarray(result.draws, dtype=float)

    def afresh(seed: int) -> Floats:
        compile_text.cache_clear()
        clear_cache()
        return run(posterior.model.target(), "auto", seed)

    cold, fused = measure(posterior, afresh), partial(run, posterior.density, "fused")
    fused(0)
    return measure(posterior, fused)._replace(cold_rate=cold.rate)


def nutpie(posterior: Posterior) -> dict[str, Result]:
    began = time.perf_counter()
    compiled = with_nutpie.Nutpie(posterior.model)
    compiling = time.perf_counter() - began
    return {
        name: measure(posterior, compiled.runner(name == "low rank", WARMUP, DRAWS), compiling)
        for name in ("diagonal", "low rank")
    }


def numpyro(posterior: Posterior) -> dict[str, Result]:
    """Each metric with a few chains, and then the better one with more, vectorised."""

    def attempt(nuts: Nuts) -> Result:
        began = time.perf_counter()
        run = nuts.compile(posterior.model, WARMUP, DRAWS)
        return measure(posterior, run, time.perf_counter() - began)

    few = [Nuts(is_dense, SERIAL_CHAINS, is_vectorised=False) for is_dense in (False, True)]
    results = {nuts: attempt(nuts) for nuts in few}
    better = max(few, key=lambda nuts: results[nuts].rate)
    many = Nuts(better.is_dense, VECTORISED_CHAINS, is_vectorised=True)
    return {str(nuts): result for nuts, result in (results | {many: attempt(many)}).items()}


def table() -> Iterator[str]:
    load_jax()  # its settings are read when it is first imported
    versions = {name: import_module(name).__version__ for name in ("numpyro", "nutpie", "numba")}
    yield (
        f"\n**The smallest bulk ESS per second**, in float64 on every core, with {WARMUP:,} steps "
        f"of warm-up, which are timed, and {DRAWS:,} draws.\n"
        f"`HMC()` runs {CHAINS} chains. nutpie {versions['nutpie']} runs {with_nutpie.CHAINS}, "
        f"with the better of its diagonal and low-rank metrics, on Numba {versions['numba']}.\n"
        f"NumPyro {versions['numpyro']} takes the best of a diagonal and a dense metric with "
        f"{SERIAL_CHAINS} chains, and the better metric with {VECTORISED_CHAINS} vectorised.\n"
        f"Each figure is the median of up to {ROUNDS} seeds, and each ratio is to the better peer."
    )
    names = "Posterior", "`HMC()`", "nutpie", "NumPyro", "Ratio"
    yield heading(*names, "Largest R-hat", "Largest gap", "Peers' settings")
    ratios: dict[str, float] = {}
    cold_ratios, cold_rows = ratios.copy(), []
    for name in MODELS:
        posterior = load(name)
        peers = nutpie(posterior), numpyro(posterior)
        settings = [max(x.items(), key=lambda item: item[1].rate)[0] for x in peers]
        label, hmc = name.partition("-")[0], ours(posterior)
        best = [hmc, *(x[setting] for x, setting in zip(peers, settings, strict=True))]
        cold = [hmc.cold_rate, *(max(each.cold_rate for each in x.values()) for x in peers)]
        ratios[label] = hmc.rate / max(x.rate for x in best[1:])
        cold_ratios[label] = cold[0] / max(cold[1:])
        cold_rows.append(row(label, *map(rounded, cold), f"{cold_ratios[label]:.1f}"))
        yield row(
            *(label, *(rounded(x.rate) for x in best), f"{ratios[label]:.1f}"),
            *(f"{max(x.rhat for x in best):.3f}", f"{max(x.gap for x in best):.1f}"),
            "; ".join(settings),
        )
    yield _in_sum(ratios.values())
    yield "The gap is the furthest that a mean lies from the reference's, in standard errors."
    yield (
        f"\n**With compilation**, charged once for {CHAINS} chains. For `HMC()` this is a first "
        "call with the default engine, and includes deriving the gradient."
    )
    yield heading(*names)
    yield from cold_rows
    yield _in_sum(cold_ratios.values())
    yield from _overhead(load("eight_schools-eight_schools_noncentered").density)


def _in_sum(ratios: Collection[float]) -> str:
    mean, least = statistics.geometric_mean(ratios), min(ratios)
    return f"\nThe ratios' geometric mean is **{mean:.1f}**, and the least is {least:.1f}."


def _overhead(target: Distribution) -> Iterator[str]:
    def timed(sampler: sb.HMC) -> tuple[Any, float]:
        began = time.perf_counter()
        run = sb.sample(target, sampler, seed=0, engine="fused", **OPTIONS)
        return run.sampler, time.perf_counter() - began

    found = timed(sb.HMC())[0]
    rounds = [[timed(sampler)[1] for sampler in (sb.HMC(), found)] for _ in range(ROUNDS)]
    adaptive, fixed = np.min(rounds, axis=0)
    yield (
        f"\nOn eight schools, the fused run takes {1e3 * adaptive:.0f} ms, which is "
        f"**{adaptive / fixed:.1f}** times as long as the same steps with fixed settings."
    )
