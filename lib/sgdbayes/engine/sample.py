"""Start a run, or carry one on from where it stopped."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sgdbayes.core.namespace import to_host
from sgdbayes.engine.choice import choose_engine, suits_gpu, wanted_engine
from sgdbayes.engine.devices import choose_device, gpu_obstacle, namespace, require_memory
from sgdbayes.engine.fidelity import check_target
from sgdbayes.engine.float32 import check_draws
from sgdbayes.engine.keeping import Keeper, nonfinite_values
from sgdbayes.engine.loop import Schedule, drive
from sgdbayes.engine.progress import watching
from sgdbayes.engine.resume import afresh, require_resumable
from sgdbayes.engine.start import check_start, named_start, starting_points
from sgdbayes.engine.warmup import adapt
from sgdbayes.errors import DivergenceError, chains_where, name_chains, warn
from sgdbayes.inputs import validation
from sgdbayes.inputs.tables import numbered
from sgdbayes.run import Run
from sgdbayes.samplers.adjusted import AdjustedSampler
from sgdbayes.samplers.base import Sampler
from sgdbayes.targets.base import Target
from sgdbayes.targets.outputs import Outputs


def sample(
    target: Target,
    sampler: Sampler,
    *,
    chains: int,
    draws: int,
    warmup: int,
    thin: int = 1,
    init: ArrayLike | Literal["mode"] | None = None,
    seed: int | None = None,
    dtype: DTypeLike = "float64",
    device: Literal["auto", "cpu", "gpu"] = "auto",
    engine: Literal["auto", "array", "fused"] = "auto",
    progress: bool | Literal["auto"] = "auto",
    keep: Callable[[Any], Any] | None = None,
) -> Run:
    """Take ``warmup`` steps, then keep every ``thin``-th of ``draws × thin`` more.

    Ctrl-C returns the draws made so far, with a warning. Before the first draw, it raises.

    Parameters
    ----------
    target
        A :class:`Density`, a model or a :class:`Diffusion`.
    sampler
        The algorithm and its settings, such as ``SGD(0.1, batch_size=32)``.
    chains : int
        Independent chains, all advanced at once.
    draws : int
        Positions to keep from each chain. Only these take memory.
    warmup : int
        Steps to discard first. A sampler that was given no settings finds them in these steps,
        for which 1,000 is a good start.
    thin : int
        Steps from one kept position to the next.
    init : array_like or "mode", optional
        The start, ``(dim,)`` or ``(chains, dim)``, or a model's mode. By default it is the origin;
        for an :class:`MLP`, its ``initial_weights(seed)``; and a rough fit where an offset, an
        exposure or an estimated variance puts the origin far out. It is not a draw. A pandas
        object labelled with the target's ``names`` is matched by label, and so is a dict. Where a
        coordinate is a logarithm, label the values with the parameters' names to give them on their
        own scale.
    seed : int, optional
        The same seed, device and engine give the same draws.
    dtype : {"float64", "float32"}
        The precision of the whole computation.
    device : {"auto", "cpu", "gpu"}
        ``"auto"`` follows the environment variable ``SGDBAYES_DEVICE`` if it is set, and otherwise
        takes the GPU for a job that is large enough to gain, or if ``init`` lives there. A target
        or a noise source made of plain functions always runs where ``init`` lives.
    engine : {"auto", "array", "fused"}
        The array engine runs each step as NumPy or CuPy operations. The fused engine compiles whole
        chains into one kernel; it needs llvmlite on the CPU, and cannot run plain functions or
        more than 4,096 coordinates. ``"auto"`` follows ``SGDBAYES_ENGINE`` where it can, and
        otherwise takes the engine that it expects to finish first, compilation included. A
        warm-up that finds settings is another kernel, for which ``"auto"`` chooses separately.
    progress : bool or "auto"
        ``"auto"`` shows a bar once a run has lasted two seconds.
    keep : callable, optional
        What to keep in place of the positions, such as a network's ``model.outputs(X_test)``. It
        maps ``(chains, dim)`` to an array ``(chains, ...)``, or to a dict of them whose keys name
        the values. They are flattened into the last axis of ``run.draws``, in the run's precision.
        It is tried at the start, and then called only at the steps that are kept. For
        :class:`IASG` it receives the averages. Any other function than a network's outputs counts
        as a plain function in the choice of ``device``. ``run.positions`` has the last positions.

    Raises
    ------
    DivergenceError
        If a chain's position stops being finite, or grows 10¹⁵-fold where its target does not
        lead; or if the density is seen to have no finite integral.
    CollapseError
        If an orbit of a :class:`ChaoticMap` repeats.

    Examples
    --------
    On this loss, SGD at the rate 0.5 has the stationary variance 0.5 × 1.5 / (2 − 0.5).

    >>> import sgdbayes as sb
    >>> model = sb.Quadratic(A=1.0, C=1.5)
    >>> sgd = sb.SGD(0.5, batch_size=1)
    >>> run = sb.sample(model, sgd, chains=1000, draws=100, warmup=50, seed=0)
    >>> run.draws.shape
    (1000, 100, 1)
    >>> print(f"{run.draws.var():.1f}")
    0.5

    The same chains, keeping only the square.

    >>> def square(theta):
    ...     return {"square": theta[:, 0] ** 2}
    >>> run = sb.sample(model, sgd, chains=1000, draws=100, warmup=50, seed=0, keep=square)
    >>> print(run.names, f"{run.draws.mean():.1f}")
    ('square',) 0.5
    """
    hint = "Wrap a function as Density(log_prob, dim=...)."
    validation.instance("target", target, Target, "a Density, a model or a Diffusion", hint)
    validation.instance("sampler", sampler, Sampler, "a sampler with its settings, like MALA(0.5)")
    sampler.require_target(target)
    chains, draws = validation.count("chains", chains), validation.count("draws", draws)
    warmup, thin = validation.count("warmup", warmup, minimum=0), validation.count("thin", thin)
    seed = validation.seed(seed)
    stride, names = sampler.stride(target), sampler.draw_names(target)
    schedule = Schedule(warmup * stride, draws, thin * stride)
    runs_anywhere = target.traits.runs_anywhere and sampler.traits.runs_anywhere
    if keep is not None:
        validation.function("keep", keep)
        if names != target.names:
            raise ValueError("keep needs positions, but this sampler observes something else.")
        runs_anywhere &= isinstance(keep, Outputs)
    job = engine, target, sampler, chains, schedule.total
    place = choose_device(device, init, lambda: runs_anywhere and suits_gpu(*job))
    xp = namespace(place, _precision(dtype))
    require_memory(xp, chains, draws if keep is None else 1, len(names))
    init = named_start(init, target, seed)
    start = starting_points(init, chains, target.names, xp.dtype.name)
    wanted_engine(engine, xp, target, sampler)
    if keeper := None if keep is None else Keeper(xp, keep, start):
        require_memory(xp, chains, draws, len(names := keeper.names))

    spent = 0
    with watching(progress, type(sampler).__name__, schedule.total) as watch:
        check_start(xp, target, sampler, start)
        if (sampler.is_exact or sampler.is_consistent) and (reason := target.impropriety()):
            warn(reason)
        if isinstance(sampler, AdjustedSampler) and sampler.left_to_warmup:
            sampler, start, spent = adapt(engine, xp, target, sampler, start, warmup, seed, watch)
            schedule = schedule._replace(warmup=0)
        chosen = choose_engine(engine, xp, target, sampler, chains, schedule.total, seed)
        chosen.keeper = keeper
        kept, checkpoint = drive(chosen, target, sampler, start, schedule, watch)
    if not kept.shape[1]:
        raise KeyboardInterrupt
    if target.log_scale and keep is None and (names, kept.shape[2]) == (target.names, target.dim):
        kept, names = target.log_scale.to_parameters(kept, xp.module), target.log_scale.parameters
    run = Run(
        device_draws=kept,
        names=names if len(names) == kept.shape[2] else numbered(kept.shape[2], "observed"),
        target=target,
        sampler=sampler,
        warmup=warmup,
        thin=thin,
        seed=seed,
        device=place,
        engine=chosen.name,
        interrupted=checkpoint.steps < schedule.total,
        keep=keep,
        _warmup_gradients=spent,
        _last_kept=to_host(chosen.last_kept),
        _checkpoint=checkpoint,
        _counted=checkpoint.steps - schedule.warmup,
    )
    return _with_warnings(run)


def _with_warnings(run: Run) -> Run:
    """Tell the caller of `sample` or `extend` what they should know before using the draws."""
    _require_within_range(run)
    if run.interrupted:
        kept = run.device_draws.shape[1]
        warn(
            f"Interrupted. The run keeps its first {kept} draws; run.extend carries on from there."
        )
    for message in nonfinite_values(run):
        warn(message)
    check_draws(run)
    check_target(run)
    return run


def _require_within_range(run: Run) -> None:
    """Where the square of a parameter overflows, a logarithm meets a wall that is not there."""
    if not (run.target and (scale := run.target.log_scale)) or (points := run._points()) is None:
        return
    limit = 0.4 * np.log(np.finfo(run.device_draws.dtype).max)
    for place in scale.places:
        if chains := chains_where(to_host(abs(points[..., place]).max(axis=1)) > limit):
            raise DivergenceError(
                f"In {name_chains(chains)}, {run.target.names[place]} passed ±{limit:.0f}, near "
                "the end of floating point. The density may have no finite integral: give that "
                "parameter a proper prior. If it has one, use a smaller step, or other units.",
                chains,
            )


def _precision(dtype: DTypeLike) -> str:
    name = np.dtype(dtype).name if dtype is None or isinstance(dtype, type | np.dtype) else dtype
    return validation.choice("dtype", name, ("float64", "float32"))


def extend(run: Run, draws: int, progress: bool | str) -> Run:
    more, target, sampler = validation.count("draws", draws), run.target, run.sampler
    _require_whole(run)
    require_resumable(run)
    assert target is not None
    (chains, kept, dim), before = run.device_draws.shape, run._checkpoint
    xp = namespace(run.device, run.device_draws.dtype.name)
    require_memory(xp, chains, kept + 2 * more, dim)  # the new part, and both parts together
    keeper = None if run.keep is None else Keeper(xp, run.keep, run._ends[:, -1])
    if keeper and (change := keeper.difference(run._ends[:, -1], run.device_draws[:, -1])):
        raise ValueError(
            f"This run's keep has changed, as happens when global data that it reads do: {change}. "
            f"Restore those, or {afresh(run)}."
        )
    thin = run.thin * sampler.stride(target)
    schedule = Schedule(before.steps - run._counted % thin, more, thin)  # from the last draw
    steps = schedule.total - before.steps
    with watching(progress, type(sampler).__name__, steps) as watch:
        engine = choose_engine(run.engine, xp, target, sampler, chains, steps, run.seed)
        engine.keeper, engine.last_kept = keeper, run._last_kept
        added, after = drive(engine, target, sampler, before, schedule, watch)
    if scale := run._log_scale:
        added = scale.to_parameters(added, xp.module)
    longer = replace(
        run,
        device_draws=xp.module.concatenate([xp.cast(run.device_draws), added], axis=1),
        interrupted=after.steps < schedule.total,
        _last_kept=to_host(engine.last_kept),
        _checkpoint=after,
        _counted=run._counted + after.steps - before.steps,
    )
    return _with_warnings(longer)


def _require_whole(run: Run) -> None:
    """A loaded run may lack its functions, its state or its card."""
    if "state" in run._absent:
        raise ValueError(
            f"The hidden state of this run's noise held {run._absent['state']}, which a file "
            f"cannot keep. To go on, {afresh(run)}."
        )
    lacks = {"target": run.target is None, "sampler": "sampler" in run._absent}
    lacks["keep"] = run._is_mapped and run.keep is None
    if missing := [name for name, is_lacking in lacks.items() if is_lacking]:
        raise ValueError(
            f"A file cannot keep the Python functions of this run's {' and '.join(missing)}. "
            f"Give them again, as load(path, {', '.join(f'{name}=...' for name in missing)})."
        )
    if run.device == "gpu" and (obstacle := gpu_obstacle()):
        raise RuntimeError(
            f"This run was made on a GPU, and continues only on one, but {obstacle}. "
            f"Extend it on a machine with a card, or {afresh(run)}."
        )
