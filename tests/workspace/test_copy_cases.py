"""A copy is real and stays, does not show in the user's files, and can be erased."""

import shutil
from pathlib import Path

import pytest

from tests.support.lost_work import cases_in, run_case
from tests.support.sandbox import Sandbox, User

CASES = Path(__file__).with_name("copy-cases.toml")


@pytest.mark.parametrize("steps", cases_in(CASES, quick=["a training run"]))
def test_case(own_sandbox, steps):
    run_case(own_sandbox, steps)


@pytest.mark.full
@pytest.mark.parametrize("steps", [case for case in cases_in(CASES) if "passwords" not in case.id])
def test_case_on_a_volume_with_clones(cloning_folder, steps):
    user = User(cloning_folder / "user")
    try:
        run_case(Sandbox(user, cloning_folder), steps)
        assert "Traceback" not in user.log()
    finally:
        user.stop()
        shutil.rmtree(cloning_folder)
