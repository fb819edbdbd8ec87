"""Every sampler on every kind of target, at sizes that reach each branch of the fused engine."""

import numpy as np
import sympy as sp

import sgdbayes as sb
from tests.support import laws

generator = np.random.default_rng(0)
WIDE, TALL = generator.standard_normal((67, 11)), generator.standard_normal((70, 3))
ROOT = generator.standard_normal((11, 11))
x, y = sp.symbols("x y", real=True)
shape = sp.Symbol("shape", positive=True)

MODELS = {
    "quadratic": sb.Quadratic(WIDE.T @ WIDE / 67, ROOT @ ROOT.T, n=40),
    "linear": sb.LinearRegression(TALL, TALL.sum(axis=1) + WIDE.flat[:70], noise_variance=2.0),
    "logistic": sb.LogisticRegression(WIDE, WIDE[:, 0] + TALL[:67, 0] > 0),
}
DENSITY = sb.Density.from_sympy(
    -(x**2) / 2 - 8.0 * (y - sp.sin(x)) ** 2 + 1.5 * sp.log(shape) - sp.loggamma(shape + 1) - shape,
    [x, y, shape],
)
COUNTS = generator.poisson(2.0, 70)
POISSON, SOFTMAX = sb.PoissonRegression(TALL, COUNTS), sb.SoftmaxRegression(TALL, COUNTS % 3)
SIZES = np.linspace(0.5, 1.5, 70)
z, time, dose, died = sp.symbols("z time dose died")
HAZARD = (time / sp.exp(x + y * dose)) ** sp.exp(z)
WEIBULL = sb.Model.from_sympy(
    HAZARD - died * (z + sp.log(HAZARD)),
    [x, z, y],
    {time: SIZES, dose: TALL[:, 0] / 4, died: COUNTS > 0},
    log_prior=-sp.cosh(z),
)
COV = [[1 + y**2, x / 4], [x / 4, 2]]
PAIRS = sb.Model.from_sympy(
    -sb.normal_log_density([time, dose], [y, z], COV),
    [x, y, z],
    {time: SIZES, dose: TALL[:, 0]},
    log_prior=sb.normal_log_density([y, z], 1, COV),
)
KERNEL = sp.Matrix(5, 5, lambda i, j: sp.exp(y - abs(i - j) * sp.exp(x)))
PROCESS = sb.Density.from_sympy(sb.normal_log_density(TALL[:5, 0], 0, KERNEL) - x**2 - y**2, [x, y])
FULL_GRADIENT = {
    "Metropolis": sb.Metropolis(0.15),
    "MALA": sb.MALA(0.2),
    "HMC": sb.HMC(0.17, 3),
    "ULA": sb.ULA(0.05),
}
MINIBATCH = {
    "SGD": sb.SGD(0.05, 21),
    "SGLD": sb.SGLD(0.05, 9, batching="without_replacement", decay=0.5, decay_steps=3),
}
CASES = {
    **{
        f"{method} on {name}": (model, sampler)
        for name, model in MODELS.items()
        for method, sampler in (FULL_GRADIENT | MINIBATCH).items()
    },
    **{f"{method} on a density": (DENSITY, sampler) for method, sampler in FULL_GRADIENT.items()},
    "a diagonal scale": (DENSITY, sb.Metropolis([0.5, 0.2, 2.0])),
    "reshuffled SGLD": (MODELS["logistic"], sb.SGLD(0.05, 12, batching="reshuffle")),
    "momentum and a matrix": (
        MODELS["linear"],
        sb.SGD(0.1 * np.eye(3) + 0.01 * TALL[:3], 16, 0.5, batching="reshuffle"),
    ),
    "SGHMC": (MODELS["logistic"], sb.SGHMC(0.05, 12, 3.0, batching="reshuffle")),
    "corrected SGHMC with a metric": (
        MODELS["linear"],
        sb.SGHMC(0.1, 9, inverse_metric=np.cov(TALL.T) / 30, gradient_covariance=[0.2, 0.1, 0.3]),
    ),
    "tempered SGLD with a metric": (
        MODELS["linear"],
        sb.SGLD(0.1, 9, inverse_metric=[1.0, 0.5, 2.0], temperature=0.3),
    ),
    "Nesterov": (MODELS["logistic"], sb.SGD(0.05, 9, 0.8, nesterov=True)),
    "AdamW": (MODELS["linear"], sb.Adam([0.1, 0.2, 0.05], 9, weight_decay=0.3)),
    "RMSprop": (POISSON, sb.Adam(0.01, 20, betas=(0, 0.9), bias_correction=False)),
    "MALA on counts": (POISSON, sb.MALA(0.1)),
    "IASG on counts": (POISSON, sb.IASG(0.05, 20, batching="reshuffle")),
    "HMC on classes": (SOFTMAX, sb.HMC(0.2, 2)),
    "SGFS on classes": (SOFTMAX, sb.SGFS(0.1, 5, ROOT[:9] @ ROOT[:9].T / 50)),
    "control variates": (sb.ControlVariates(MODELS["logistic"]), sb.SGLD(0.05, 9)),
    "trials, weights and an offset": (
        sb.LogisticRegression(
            TALL, COUNTS, [0, 1, 2], trials=COUNTS + 2, weights=SIZES, offset=0.3
        ),
        sb.MALA(0.05),
    ),
    "an exposure": (sb.PoissonRegression(TALL, COUNTS, exposure=SIZES), sb.SGLD(0.02, 9)),
    "an estimated variance": (
        sb.ControlVariates(sb.LinearRegression(TALL, COUNTS, 1, "estimate", weights=SIZES)),
        sb.SGLD(0.05, 12, batching="reshuffle"),
    ),
    "jitter and a metric": (
        DENSITY,
        sb.HMC(0.4, 5, inverse_metric=np.cov(TALL.T) / 2, jitter=True),
    ),
    "a diagonal metric": (MODELS["linear"], sb.MALA(0.2, inverse_metric=[1.0, 0.5, 2.0])),
    "a keyed shuffle": (
        sb.LinearRegression(np.tile(TALL, (60, 1)), generator.standard_normal(4200)),
        sb.SGD(0.1, 1001, batching="reshuffle"),
    ),
    "one row of one column": (sb.LinearRegression([[2.0]], [1.0]), sb.SGD(0.1, 1)),
    "extra noise": (
        sb.Quadratic(laws.A, laws.C),
        sb.SGD([0.1, 0.2], 2, noise=[sb.AR1(0.5, TALL[:2]), sb.SkewTent(0.8), sb.LogisticMap()]),
    ),
    "MALA on a formula": (WEIBULL, sb.MALA(0.02)),
    "SGD on a formula": (WEIBULL, sb.SGD(0.01, 9)),
    "a normal law in a loss and a prior": (PAIRS, sb.MALA(0.02)),
    "a Gaussian process": (PROCESS, sb.HMC(0.3, 3)),
    "a diffusion": (
        sb.Diffusion.from_sympy([-x, x - y**3], [[1, y, 0], [sp.cos(x), 0, 0.5]], [x, y]),
        sb.EulerMaruyama(0.05),
    ),
}
