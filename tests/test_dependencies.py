"""pyproject.toml is the source; the lock and the conda environment must follow it."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
PINS = list(map(Requirement, (ROOT / "requirements.lock").read_text().splitlines()))


def declared(*extras):
    found = set(map(Requirement, PROJECT["dependencies"]))
    for extra in extras:
        for needed in map(Requirement, PROJECT["optional-dependencies"][extra]):
            found |= declared(*needed.extras) if needed.name == "sgdbayes" else {needed}
    return found


def test_the_conda_environment_lists_the_same_packages():
    yaml = pytest.importorskip("yaml")
    *conda, pip = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    tools = {"python" + PROJECT["requires-python"], "make", "pip", "-e ."}
    listed = {*conda, *pip["pip"]}
    assert tools <= listed
    packages = {
        Requirement(line.replace("matplotlib-base", "matplotlib")) for line in listed - tools
    }
    assert packages == declared("test")


def test_the_lock_is_plain_pins_that_meet_every_requirement():
    assert all(pin.url is None and str(pin.specifier).startswith("==") for pin in PINS)
    for needed in declared("dev", "lab", "bench"):
        versions = [
            str(pin.specifier)[2:] for pin in PINS if pin.name == canonicalize_name(needed.name)
        ]
        assert versions, f"{needed.name} is not pinned: run make lock"
        assert all(version in needed.specifier for version in versions), needed


def test_the_book_and_the_tests_need_no_framework():
    names = {needed.name for needed in declared("dev", "lab")}
    assert names.isdisjoint({"blackjax", "jax", "numpyro", "torch"})


def test_pytorch_stays_out_of_the_lock():
    """It would bring the pins of its CUDA build."""
    assert "torch" not in {pin.name for pin in PINS}
