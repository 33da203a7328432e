from pathlib import Path

import pytest

from tests.support.lost_work import cases_in, run_case

HERE = Path(__file__).parent


@pytest.mark.parametrize("steps", cases_in(HERE / "notice-cases.toml", quick=["a linter destroyed"]))
def test_a_loss_is_told(own_sandbox, steps):
    run_case(own_sandbox, steps)


@pytest.mark.parametrize("steps", cases_in(HERE / "credit-cases.toml", quick=["beside an Edit"]))
def test_the_users_work_stays_theirs(own_sandbox, steps):
    run_case(own_sandbox, steps)
