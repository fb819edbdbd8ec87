"""The time to an ESS of 10,000 on a logistic regression with a million rows, in new processes."""

import time
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

import sgdbayes as sb
from benchmarks.contenders import load_jax
from benchmarks.measure import in_new_process, peak_megabytes
from benchmarks.tables import heading, rounded, row
from sgdbayes.core.namespace import Array, Floats
from sgdbayes.diagnostics.estimates import effective_sizes

ROWS, DIM, ESS = 10**6, 10, 10_000


class Timed(NamedTuple):
    """Draws, or two rows of means and sds. `drawing` is the time that grows with their number."""

    draws: Array
    drawing: float = 0.0


def data(rows: int) -> tuple[Floats, Floats]:
    """Correlated columns and an intercept, made without a second copy."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, DIM))
    for column in range(1, DIM - 1):
        X[:, column] += 0.5 * X[:, column - 1]
    X[:, -1] = 1
    return X, 1.0 * (rng.random(rows) < expit(X @ np.linspace(-0.5, 0.5, DIM)))


def timed(draw: Callable[[], Any]) -> Timed:
    began = time.perf_counter()
    return Timed(np.asarray(draw()), time.perf_counter() - began)


def with_fit(X: Floats, y: Floats) -> Timed:
    run = sb.fit(sb.LogisticRegression(X, y), ess=ESS, seed=0, progress=False)
    assert run.fit_report
    assert run.fit_report.passed
    return Timed(run.draws)


def with_laplace(X: Floats, y: Floats) -> Timed:
    fitted = sb.laplace(sb.LogisticRegression(X, y))
    return Timed(np.array([fitted.mean, fitted.sd]))


def with_statsmodels(X: Floats, y: Floats) -> Timed:
    fitted = import_module("statsmodels.api").Logit(y, X).fit(disp=False)
    return Timed(np.array([fitted.params, fitted.bse]))


def with_hmc(X: Floats, y: Floats) -> Timed:
    """Two steps make a quarter turn, and the start is a draw from Laplace's approximation."""
    model = sb.LogisticRegression(X, y)
    cov = np.linalg.inv(model.n * model.hessian()).astype(float)
    start = np.random.default_rng(0).multivariate_normal(model.mode(), cov, 16)
    hmc = sb.HMC(0.8, 2, inverse_metric=cov)
    length: dict[str, Any] = {"chains": 16, "draws": 200, "warmup": 0, "progress": False}
    return timed(lambda: sb.sample(model, hmc, init=start, seed=0, **length).draws)


def _whitened(X: Floats, y: Floats) -> tuple[Any, Any, Any, Callable[..., Any], Callable[..., Any]]:
    """The peers in JAX get Laplace's frame too: its mode and root, the data, and the two terms."""
    jax, model = load_jax(), sb.LogisticRegression(X, y)
    mode, root = model.mode(), np.linalg.cholesky(np.linalg.inv(model.n * model.hessian()))

    def prior(z: Any) -> Any:
        return -jax.numpy.sum((mode + root @ z) ** 2) / 2

    def likelihood(z: Any, rows: Any) -> Any:
        return jax.nn.log_sigmoid(rows @ (mode + root @ z))

    return mode, root, jax.numpy.asarray(X * (2 * y - 1)[:, None]), prior, likelihood


