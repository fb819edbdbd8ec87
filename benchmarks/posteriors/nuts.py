"""NumPyro's NUTS, compiled once and ahead of time, with its chains spread over the cores."""

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from benchmarks.contenders import load_jax
from benchmarks.posteriors.models import Model
from sgdbayes.core.namespace import Floats


class Nuts(NamedTuple):
    is_dense: bool
    chains: int  # rounded up to a multiple of the cores
    is_vectorised: bool  # whether a core's chains run in lockstep, or one after another

    def __str__(self) -> str:
        return f"{'dense' if self.is_dense else 'diagonal'}, {self.chains} chains"

    def compile(self, model: Model, warmup: int, draws: int) -> Callable[[int], Floats]:
        """A function from a seed to the draws. `MCMC.run` alone would compile at every call."""
        jax = load_jax()
        infer, devices = import_module("numpyro.infer"), jax.devices("cpu")

        def chain(key: Any) -> Any:
            kernel = infer.NUTS(
                potential_fn=lambda position: -model.log_prob(position, jax.numpy),
                dense_mass=self.is_dense,
            )
            mcmc = infer.MCMC(kernel, num_warmup=warmup, num_samples=draws, progress_bar=False)
            mcmc.run(key, init_params=jax.numpy.zeros(model.dim))
            return mcmc.get_samples()

        def keys(seed: int) -> Any:
            shape = len(devices), math.ceil(self.chains / len(devices))
            return np.asarray(jax.random.split(jax.random.PRNGKey(seed), shape))

        core = jax.vmap(chain) if self.is_vectorised else lambda own: jax.lax.map(chain, own)
        program = jax.pmap(core, devices=devices).lower(keys(0)).compile()
        return lambda seed: np.asarray(program(keys(seed))).reshape(-1, draws, model.dim)
