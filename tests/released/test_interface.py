"""Every name, argument, make target and environment variable of a release is still accepted."""

import json
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

import sgdbayes as sb
from tests.released import record
from tests.storage import samples

ROOT = Path(__file__).parents[2]
RELEASED = json.loads(record.RECORD.read_text())
BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD", "VAR_POSITIONAL")


def faults(released, function):
    """How a call that suited the released parameters could now fail, or mean something else."""
    now = record.parameters(function)
    current = {name: (place, kind, default) for place, (name, kind, *default) in enumerate(now)}
    for place, (name, kind, *default) in enumerate(released):
        if name not in current:
            yield f"{name} is gone"
            continue
        new_place, new_kind, new_default = current.pop(name)
        if new_kind not in (kind, "POSITIONAL_OR_KEYWORD"):
            yield f"{name} is passed in another way"
        if kind in BY_POSITION and new_place != place:
            yield f"{name} has moved"
        if default and new_default != default:
            yield f"{name} has another default"
    for name, (_, kind, default) in current.items():
        if not default and not kind.startswith("VAR_"):
            yield f"{name} is new and required"


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_name_takes_its_released_arguments(name):
    owner, _, member = name.rpartition(".")
    if member not in record.public_fields(resolve_name(owner)):
        value = resolve_name(name)
        assert RELEASED[name] is None or list(faults(RELEASED[name], value)) == []


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda a, b=1, d=4, *, c=2, e=5: None, None),
        (lambda a, b=1: None, "c is gone"),
        (lambda a, *, b=1, c=2: None, "b is passed in another way"),
        (lambda a, d=0, b=1, *, c=2: None, "b has moved"),
        (lambda a, b=1, *, c=3: None, "c has another default"),
        (lambda a, b=1, *, c=2, d: None, "d is new and required"),
    ],
)
def test_a_break_is_noticed(function, fault):
    released = record.parameters(lambda a, b=1, *, c=2: None)
    assert next(faults(released, function), None) == fault


def test_the_api_page_still_lists_every_released_name():
    assert RELEASED.keys() <= record.listed().keys()


@pytest.mark.parametrize(
    ("instance", "names"),
    [
        (samples.LINEAR, "dim names n X y prior_precision noise_variance"),
        (samples.LOGISTIC, "dim names n X y prior_precision"),
        (samples.POISSON, "dim names n X y prior_precision"),
        (samples.SOFTMAX, "dim names n X y prior_precision labels classes"),
        (samples.MODEL, "dim names n prior_precision start data"),
        (samples.QUADRATIC, "dim names n A C"),
        (sb.ControlVariates(samples.LINEAR), "dim names n model anchor"),
        (samples.DENSITY, "dim names"),
        (samples.DIFFUSION, "dim names noise_dim"),
        (sb.UnstableError(""), "limit"),
        (sb.DivergenceError(""), "chains"),
        (sb.CollapseError(""), "chains"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_instance_keeps_its_attributes(instance, names):
    assert set(names.split()) <= set(dir(instance))


def test_downloaded_chapters_find_what_they_import():
    functions = {
        "comparison": ("Problem", "compare", "methods"),
        "table1": ("recompute", "require_agreement", "stored"),
        "uci": ("folder",),
    }
    for module, names in functions.items():
        assert all(callable(resolve_name(f"sgdbayes.book.{module}.{name}")) for name in names)
    assert resolve_name("sgdbayes.book.table1.PUBLISHED")


def test_the_make_targets_and_environment_variables_remain():
    makefile = (ROOT / "Makefile").read_text()
    targets = "book pdf tex-packages data table test test-built lint bench lab lock clean"
    assert set(targets.split()) <= set(re.findall(r"^([\w-]+):", makefile, re.MULTILINE))
    for name in ("PYTHON", "VENV", "INSTALL", "BENCH_FLAGS", "LAB_FLAGS"):
        assert f"$({name})" in makefile
    paths = [*ROOT.glob("lib/**/*.py"), *ROOT.glob("benchmarks/**/*.py")]
    code = "".join(path.read_text("utf-8") for path in paths)
    for name in ("DEVICE", "ENGINE", "THREADS", "DATA", "POSTERIORDB"):
        assert f'"SGDBAYES_{name}"' in code
