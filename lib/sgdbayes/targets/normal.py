"""The multivariate normal law, as a term of a formula."""

from typing import Any


def normal_log_density(value: Any, mean: Any, cov: Any) -> Any:
    """log N(value; mean, cov), as a SymPy expression for the ``from_sympy`` constructors.

    SymPy's own inverse of a matrix grows too long to use beyond a few rows. This term inverts
    ``cov`` in numbers at each step, inside the compiled kernel. It suits a small Gaussian process,
    correlated effects in a prior, or several responses in one example. It is NaN where ``cov`` is
    not positive definite, and a sampler rejects such a proposal.

    For a model with missing responses, fill in any number, and choose among the marginal laws by a
    ``Piecewise`` on a column that marks them.

    Parameters
    ----------
    value : array_like or sympy.Matrix
        Up to 32 numbers or expressions. Compiling takes about a second for ten, and up to half a
        minute at the limit. Beyond it, write plain functions that call LAPACK.
    mean : scalar, array_like or sympy.Matrix
        One for all the entries, or one for each.
    cov : array_like or sympy.Matrix
        The symmetric covariance, of numbers or expressions. Labels that pandas gives to these
        three are matched with each other, and with the names of symbols in ``value`` or ``mean``.

    Examples
    --------
    Two standard normals with the correlation ρ were seen at 1 and 2.

    >>> import sympy
    >>> import sgdbayes as sb
    >>> rho = sympy.Symbol("rho")
    >>> log_prob = sb.normal_log_density([1, 2], 0, [[1, rho], [rho, 1]])
    >>> print(sb.Density.from_sympy(log_prob, [rho]).grad([0.0]))
    [2.]
    """
    from sgdbayes.targets.expressions.normal_arguments import log_density  # loads SymPy

    return log_density(value, mean, cov)
