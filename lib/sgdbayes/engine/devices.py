"""Choose between the GPU and the CPU, and refuse a run whose draws would not fit there."""

import os
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
import psutil
import scipy.special

from sgdbayes.core.eager import ArrayNamespace
from sgdbayes.core.namespace import on_gpu
from sgdbayes.inputs import validation

DEVICES = ("auto", "cpu", "gpu")
SURE_TO_FIT = 2**24  # bytes; not worth asking the system about
# A container's limit, which the system's own figures ignore; for versions 2 and 1 of cgroups.
LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def resolve_auto(name: str, value: str, variable: str, options: Sequence[str]) -> tuple[str, str]:
    """An argument, or the environment variable that stands in for "auto": its name and value."""
    if validation.choice(name, value, options) == "auto":
        name = variable
        value = validation.choice(name, os.environ.get(name) or "auto", options)
    return name, value


def choose_device(device: str, runs_anywhere: bool, init: object) -> str:
    """Resolve the `device` argument to "cpu" or "gpu"."""
    source, device = resolve_auto("device", device, "SGDBAYES_DEVICE", DEVICES)
    if device == "auto":
        usable = gpu_obstacle() is None if runs_anywhere else on_gpu(init)
        return "gpu" if usable else "cpu"
    if device == "gpu" and (obstacle := gpu_obstacle()):
        raise RuntimeError(
            f"{source}='gpu', but {obstacle}. The GPU needs an NVIDIA card, its driver, and CuPy: "
            "pip install 'cupy-cuda12x[ctk]' or 'cupy-cuda13x[ctk]', to match the CUDA version "
            f"that nvidia-smi shows. Or use {source}='cpu'."
        )
    return device


def gpu_obstacle() -> str | None:
    """Why the GPU cannot be used, or None if it can."""
    try:
        cupy = import_module("cupy")
    except ImportError:
        return "CuPy cannot be imported"
    try:
        if not cupy.is_available():
            return "CuPy finds no CUDA device"
        cupy.zeros(1) + 1  # a card is no use without the toolkit that compiles for it
    except Exception as error:  # CuPy's CompileException has no narrower base
        return f"CuPy cannot run a kernel ({error})"
    return None


def namespace(device: str, dtype: str) -> ArrayNamespace:
    if device == "gpu":
        return ArrayNamespace(import_module("cupy"), import_module("cupyx.scipy.special"), dtype)
    return ArrayNamespace(np, scipy.special, dtype)


def require_memory(xp: ArrayNamespace, chains: int, draws: int, dim: int) -> None:
    """Refuse before any work, since the system would grant the array and end the process later."""
    needed = chains * draws * dim * xp.dtype.itemsize
    if needed <= SURE_TO_FIT:
        return
    is_card = hasattr(xp.module, "cuda")
    free = _free_on_card(xp) if is_card else _free_on_host()
    if needed > free:
        raise MemoryError(
            f"The draws of {chains:,} chains in {dim:,} dimensions need {needed / 1e9:,.2f} GB of "
            f"memory, but {free / 1e9:,.2f} GB is free{' on the GPU' * is_card}. Lower chains or "
            "draws; raising thin takes as many steps and keeps fewer of them."
        )


def _free_on_host() -> int:
    free: int = psutil.virtual_memory().available
    for path in LIMITS:
        with suppress(OSError, ValueError):  # no such file, or "max"
            free = min(free, int(path.read_text()) - psutil.Process().memory_info().rss)
    return max(0, free)


def _free_on_card(xp: ArrayNamespace) -> int:
    """What the driver can give, and what CuPy holds for reuse."""
    cupy = xp.module
    return int(cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes())
