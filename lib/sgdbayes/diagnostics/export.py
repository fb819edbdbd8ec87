"""A run in ArviZ's own container."""

from importlib import import_module
from typing import Any

import numpy as np

from sgdbayes.errors import optional
from sgdbayes.inputs.tables import numbered
from sgdbayes.run import Run

AXES = ("chain", "draw")
RESERVED = {"", ".", "..", "sample", *AXES}


def to_arviz(run: Run) -> Any:
    """A copy of the draws as the ``posterior`` group of what the installed ArviZ works on.

    That is an ``xarray.DataTree`` from ArviZ 1.0, and an ``InferenceData`` before it. Each named
    parameter is a variable. Parameters without names form one vector, ``theta``. So do names that
    ArviZ cannot give to variables, such as ``"chain"`` or ``"km/h"``: they label its entries.
    """
    arviz = optional("arviz", "to_arviz needs ArviZ: install sgdbayes[arviz].")
    xarray = import_module("xarray")

    chains, draws, dim = run.draws.shape
    coordinates: dict[str, Any] = {"chain": np.arange(chains), "draw": np.arange(draws)}
    is_unnamed = run.names == numbered(dim)
    variables: dict[str, Any]
    # To xarray a slash is a path, and to ArviZ a leading tilde means "all but".
    if is_unnamed or any(x in RESERVED or "/" in x or x.startswith("~") for x in run.names):
        coordinates["parameter"] = np.arange(dim) if is_unnamed else list(run.names)
        variables = {"theta": ((*AXES, "parameter"), run.draws.copy())}
    else:
        variables = {name: (AXES, run.draws[:, :, i].copy()) for i, name in enumerate(run.names)}
    posterior = xarray.Dataset(variables, coordinates, _provenance(run))
    if int(arviz.__version__.partition(".")[0]) < 1:
        return arviz.InferenceData(posterior=posterior)
    return xarray.DataTree.from_dict({"posterior": posterior})


def _provenance(run: Run) -> dict[str, object]:
    return {
        "inference_library": "sgdbayes",
        "inference_library_version": import_module("sgdbayes").__version__,
        "sampler": type(run.sampler).__name__,
        "seed": str(run.seed),  # it may be too large for netCDF's integers
        "warmup": run.warmup,
        "thin": run.thin,
        "divergences": int(run.divergences.sum()),
    }