def _compiled(chains: Callable[..., Any], count: int, rows: Any) -> Timed:
    jax = load_jax()
    devices = len(jax.devices("cpu"))
    keys = jax.random.split(jax.random.PRNGKey(0), (devices, -(-count // devices)))
    program = jax.pmap(chains, in_axes=(0, None)).lower(keys, rows).compile()
    draws, seconds = timed(lambda: program(keys, rows))
    return Timed(draws.reshape(-1, *draws.shape[2:]), seconds)


def with_nuts(X: Floats, y: Floats) -> Timed:
    jax, infer = load_jax(), import_module("numpyro.infer")
    mode, root, rows, prior, likelihood = _whitened(X, y)

    def chain(key: Any, rows: Any) -> Any:
        kernel = infer.NUTS(
            potential_fn=lambda z: -prior(z) - likelihood(z, rows).sum(),
            step_size=0.8,
            adapt_step_size=False,
            adapt_mass_matrix=False,
        )
        mcmc = infer.MCMC(kernel, num_warmup=0, num_samples=400, progress_bar=False)
        mcmc.run(key, init_params=jax.random.normal(key, (DIM,)))
        return mcmc.get_samples()

    found = _compiled(lambda keys, rows: jax.lax.map(lambda x: chain(x, rows), keys), 2, rows)
    return found._replace(draws=mode + found.draws @ root.T)


def with_blackjax(X: Floats, y: Floats) -> Timed:
    """At this step, SGLD's own bias and the batches' noise each add about 1% to an sd."""
    jax, blackjax = load_jax(), import_module("blackjax")
    mode, root, rows, prior, likelihood = _whitened(X, y)
    gradients, step, size, thin = blackjax.sgmcmc.gradients, 0.04, 16, 25

    def chains(keys: Any, rows: Any) -> Any:
        plain = gradients.grad_estimator(prior, likelihood, len(X))
        sgld = blackjax.sgld(gradients.control_variates(plain, jax.numpy.zeros(DIM), rows))

        def advance(z: Any, key: Any) -> tuple[Any, None]:
            picking, moving = jax.random.split(key)
            batch = rows[jax.random.randint(picking, (size,), 0, len(X))]
            return sgld.step(moving, z, batch, step), None

        def draw(z: Any, key: Any) -> tuple[Any, Any]:
            return (jax.lax.scan(advance, z, jax.random.split(key, thin))[0],) * 2

        def chain(key: Any) -> Any:
            return jax.lax.scan(draw, jax.random.normal(key, (DIM,)), jax.random.split(key, 700))[1]

        return jax.vmap(chain)(keys)

    found = _compiled(chains, 32, rows)
    return found._replace(draws=mode + found.draws @ root.T)


CONTENDERS: dict[str, tuple[Callable[[Floats, Floats], Timed], tuple[str, ...]]] = {
    "`fit`, with its check": (with_fit, ()),
    "`HMC`": (with_hmc, ()),
    "NumPyro's NUTS": (with_nuts, ("jax", "numpyro.infer")),
    "BlackJAX's SGLD with control variates": (with_blackjax, ("jax", "blackjax")),
    "`laplace`, with its check": (with_laplace, ()),
    "statsmodels' `Logit`": (with_statsmodels, ("statsmodels.api",)),
}


class Result(NamedTuple):
    seconds: float
    memory: float  # at the peak, the data included, as a multiple of them
    mean: Floats
    sd: Floats


def measure(name: str, rows: int = ROWS) -> Result:
    contender, modules = CONTENDERS[name]
    for module in ("arviz_stats.base", "llvmlite.binding", *modules):
        load_jax() if module == "jax" else import_module(module)
    before, (X, y) = peak_megabytes(), data(rows)
    began = time.perf_counter()
    draws, drawing = contender(X, y)
    seconds, memory = time.perf_counter() - began, (peak_megabytes() - before) * 2**20
    if draws.ndim == 3:
        seconds += drawing * (ESS / effective_sizes(draws)[0].min() - 1)
        draws = np.array([draws.mean(axis=(0, 1)), draws.std(axis=(0, 1))])
    return Result(seconds, memory / (X.nbytes + y.nbytes), *draws)


def further_draws(rows: int) -> str:
    run = sb.fit(sb.LogisticRegression(*data(rows)), ess=ESS, seed=0, progress=False)
    draws, seconds = timed(lambda: run.extend(3000, progress=False).draws[:, -3000:])
    ess, sampler = effective_sizes(draws)[0].min(), run.sampler
    assert isinstance(sampler, sb.SGFS)
    assert run.fit_report
    read = 2 * sampler.batch_size * run.thin * draws[..., 0].size
    cells = f"{run.fit_report.gradients:,.0f}", f"{read / ess:,.0f}", f"{1e6 * seconds / ess:.0f}"
    return row(f"{rows:,}", sampler.batch_size, *cells)


def table() -> Iterator[str]:
    results = {name: in_new_process(measure, name) for name in CONTENDERS}
    (ours, *_), reference = results.values(), results["statsmodels' `Logit`"]
    yield f"\n**To an ESS of {ESS:,}, on {ROWS:,} rows.** The errors are against statsmodels."
    yield heading(
        "Method",
        "Seconds",
        "Time ÷ `fit`'s",
        "Peak memory ÷ data",
        "Error of mean, in sds",
        "Error of sd",
    )
    for name, (seconds, memory, mean, sd) in results.items():
        yield row(
            *(name, rounded(seconds), f"{seconds / ours.seconds:.1f}", f"{memory:.1f}"),
            f"{np.max(np.abs(mean - reference.mean) / reference.sd):.2f}",
            f"{np.max(np.abs(sd / reference.sd - 1)):.1%}",
        )
    yield "\n**A further effective draw from `fit`'s run.**"
    yield heading("Rows", "Batch", "Gradients in the whole fit", "Rows read", "Microseconds")
    yield from (in_new_process(further_draws, rows) for rows in (ROWS // 10, ROWS))
