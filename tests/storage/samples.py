"""Small runs of every kind, written for the current format by ``python -m tests.storage.samples``.

Beside each file lie the draws of its extension, whose counts are in ``statistics.json``.
A released file never changes, so one that exists is left alone.
"""

import json
from pathlib import Path

import numpy as np
import sympy as sp

import sgdbayes as sb
from sgdbayes.storage.files import VERSION

MORE = 8  # draws in each continuation
SEED = 2**70 + 1
ROWS = np.sin(np.arange(20.0) ** 2).reshape(10, 2)
COUNTS = np.arange(10) % 3
MATRIX = np.array([[1.0, 0.25], [0.25, 0.5]])
x, scale = sp.Symbol("x", real=True), sp.Symbol("scale", positive=True)

DENSITY = sb.Density.from_sympy(
    -((x - scale / 3) ** 2) / 2 + 4.5 * sp.log(scale) - scale, [x, scale]
)
DIFFUSION = sb.Diffusion.from_sympy([-x, 1 - scale], [[1, x, 0], [0, 0, 0.1]], [x, scale])
QUADRATIC = sb.Quadratic(MATRIX, MATRIX @ MATRIX, n=10)
LINEAR = sb.LinearRegression(ROWS, ROWS @ [1, -2] + np.cos(np.arange(10)))
LOGISTIC = sb.LogisticRegression(ROWS, COUNTS > 0, prior_precision=2)
POISSON = sb.PoissonRegression(ROWS, COUNTS)
SOFTMAX = sb.SoftmaxRegression(ROWS, np.array(["a", "b", "c"])[COUNTS])
TALL = sb.LinearRegression(np.tile(ROWS[:, :1], (410, 1)), np.tile(COUNTS, 410), noise_variance=3)
y = sp.Symbol("y")
FORMULA = sb.Model.from_sympy(
    ((y - x) / scale) ** 2 / 2 + sp.log(scale), [x, scale], {y: 3.0 * COUNTS}, log_prior=-scale
)
NORMAL = sb.Density.from_sympy(
    sb.normal_log_density([1, 2, x], 0, sp.ones(3) + scale * sp.eye(3)) - scale, [x, scale]
)
MIXED_NOISE = [sb.AR1(0.5, 0.1), sb.SkewTent(0.7, 0.1)]

# Each is a target, a sampler, and options of sample. These run on both engines.
TRACEABLE = {
    "formula-model": (FORMULA, sb.MALA(0.3), {}),
    "formula-normal": (NORMAL, sb.MALA(0.3), {}),
    "sghmc": (LINEAR, sb.SGHMC(0.1, 3, inverse_metric=MATRIX, gradient_covariance=[0.1, 0.2]), {}),
    "sgld-metric": (LINEAR, sb.SGLD(0.1, 3, inverse_metric=MATRIX, temperature=0.5), {}),
    "hmc": (DENSITY, sb.HMC(), {"warmup": 200}),
    "hmc-divergent": (DENSITY, sb.HMC(1.2, 4, inverse_metric=[1.0, 2.0]), {}),
    "hmc-softmax": (SOFTMAX, sb.HMC(0.4, 3, jitter=True), {}),
    "mala": (POISSON, sb.MALA(0.4, inverse_metric=MATRIX), {"thin": 3}),
    "metropolis": (DENSITY, sb.Metropolis([1.0, 4.0]), {}),
    "ula": (QUADRATIC, sb.ULA(0.2), {}),
    "ula-float32": (LOGISTIC, sb.ULA(0.2), {"dtype": "float32"}),
    "sgld": (sb.ControlVariates(LOGISTIC), sb.SGLD(0.1, 3), {}),
    "sgld-decay": (LINEAR, sb.SGLD(0.1, 3, batching="reshuffle", decay=0.5, decay_steps=3), {}),
    "sgd": (QUADRATIC, sb.SGD([0.1, 0.2], 2, batching="without_replacement"), {}),
    "sgd-distinct": (POISSON, sb.SGD(0.05 * MATRIX, 4, batching="without_replacement"), {}),
    "sgd-keyed-shuffle": (TALL, sb.SGD(0.5, 1000, batching="reshuffle", noise=MIXED_NOISE), {}),
    "sgd-logistic-map": (LOGISTIC, sb.SGD(0.1, 3, noise=sb.LogisticMap(ROWS[:3].T)), {}),
    "momentum": (LINEAR, sb.SGD(0.1, 3, 0.5, batching="reshuffle", noise=MIXED_NOISE), {"thin": 2}),
    "nesterov": (LINEAR, sb.SGD(0.1, 3, 0.5, nesterov=True), {}),
    "adamw": (LOGISTIC, sb.Adam(0.1, 3, weight_decay=0.2, batching="reshuffle"), {}),
    "rmsprop": (LINEAR, sb.Adam([0.1, 0.2], 3, betas=(0, 0.9), bias_correction=False), {}),
    "sgfs": (SOFTMAX, sb.SGFS(0.1, 3, 0.5), {}),
    "sgfs-matrix": (LINEAR, sb.SGFS(0.1, 3, MATRIX, batching="reshuffle"), {}),
    "iasg": (LINEAR, sb.IASG(0.1, 3, batching="reshuffle"), {}),
    "iasg-window": (QUADRATIC, sb.IASG(0.1, 3, window=4), {}),
    "euler-maruyama": (DIFFUSION, sb.EulerMaruyama(0.05), {}),
}

