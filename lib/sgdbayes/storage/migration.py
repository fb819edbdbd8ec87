"""Bring the header of an older file up to date. What is written here describes old files, and so
never follows a change to a sampler.

Version 1 differs from version 2 in these entries:

``counts``, in place of ``totals``
    For each chain, the proposals after warm-up that were rejected, not finite, and divergent.
``state``
    The array engine's has no ``start``. The fused engine's has ``start``; ``sizes``, the 1-norm
    after the first and the latest step; and ``reals`` and ``integers``, which hold the sampler's
    state without its names. IASG's state is its average as ``position``, and SGD's as ``descent``.
"""

from typing import Any

import numpy as np

from sgdbayes.core.namespace import Floats
from sgdbayes.run import Checkpoint, Run
from sgdbayes.storage.objects import encode

STATISTICS = {"Metropolis": 2, "MALA": 2, "HMC": 3}  # the columns of counts in use


def from_version_1(header: dict[str, Any], draws: Floats) -> dict[str, Any]:
    name, state, counts = header["sampler"]["class"], header["state"], header["counts"].T
    events = zip(("rejected", "nonfinite", "divergent"), counts.astype(float), strict=True)
    totals = dict(list(events)[: STATISTICS.get(name, 3 if counts.any() else 0)])
    if state and header["engine"] == "fused":
        start = state["start"].astype(float)
        reach = np.maximum(np.abs(start).sum(axis=1), state["sizes"][:, 0]).clip(min=1)
        state = {"start": start, "reach": reach, "chains": _named(header["sampler"], state)}
    elif state:
        state = state | {"start": draws[:, -1].astype(float)}
        if name == "IASG" and (descent := (old := state["chains"]).get("descent")):
            state["chains"] = {
                "position": descent["position"],
                "history": descent["history"],
                "average": old["position"],
            }
    return header | {"totals": totals, "state": state}


def from_pickle(run: Run) -> Checkpoint:
    """A run that was pickled by the release that wrote version 1 has that version's checkpoint."""
    steps, totals, state = run._checkpoint
    if not isinstance(totals, dict):
        old = {
            "sampler": encode(run.sampler),
            "engine": run.engine,
            "counts": totals,
            "state": state,
        }
        new = from_version_1(old, run.draws)
        totals, state = new["totals"], new["state"]
    return Checkpoint(steps, totals, state)


def _named(sampler: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
    """Cut the fused engine's two rows into the fields that filled them."""
    name, arguments, dim = sampler["class"], sampler.get("arguments", {}), state["start"].shape[1]
    reals, counters = {"average": dim} if name == "IASG" else {}, []
    reals["position"] = dim
    if name in ("Metropolis", "MALA", "HMC"):
        reals |= {"log_prob": 1} if name == "Metropolis" else {"log_prob": 1, "gradient": dim}
    if arguments.get("momentum"):
        reals["velocity"] = dim
    white: Any = {"class": "AR1", "arguments": {"scale": 1.0}}
    for index, source in enumerate([white] if name == "SGFS" else arguments.get("noise", ())):
        scale, hidden = source["arguments"].get("scale"), f"history.hidden.{index}"
        parts = [""] if source["class"] == "AR1" else [".state", ".saved.0", ".saved.1"]
        reals |= {hidden + part: scale.shape[1] if np.ndim(scale) == 2 else dim for part in parts}
        counters += [f"{hidden}.step"] * (source["class"] != "AR1")
    prefix = "history." * (name in ("SGD", "SGFS", "IASG"))
    counters += [f"{prefix}step"] * bool(prefix or name in ("HMC", "SGLD"))
    order = state["integers"].shape[1] - len(counters)
    integers = ({f"{prefix}order": order} if order > 0 else {}) | dict.fromkeys(counters, 1)
    named: dict[str, Any] = {}
    for widths, row in (reals, state["reals"]), (integers, state["integers"]):
        columns = np.split(row, np.cumsum(list(widths.values()), dtype=int)[:-1], axis=1)
        named |= zip(widths, columns, strict=False)
    return named
