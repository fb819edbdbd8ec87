"""What becomes of the `gpu` tests on a machine with no card."""

import os
import subprocess
import sys

import pytest

from tests.support.project import ROOT

TESTS = """\
import pytest

def test_anywhere(): ...

@pytest.mark.gpu
def test_on_a_card(): ...
"""


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ([], pytest.ExitCode.OK, "1 passed, 1 deselected"),
        (["-m", "not gpu"], pytest.ExitCode.OK, "1 passed, 1 deselected"),
        (["-m", "gpu"], pytest.ExitCode.USAGE_ERROR, "need a card, but CuPy"),
    ],
    ids=["by default", "excluded", "asked for"],
)
def test_they_are_deselected_unless_asked_for(options, status, message, tmp_path):
    file = tmp_path / "test_two.py"
    file.write_text(TESTS)
    settings = ["-c", "pyproject.toml", "-p", "tests.conftest", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *settings, *options, file],
        cwd=ROOT,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert message in done.stdout + done.stderr
    assert done.returncode == status