MODEL = sb.Model(
    lambda theta, x: ((theta - x) ** 2).sum(axis=1) / 2, lambda theta, x: theta - x, ROWS, dim=2
)
CHAOS = sb.ChaoticMap(
    lambda random: random.uniform(2), lambda w: 3.99 * w * (1 - w), lambda w, x: w - 0.5
)
CUSTOM = sb.CustomNoise(
    lambda random: {"step": random.normal(2)},
    lambda random, hidden, *_: (hidden["step"], {"step": hidden["step"] / 2 + random.normal(2)}),
)
# These hold plain functions, so they run on the array engine alone, and load must be given them.
PLAIN = {
    "functions": (MODEL, sb.SGD(0.1, 3, noise=CHAOS), {}),
    "custom-noise": (sb.ControlVariates(MODEL), sb.SGD(0.1, 3, noise=CUSTOM), {}),
    "plain-density": (sb.Density(lambda x: -(x**2).sum(1) / 2, np.negative, dim=2), sb.MALA(1), {}),
    "plain-diffusion": (sb.Diffusion(np.negative, MATRIX, dim=2), sb.EulerMaruyama(0.1), {}),
}
NETWORK = sb.MLP(ROWS, np.array(["a", "b", "c"])[COUNTS], (2,), task="classification")
CASES = {
    "array-mlp": (NETWORK, sb.SGD(0.1, 3), {}),
    "array-mlp-outputs": (NETWORK, sb.MALA(0.3), {"keep": NETWORK.outputs(ROWS[:2])}),
    **{f"{engine}-{name}": TRACEABLE[name] for engine in ("array", "fused") for name in TRACEABLE},
    **{f"array-{name}": case for name, case in PLAIN.items()},
}


def load(path):
    """The sample run, with the functions that its file cannot hold."""
    if (name := path.stem.removeprefix("array-")) in PLAIN:
        return sb.load(path, target=PLAIN[name][0], sampler=PLAIN[name][1])
    return sb.load(path)


def statistics(run):
    names = ("acceptance_rate", "nonfinite_proposals", "divergences", "steps")
    return {name: getattr(run, name).tolist() for name in names}


def write(folder):
    folder.mkdir(exist_ok=True)
    table = folder / "statistics.json"
    known = json.loads(table.read_text()) if table.exists() else {}
    for name, (target, sampler, options) in CASES.items():
        if name in known:
            continue
        settings = {"chains": 2, "draws": 4, "warmup": 2, "seed": SEED, "device": "cpu"} | options
        start, engine = 1.0 + np.arange(target.dim) % 2, name.partition("-")[0]
        run = sb.sample(target, sampler, init=start, engine=engine, **settings)
        longer = run.extend(MORE)
        if not (path := folder / f"{name}.npz").exists():
            run.save(path)
            np.save(path.with_suffix(".npy"), longer.draws)
        known[name] = statistics(longer)
    lines = (f"{json.dumps(name)}: {json.dumps(counts)}" for name, counts in known.items())
    table.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write(Path(__file__).with_name(f"version_{VERSION}"))
