"""A target given by its log density."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from sgdbayes.core.namespace import PLAIN_FUNCTIONS, Array, Namespace
from sgdbayes.inputs import validation
from sgdbayes.inputs.tables import names_or_numbered
from sgdbayes.targets.base import Distribution, LogDensity


class Density(Distribution):
    """A density given by plain batched functions.

    Under ``device="auto"`` it runs where ``init`` lives, since the functions may hold NumPy arrays.

    Parameters
    ----------
    log_prob : callable
        Maps ``(chains, dim)`` to ``(chains,)``, up to a constant. Outside the support it may
        return −inf or NaN, so an overflow to either cannot be told from an edge. A
        ``LinAlgError`` counts as NaN for the chains that cause it.
    grad : callable, optional
        Its gradient, ``(chains, dim)`` to ``(chains, dim)``. Only :class:`Metropolis` does without.
    dim : int
        The number of coordinates.
    names : list of str, optional
        What summaries and plots call the coordinates; by default ``"theta[0]"`` and so on.

    Examples
    --------
    A normal law in the plane, with mean 3 and standard deviation 1 in each coordinate.

    >>> import sgdbayes as sb
    >>> def log_prob(x):
    ...     return -((x - 3) ** 2).sum(axis=1) / 2
    >>> target = sb.Density(log_prob, grad=lambda x: 3 - x, dim=2)
    >>> run = sb.sample(target, sb.MALA(1.0), chains=1000, draws=100, warmup=50)
    >>> print(f"{run.draws.mean():.1f} ± {run.draws.std():.1f}")
    3.0 ± 1.0
    """

    traits = PLAIN_FUNCTIONS

    def __init__(
        self,
        log_prob: Callable[[Array], Array],
        grad: Callable[[Array], Array] | None = None,
        *,
        dim: int,
        names: Iterable[str] | None = None,
    ) -> None:
        if not callable(log_prob) or hasattr(log_prob, "free_symbols"):
            raise TypeError(
                f"log_prob must be a function, not {log_prob!r}. "
                "For a SymPy expression, use Density.from_sympy."
            )
        self.dim = validation.count("dim", dim)
        self.names = names_or_numbered(names, self.dim)
        self.has_gradient = grad is not None
        self._functions = {"log_prob": log_prob}
        if grad is not None:
            self._functions["grad"] = validation.function("grad", grad)

    @staticmethod
    def from_sympy(
        log_prob: Any, symbols: Sequence[Any] | Any, *, log_scale: bool = False
    ) -> "Density":
        """A density from a SymPy expression, with its gradient derived. It runs on any device.

        Write it as on paper: the logarithm of a product, a mixture or a normal tail is computed
        without overflow. What cannot be rewritten, such as a difference of huge and nearly equal
        terms, :func:`sample` compares with mpmath at the start and around some of the draws, and
        reports in a :class:`PrecisionWarning`. ``log_prob`` and ``grad`` make no such check.

        Parameters
        ----------
        log_prob : sympy.Expr
            The log density up to a constant, in elementary functions, ``gamma``, ``loggamma``,
            ``beta``, ``binomial``, ``factorial``, ``erf``, ``erfc``, ``Abs``, ``Min``, ``Max``,
            ``Heaviside``, ``Piecewise`` and :func:`normal_log_density`.
        symbols : sympy.Symbol or a sequence of them
            The coordinates, in order. One that is declared positive or negative has zero density
            on the other side.
        log_scale : bool
            Whether to sample each positive symbol as its logarithm, as :meth:`Model.from_sympy`
            does. The Jacobian is supplied, and the draws are of the symbol itself.
        """
        from sgdbayes.targets.expressions.targets import ExpressionDensity  # loads SymPy

        return ExpressionDensity(log_prob, symbols, log_scale)

    def bind(self, xp: Namespace) -> LogDensity:
        def call(name: str, rank: int, at: Array) -> Array:
            if name not in self._functions:
                raise ValueError(
                    "This Density has no grad. Pass one, derive it with Density.from_sympy, or "
                    "use Metropolis."
                )
            try:
                return xp.call(name, self._functions[name], at.shape[:rank], at)
            except np.linalg.LinAlgError:  # one extreme proposal fails the whole batch, so find it
                if len(at) == 1:
                    return xp.cast(np.full(at.shape[:rank], np.nan))
            values = xp.cast(np.empty(at.shape[:rank]))
            for half in (slice(len(at) // 2), slice(len(at) // 2, None)):
                values[half] = call(name, rank, at[half])
            return values

        return LogDensity(partial(call, "log_prob", 1), partial(call, "grad", 2))

    def __repr__(self) -> str:
        return f"Density(dim={self.dim})"
