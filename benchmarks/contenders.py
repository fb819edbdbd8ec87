"""The library and its peers behind one interface."""

import os
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple

import numpy as np

import sgdbayes as sb
from benchmarks.workloads import Workload
from sgdbayes.engine.choice import choose_engine
from sgdbayes.engine.devices import namespace
from sgdbayes.engine.fused.llvm.cpu import threads

Runner = Callable[[int], Any]  # from a seed to the last positions, on the host
Device = Literal["cpu", "gpu"]
PEERS = {"JAX": "benchmarks.hand_batched", "BlackJAX": "benchmarks.with_blackjax"}
GENERATORS = {"cpu": ("threefry2x32", "philox4x32"), "gpu": ("threefry2x32", "philox4x32", "rbg")}


class Ours(NamedTuple):
    name: Literal["fused", "array", "auto"]
    device: Device

    def build(self, workload: Workload, steps: int) -> Runner:
        return lambda seed: sb.sample(
            workload.target,
            workload.sampler,
            chains=workload.chains,
            draws=1,
            warmup=steps - 1,
            init=workload.start,
            seed=seed,
            device=self.device,
            engine=self.name,
            progress=False,
        ).draws[:, 0]

    def engine(self, workload: Workload, steps: int) -> str:
        """The engine that such a run would get."""
        run = namespace(self.device, "float64"), workload.target, workload.sampler, workload.chains
        return choose_engine(self.name, *run, steps, seed=0).name


class Peer(NamedTuple):
    name: str
    device: Device
    generator: str
    parts: int  # the chains are split over this many of JAX's devices, which run side by side

    def build(self, workload: Workload, steps: int) -> Runner:
        jax = load_jax()
        program = import_module(PEERS[self.name]).program(workload, steps)
        run = jax.jit(lambda seed, start: program(jax.random.key(seed, impl=self.generator), start))
        pieces = np.split(np.tile(workload.start, (workload.chains, 1)), self.parts)
        starts = [jax.device_put(x, jax.devices(self.device)[i]) for i, x in enumerate(pieces)]

        def runner(seed: int) -> Any:
            pending = [run(seed * self.parts + i, start) for i, start in enumerate(starts)]
            return np.concatenate(pending)

        return runner


def load_jax() -> Any:
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_prefer_vector_width=512")  # not its default
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leave the card to CuPy too
    os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(threads()))
    os.environ.setdefault("JAX_ENABLE_X64", "true")
    return import_module("jax")


def peer_settings(workload: Workload, device: Device) -> dict[str, list[Peer]]:
    """Every setting to try, for each peer that is installed and has the method."""
    has_method = workload.method in ("HMC", "MALA", "SGLD")
    names = ["JAX", "BlackJAX"] if has_method and find_spec("blackjax") else ["JAX"]
    splits = {1, int(np.gcd(workload.chains, threads()))} if device == "cpu" else {1}
    return {
        name: [
            Peer(name, device, generator, n)
            for generator in GENERATORS[device]
            for n in sorted(splits)
        ]
        for name in names
    }
