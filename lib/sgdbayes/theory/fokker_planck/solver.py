"""The Fokker–Planck equation on a grid, by finite volumes."""

import math
from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse as sparse
from numpy.typing import ArrayLike
from scipy.sparse import diags_array
from scipy.special import exprel

from sgdbayes.core.namespace import Floats
from sgdbayes.inputs import validation
from sgdbayes.targets.diffusion import Diffusion
from sgdbayes.theory.fokker_planck.integrator import EPSILON, factorise, integrate

MOST_CELLS = 10**6
NEGATIVE_MASS = 1e-3  # more than this, and the grid has not resolved the density


class FokkerPlanck:
    r"""Solve :math:`\partial_t q = -\nabla\cdot\mathcal J`, where
    :math:`\mathcal J_i = b_i q - \tfrac12 \sum_j \partial_j (D_{ij} q)`, on a line or a plane.

    The box is cut into equal cells, and what leaves one cell enters the next, so mass is kept to
    rounding error. The walls reflect: put them where the density is negligible. The error is of
    second order in the cells' width once that is below :math:`D_{ii}/|b_i|`. Wider cells smear the
    density with no warning, so compare two grids. The flux along an axis is that of Scharfetter and
    Gummel (1969), so the density stays positive if :math:`D` is diagonal. The mixed terms are
    central differences, which can leave small negative values in the tails.

    Parameters
    ----------
    diffusion : Diffusion
        In one or two dimensions, with :math:`D_{ii} > 0` inside the box.
    bounds : array_like
        ``(low, high)`` for each coordinate, or one pair for all.
    cells : int or sequence of int
        How many along each coordinate; at most a million in all.

    Attributes
    ----------
    points : numpy.ndarray
        The cells' centres, ``(*cells, dim)``. A density is its values there, of shape ``cells``,
        with the first coordinate along the first axis.
    cell_volume : float
        So a density's mass is its sum times this.
    operator : scipy.sparse.csc_array
        :math:`\mathcal L^*`, acting on a flattened density. Its transpose is the generator.
    """

    def __init__(self, diffusion: Diffusion, bounds: ArrayLike, cells: ArrayLike) -> None:
        validation.instance("diffusion", diffusion, Diffusion, "a Diffusion")
        edges = _edges(diffusion.dim, bounds, cells)
        centres = [(edge[1:] + edge[:-1]) / 2 for edge in edges]
        self.points = _mesh(centres)
        self._shape: tuple[int, ...] = self.points.shape[:-1]
        self._widths = [float(edge[1] - edge[0]) for edge in edges]
        self.cell_volume = math.prod(self._widths)

        tensor = _coefficients(diffusion, self.points)[1]
        self._fluxes = [
            self._flux(diffusion, axis, [*centres[:axis], edge[1:-1], *centres[axis + 1 :]], tensor)
            for axis, edge in enumerate(edges)
        ]
        self.operator = sparse.csc_array(
            sum(
                self._across(axis, -1, 1).T @ flux / self._widths[axis]
                for axis, flux in enumerate(self._fluxes)
            )
        )

    def evolve(self, density: ArrayLike, times: ArrayLike) -> Floats:
        """The density at each of ``times``, shape ``(*times.shape, *cells)``, given it at time 0.

        The start is not normalised. The stiff integrator's relative tolerance is 10⁻⁸ a step, and
        its cost grows only as the logarithm of the time once the density has settled.
        """
        start, moments = self._flatten(density), validation.array("times", times)
        if (moments < 0).any() or not moments.size:
            raise ValueError(f"times must be one or more numbers from 0 up, not {times!r}.")
        ordered, places = np.unique(moments, return_inverse=True)
        if ordered[-1] * EPSILON * np.abs(self.operator.diagonal()).max() > 1e-3:
            raise ValueError(
                f"Rounding errors would build up by time {ordered[-1]:g}. Use stationary() for "
                "the limit, or fewer cells."
            )
        path = integrate(self.operator, start, ordered)
        if start.min() >= 0:
            _require_resolved(path)
        return np.asarray(path[places.ravel()]).reshape(moments.shape + self._shape)

    def stationary(self) -> Floats:
        """The density of mass 1 that does not change, shape ``cells``."""
        # The equations sum to zero, so one of them can give way to the total mass.
        size = self.operator.shape[0]
        mass = sparse.csc_array(np.full((1, size), np.abs(self.operator.diagonal()).min() / size))
        system = sparse.vstack([self.operator[:-1], mass], format="csc")
        factors = factorise(system)
        flat = factors.solve(np.eye(1, size, size - 1)[0])
        flat /= flat.sum()
        rounding = EPSILON * abs(system).sum(axis=1) * np.abs(flat).max()
        if not np.abs(factors.solve(rounding)).sum() < 1e-3:
            raise ArithmeticError(
                "So little mass crosses between parts of the box that their shares are lost to "
                "rounding. Solve in each well separately, or use more noise."
            )
        _require_resolved(flat[None])
        return np.asarray(flat / self.cell_volume).reshape(self._shape)

    def current(self, density: ArrayLike) -> Floats:
        r"""The probability current :math:`\mathcal J` at the cells' centres, ``(*cells, dim)``."""
        flat = self._flatten(density)
        parts = [self._across(i, 0.5, 0.5).T @ (flux @ flat) for i, flux in enumerate(self._fluxes)]
        return np.stack(parts, axis=-1).reshape(self.points.shape)

    def _flux(self, diffusion: Diffusion, axis: int, faces: list[Floats], tensor: Floats) -> Any:
        """From a density to the current through each inner face that `axis` crosses."""
        drift, on_faces = _coefficients(diffusion, _mesh(faces))
        width = self._widths[axis]
        # With u = D q, the current is ½(Pu/Δ − u′). Solve for u between two centres, P held fixed.
        peclet = 2 * width * drift[:, axis] / on_faces[:, axis, axis]
        forward = diags_array(1 / exprel(-peclet)) @ self._across(axis, 1, 0)
        backward = diags_array(1 / exprel(peclet)) @ self._across(axis, 0, 1)
        flux = (forward - backward) @ diags_array(tensor[:, axis, axis]) / (2 * width)
        for other in set(range(len(faces))) - {axis}:
            slope = self._along(other, _derivative(self._shape[other]) / self._widths[other])
            flux -= self._across(axis, 0.5, 0.5) @ slope @ diags_array(tensor[:, axis, other]) / 2
        return flux

    def _across(self, axis: int, before: float, after: float) -> Any:
        """From cells to inner faces: a weighted sum of the two cells that meet there."""
        count = self._shape[axis]
        pair = before * sparse.eye_array(count - 1, count)
        return self._along(axis, pair + after * sparse.eye_array(count - 1, count, k=1))

    def _along(self, axis: int, matrix: Any) -> Any:
        factors = [matrix if i == axis else sparse.eye_array(n) for i, n in enumerate(self._shape)]
        return sparse.csr_array(reduce(lambda a, b: sparse.kron(a, b, format="csr"), factors))

    def _flatten(self, density: ArrayLike) -> Floats:
        values = validation.array("density", density)
        if values.shape != self._shape:
            raise ValueError(
                f"density must have a value for each cell, shape {self._shape}, not {values.shape}."
            )
        return values.ravel()

    def __repr__(self) -> str:
        return f"FokkerPlanck(cells={self._shape})"


