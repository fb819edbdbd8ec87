"""A singular learning rate holds some coordinates still."""

import warnings

import numpy as np
import pytest

import sgdbayes as sb
from tests.support import laws

BOWL = sb.Quadratic(np.eye(3), np.eye(3))

X, Y = np.abs(laws.X), np.abs(laws.Y)  # whole numbers, which every dtype holds exactly
MODEL = sb.LinearRegression(X, Y)
SMALL = {"chains": 4, "draws": 3, "warmup": 0, "seed": 0}


def test_a_singular_learning_rate_freezes_a_direction():
    assert not sb.sample(MODEL, sb.SGD(np.diag([0.1, 0]), 2), **SMALL).draws[..., 1].any()


def short(target, sampler=None, **options):
    settings = {"chains": 4, "draws": 2, "warmup": 0, "seed": 0, "device": "cpu", "engine": "array"}
    return sb.sample(target, sampler or sb.Metropolis(0.01), **settings | options)


@pytest.mark.parametrize("rounding", [0, -1e-18])
def test_a_rate_may_freeze_a_coordinate(rounding):
    short(BOWL, sb.SGD(np.diag([0.1, rounding, 0.1]), batch_size=1))


def test_a_frozen_coordinate_is_not_blamed_on_float32():
    sampler = sb.SGD(np.diag([0.1, 0, 0.1]), batch_size=1)
    with warnings.catch_warnings(action="error"):
        short(BOWL, sampler, init=[1, 2, 3], draws=20, dtype="float32")
