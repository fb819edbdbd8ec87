"""Put the chains at their starting points, and refuse a start they cannot leave."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from sgdbayes.core.eager import ArrayNamespace
from sgdbayes.core.linalg import has_cholesky
from sgdbayes.core.namespace import Array, Floats, to_host
from sgdbayes.engine.float32 import check_inputs
from sgdbayes.errors import PrecisionWarning, chains_where, name_chains, warn
from sgdbayes.inputs import validation
from sgdbayes.inputs.batched import require_batched
from sgdbayes.inputs.labels import axis_labels, by_name, in_order
from sgdbayes.inputs.tables import points
from sgdbayes.samplers.base import Sampler
from sgdbayes.targets.accuracy import lost_value, wrong_value
from sgdbayes.targets.base import LossModel, Target
from sgdbayes.targets.diffusion import Diffusion
from sgdbayes.targets.scales import LogScale

UNLIKELY = 10.0  # nats, by which another reading of init must be better
REMEDIES = {
    "log_prob": "Pass an init where the density is positive.",
    "grad": "Check the gradient, or pass an init where the density is smooth.",
    "drift": "Pass an init where the drift is defined.",
    "noise": "Pass an init where the noise is defined.",
}
POLE = "That is a pole or an overflow. Pass an init where the density is finite."
EXTRA_ROW = (
    "Since chains equals dim, it was tried on one more row, to tell the two axes apart. If it "
    "holds a parameter for each chain, use another number of chains."
)


def named_start(init: ArrayLike | None, target: Target, seed: int) -> ArrayLike:
    """The point that None, a word or the parameters' own values stand for."""
    if init is None:
        return target.default_start(seed)
    if not isinstance(init, str):
        return _in_coordinates(init, target, seed)
    if init != "mode":
        raise ValueError(f"init must be an array or 'mode', not {init!r}.")
    if not isinstance(target, LossModel):
        raise TypeError(f"init='mode' needs a model. For a {type(target).__name__}, pass a point.")
    target.require_mode()
    return target.mode()


def _in_coordinates(init: Any, target: Target, seed: int) -> ArrayLike:
    scale, is_dict = target.log_scale, isinstance(init, Mapping)
    labels = set(map(str, init)) if is_dict else {x for axis in axis_labels(init) for x in axis}
    is_own = scale is not None and bool(labels & (set(scale.parameters) - set(target.names)))
    names = scale.parameters if scale and is_own else target.names
    if is_dict:
        if not init:
            raise ValueError("init must name a parameter, if it is a dict. Or leave it out.")
        point = target.default_start(seed)
        point = scale.to_parameters(point) if scale and is_own else point
        values = by_name("init", init, dict(zip(names, point, strict=True)))
        init = np.stack(np.broadcast_arrays(*(validation.array("init", x) for x in values)), -1)
    if scale and is_own:
        return np.asarray(scale.to_coordinates(points("init", init, names), "init"))
    if scale and not labels & set(names):
        _question_scale(init, target, scale)
    return cast(ArrayLike, init)


def _question_scale(init: Any, target: Any, scale: LogScale) -> None:
    """Draws are easily passed for positions."""
    with suppress(ValueError, TypeError):  # a fault is reported later, and a negative value is none
        given = points("init", init, target.names).reshape(-1, target.dim)[:2]
        levels = target.log_prob([given, scale.to_coordinates(given)])
        if (np.nan_to_num(levels[0], nan=-np.inf) < levels[1] - UNLIKELY).all():
            place = scale.places[int(given[0, list(scale.places)].argmax())]
            name = scale.parameters[place]
            warn(
                f"init gives {given[0, place]:.3g} for log({name}), but fits far better as {name} "
                "itself. If that was meant, pass a dict by the parameters' names; to carry on from "
                "a run, pass run.positions."
            )


def starting_points(init: ArrayLike, chains: int, names: tuple[str, ...], dtype: str) -> Floats:
    """One row for each chain. Labels that are the `names` set the order."""
    dim = len(names)
    start = validation.array("init", in_order(init, names, name="init"))
    if start.shape in ((dim, 1), (1, dim)) or (dim == 1 and not start.ndim):
        start = start.reshape(dim)
    if start.shape not in ((dim,), (chains, dim)):
        raise ValueError(
            f"init must have shape (dim,) = ({dim},) or (chains, dim) = ({chains}, {dim}), "
            f"not {start.shape}."
        )
    if np.abs(start).max() > float(np.finfo(dtype).max):
        raise ValueError(f"init is too large for {dtype}. Use dtype='float64'.")
    return np.broadcast_to(start, (chains, dim)).copy()


def check_start(xp: ArrayNamespace, target: Target, sampler: Sampler, start: Floats) -> None:
    """Require a finite value from each function that the sampler will call, chain by chain."""
    _require_descent(sampler.rate_value)
    if xp.dtype == np.float32:
        check_inputs(target, sampler)
    if not sampler.uses:
        return
    chains = len(start)
    # With as many chains as coordinates, a function that is not batched would have the right shape.
    probe = np.vstack([start, start[:1]]) if chains == target.dim else start
    functions = target.bind(xp)
    for name in sampler.uses:
        function = partial(_evaluate, xp, getattr(functions, name))
        try:
            values = function(probe)[:chains]
        except ValueError as error:
            if len(probe) > chains:
                error.add_note(EXTRA_ROW)
            raise
        finite = np.isfinite(values).reshape(chains, -1).all(axis=1)
        if bad := chains_where(~finite):
            is_pole = name == "log_prob" and values[bad[0]] == np.inf
            remedy = lost_value(target, name, start[bad[0]], xp.dtype.name) or (
                POLE if is_pole else REMEDIES[name] + target.formula_hint()
            )
            if xp.dtype == np.float32:
                wide = ArrayNamespace(xp.module, xp.special, "float64")
                again = _evaluate(wide, getattr(target.bind(wide), name), probe)
                if np.isfinite(again[bad[0]]).all():
                    remedy = "float32 cannot carry it, though float64 can. Use dtype='float64'."
            raise ValueError(
                f"init: {name} is {values[bad[0]]} at {start[bad[0]]}, the start of "
                f"{name_chains(bad)}. {remedy}"
            )
        if not (target.traits.is_batched or isinstance(target, LossModel)):  # a Model checks itself
            require_batched(name, function, probe, may_interact=isinstance(target, Diffusion))
    ends = np.unique(start[[0, -1]], axis=0)
    if problem := wrong_value(target, sampler.uses, xp.dtype.name, ends):
        warn(f"At the start, {problem}", PrecisionWarning)


def _evaluate(xp: ArrayNamespace, function: Callable[[Array], Array], at: Floats) -> Floats:
    return np.asarray(to_host(function(xp.cast(at))))


def _require_descent(rate: object) -> None:
    """Refuse a symmetric rate that climbs in some direction, whatever the loss."""
    if not isinstance(rate, np.ndarray) or rate.ndim != 2 or not np.array_equal(rate, rate.T):
        return
    sizes = np.abs(np.diag(rate))
    # A projection that freezes a coordinate leaves there the rounding of the other entries.
    slack = 1e-6 * sizes + 1e-13 * sizes.max() + np.finfo(float).tiny
    if not has_cholesky(rate + np.diag(slack)):
        raise ValueError(
            "learning_rate has a negative eigenvalue, so the chains would climb the loss. "
            "Use a positive definite matrix, or the rate from sgdbayes.tune."
        )
