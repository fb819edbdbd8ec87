"""Which rows each step uses, read off a model whose gradient counts them."""

from math import comb

import numpy as np
import pytest

import sgdbayes as sb
from tests.support.statistics import assert_uniform

pytestmark = pytest.mark.usefixtures("device")


def rows_used(n, size, batching, chains, steps):
    """How often each row is in each batch, `(chains, steps, n)`."""
    # With X = I and a huge y, a step moves coordinate i by the number of times row i was drawn.
    model = sb.LinearRegression(np.eye(n), np.full(n, 1e9), prior_precision=0)
    sgd = sb.SGD(size / 1e9, size, batching=batching)
    run = sb.sample(model, sgd, chains=chains, draws=steps, warmup=0, seed=0)
    return np.diff(run.draws, axis=1, prepend=0).round().astype(int)


@pytest.mark.parametrize(("n", "size"), [(1, 1), (5, 1), (6, 3), (7, 5), (9, 8), (12, 10), (20, 2)])
def test_without_replacement_every_subset_is_equally_likely(n, size):
    used = rows_used(n, size, "without_replacement", chains=10_000, steps=2).reshape(-1, n)
    assert used.max() == 1
    assert (used.sum(axis=1) == size).all()
    if n > size:
        assert_uniform(used, comb(n, size))


def test_large_batches_without_replacement_have_distinct_rows():
    used = rows_used(130, 129, "without_replacement", chains=50, steps=10)
    assert used.max() == 1
    assert (used.sum(axis=2) == 129).all()


def test_with_replacement_rows_are_independent():
    used = rows_used(4, 1, "replacement", chains=5000, steps=2)
    assert_uniform(used.argmax(axis=2), 16)


def test_reshuffling_uses_each_row_once_in_an_epoch():
    assert (
        rows_used(10, 5, "reshuffle", chains=20, steps=6).reshape(20, 3, 2, 10).sum(2) == 1
    ).all()


def test_every_order_is_equally_likely_and_epochs_are_independent():
    assert_uniform(rows_used(3, 1, "reshuffle", chains=5000, steps=6).argmax(axis=2), 6 * 6)


def test_reshuffling_leaves_out_a_random_remainder():
    epochs = rows_used(10, 4, "reshuffle", chains=3000, steps=4).reshape(-1, 2, 10).sum(axis=1)
    assert epochs.max() == 1
    assert_uniform(epochs, comb(10, 2))


@pytest.mark.parametrize("batching", ["without_replacement", "reshuffle"])
def test_a_batch_of_distinct_rows_cannot_exceed_the_data(batching):
    with pytest.raises(ValueError, match="batch_size=4 exceeds the model's n=3"):
        rows_used(3, 4, batching, chains=1, steps=1)
