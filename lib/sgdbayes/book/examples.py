"""The problems that the book keeps returning to."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgdbayes.core.namespace import Floats
from sgdbayes.targets.quadratic import Quadratic


def running_example(n: int = 1) -> Quadratic:
    """A quadratic loss in the plane whose Hessian and gradient noise do not commute."""
    return Quadratic(A=[[2.0, 0.5], [0.5, 1.0]], C=[[1.0, 0.3], [0.3, 2.0]], n=n)


def rand_health() -> tuple[Any, Any]:
    """The RAND Health Insurance Experiment, as shipped with statsmodels (public domain).

    Returns
    -------
    X : pandas.DataFrame
        Nine z-scored columns, 20,190 rows.
    y : pandas.Series
        The z-score of log(1 + mdvis), where mdvis counts visits to a doctor.
    """
    from statsmodels.datasets import randhie

    table = randhie.load_pandas().data
    table = table.assign(mdvis=np.log1p(table["mdvis"]))
    scores = (table - table.mean()) / table.std(ddof=0)
    return scores.drop(columns="mdvis"), scores["mdvis"]


def digits() -> tuple[Floats, NDArray[np.int64]]:
    """Handwritten digits, as shipped with scikit-learn.

    Returns
    -------
    X : numpy.ndarray
        1,797 images of 8 × 8 pixels, one in each row, scaled to [0, 1].
    y : numpy.ndarray
        Their labels, from 0 to 9.
    """
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    return pixels / 16, labels.astype(np.int64)
