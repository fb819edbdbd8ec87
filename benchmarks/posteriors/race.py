"""The smallest bulk ESS per second of `HMC()` and of NUTS, warm-up included."""

import statistics
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import NamedTuple

import numpy as np

import sgdbayes as sb
from benchmarks.contenders import load_jax
from benchmarks.posteriors.collection import MODELS, Posterior, load
from benchmarks.posteriors.nuts import Nuts
from benchmarks.tables import heading, rounded, row
from sgdbayes.core.namespace import Floats
from sgdbayes.diagnostics.estimates import estimate

CHAINS, WARMUP, DRAWS = 64, 1000, 1000
SERIAL_CHAINS, VECTORISED_CHAINS = 4, 16  # of NUTS
ROUNDS = 3
PATIENCE = 3.0  # seconds of sampling, after which no further round is begun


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
    def run(seed: int) -> Floats:
        result = sb.sample(
            posterior.density,
            sb.HMC(),
            chains=CHAINS,
            draws=DRAWS,
            warmup=WARMUP,
            seed=seed,
            device="cpu",
            progress=False,
        )
        return np.asarray(result.draws, dtype=float)

    return measure(posterior, run)


def theirs(posterior: Posterior) -> dict[Nuts, Result]:
    """Each metric with a few chains, and then the better one with more, vectorised."""

    def attempt(nuts: Nuts) -> Result:
        began = time.perf_counter()
        run = nuts.compile(posterior.model, WARMUP, DRAWS)
        return measure(posterior, run, time.perf_counter() - began)

    few = [Nuts(is_dense, SERIAL_CHAINS, is_vectorised=False) for is_dense in (False, True)]
    results = {nuts: attempt(nuts) for nuts in few}
    better = max(few, key=lambda nuts: results[nuts].rate)
    many = Nuts(better.is_dense, VECTORISED_CHAINS, is_vectorised=True)
    return results | {many: attempt(many)}


def table() -> Iterator[str]:
    load_jax()  # its settings are read when it is first imported
    version = import_module("numpyro").__version__
    yield (
        "\n**The smallest bulk ESS per second**, in float64 and from the origin, with "
        f"{WARMUP:,} steps of warm-up, which are timed, and {DRAWS:,} draws.\n"
        f"`HMC()` runs {CHAINS} chains on NumPy and compiles nothing.\n"
        f"NUTS is NumPyro {version}'s, on every core. Each of its columns is the best of a "
        f"diagonal and a dense metric with {SERIAL_CHAINS} chains, and the better metric with "
        f"{VECTORISED_CHAINS} vectorised. Its compilation is charged once for {CHAINS} chains.\n"
        f"Each figure is the median of up to {ROUNDS} seeds. The gap is the furthest that a mean "
        "lies from the reference's, in standard errors."
    )
    yield heading(
        *("Posterior", "`HMC()`", "NUTS", "Ratio", "NUTS with compilation", "Ratio"),
        *("R-hat, HMC and NUTS", "Gap, HMC and NUTS", "NUTS's best setting"),
    )
    ratios = []
    for name in MODELS:
        posterior = load(name)
        hmc, results = ours(posterior), theirs(posterior)
        setting, nuts = max(results.items(), key=lambda item: item[1].rate)
        cold = max(result.cold_rate for result in results.values())
        ratios.append((hmc.rate / nuts.rate, hmc.rate / cold))
        yield row(
            name.partition("-")[0],
            *(rounded(hmc.rate), rounded(nuts.rate), f"{ratios[-1][0]:.1f}"),
            *(rounded(cold), f"{ratios[-1][1]:.1f}"),
            *(f"{hmc.rhat:.3f}, {nuts.rhat:.3f}", f"{hmc.gap:.1f}, {nuts.gap:.1f}", setting),
        )
    without, including = map(statistics.geometric_mean, zip(*ratios, strict=True))
    yield f"\nThe ratios' geometric mean is **{without:.1f}** without NUTS's compilation, and"
    yield f"**{including:.1f}** with it."
