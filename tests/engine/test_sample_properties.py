"""`sample` honours any valid arguments, and names any invalid one."""

import numpy as np
import pytest

pytest.importorskip("hypothesis")

from hypothesis import given, strategies as st

import sgdbayes as sb
from tests.support import laws
from tests.support.properties import seeded

MODEL = sb.LinearRegression(laws.X, laws.Y)
SAMPLERS = st.sampled_from(
    [sb.Metropolis(0.5), sb.HMC(0.2, 2), sb.SGLD(0.2, 2), sb.SGD(0.1, 2, batching="reshuffle")]
)
PLACE = {"device": "cpu", "engine": "array"}


def whole(low, high):
    kinds = st.sampled_from([int, np.int8, np.uint8, np.int64, np.uint64])
    return st.builds(lambda kind, value: kind(value), kinds, st.integers(low, high))


@seeded(60)
@given(
    sampler=SAMPLERS,
    sizes=st.tuples(whole(1, 4), whole(1, 5), whole(0, 5), whole(1, 3)),
    seed=whole(0, 99) | st.integers(0, 2**130),
    dtype=st.sampled_from(["float64", "float32", float, np.float32, np.dtype("float32")]),
    form=st.sampled_from([list, tuple, np.vstack, np.atleast_2d, np.int8]),
)
def test_any_valid_arguments_select_from_one_path(sampler, sizes, seed, dtype, form):
    chains, draws, warmup, thin = map(int, sizes)
    options = dict(zip(("chains", "draws", "warmup", "thin"), sizes, strict=True))
    run = sb.sample(MODEL, sampler, **options, **PLACE, seed=seed, dtype=dtype, init=form([1, -2]))
    plain = {"chains": chains, "draws": warmup + draws * thin, "warmup": 0, "seed": int(seed)}
    start = np.tile([1.0, -2.0], (chains, 1))
    path = sb.sample(MODEL, sampler, **plain, **PLACE, dtype=dtype, init=start).draws
    assert (run.draws.shape, run.draws.dtype, run.seed) == ((chains, draws, 2), dtype, seed)
    np.testing.assert_array_equal(run.draws, path[:, warmup + thin - 1 :: thin])


JUNK = st.one_of(
    st.integers(max_value=-1),
    st.floats().filter(lambda value: value not in (0, 1)),
    st.text("xyz, ", max_size=3),
    st.sampled_from([1j, {}, object(), np.ones((5, 5)), [[1], [1, 2]], [None], np.sum]),
)
NAMES = "target sampler chains draws warmup thin init seed dtype device engine progress"


@pytest.mark.parametrize("name", NAMES.split())
@seeded(30)
@given(value=JUNK)
def test_any_invalid_argument_is_named(name, value):
    valid = {"target": MODEL, "sampler": sb.ULA(0.1), "chains": 3, "draws": 2, "warmup": 0}
    with pytest.raises((TypeError, ValueError), match=f"^{name}( must|\\[| is)"):
        sb.sample(**valid | PLACE | {name: value})