def _edges(dim: int, bounds: ArrayLike, cells: ArrayLike) -> list[Floats]:
    if dim > 2:
        raise ValueError(f"FokkerPlanck works in 1 or 2 dimensions, not {dim}: use EulerMaruyama.")
    box = validation.array("bounds", bounds)
    if box.shape not in ((2,), (dim, 2)) or (box[..., 0] >= box[..., 1]).any():
        raise ValueError(f"bounds must be (low, high), or {dim} such pairs, not {bounds!r}.")
    if np.shape(cells) not in ((), (dim,)):
        raise ValueError(f"cells must be one integer, or {dim} of them, not {cells!r}.")
    counts = [validation.count("cells", n, minimum=3) for n in np.broadcast_to(cells, dim).tolist()]
    if math.prod(counts) > MOST_CELLS:
        raise ValueError(f"cells={cells!r} makes more than {MOST_CELLS:,} cells. Use fewer.")
    pairs = np.broadcast_to(box, (dim, 2))
    return [np.linspace(low, high, n + 1) for (low, high), n in zip(pairs, counts, strict=True)]


def _mesh(axes: list[Floats]) -> Floats:
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)


def _coefficients(diffusion: Diffusion, points: Floats) -> tuple[Floats, Floats]:
    flat = points.reshape(-1, diffusion.dim)
    drift, tensor = diffusion.drift(flat), diffusion.tensor(flat)
    spread = np.diagonal(tensor, axis1=1, axis2=2)
    if not (usable := (np.isfinite(drift) & np.isfinite(spread) & (spread > 0)).all(axis=1)).all():
        bad = usable.argmin()
        raise ValueError(
            f"At {flat[bad]} the drift is {drift[bad]} and the diagonal of D is {spread[bad]}. "
            "Both must be finite, and D's positive: move the bounds, or add a little noise."
        )
    return drift, tensor


def _derivative(count: int) -> Any:
    """Central differences, and one-sided ones of the same order at the ends."""
    matrix = diags_array([-0.5, 0.5], offsets=[-1, 1], shape=(count, count), format="lil")
    matrix[0, :3], matrix[-1, -3:] = [-1.5, 2, -0.5], [0.5, -2, 1.5]
    return matrix.tocsr()


def _require_resolved(densities: Floats) -> None:
    if (-densities.clip(max=0).sum(axis=1) > NEGATIVE_MASS * np.abs(densities).sum(axis=1)).any():
        raise ArithmeticError(
            f"More than {NEGATIVE_MASS:.1%} of the mass came out negative, so the grid is too "
            "coarse for noise this strongly correlated. Use more cells, or a smoother start."
        )
