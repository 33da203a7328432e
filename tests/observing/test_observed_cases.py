"""Compiled programs and scripts, whose effects no reading can tell, under the real observer."""

import os
from pathlib import Path

import pytest

from tests.support.lost_work import cases_in, run_case
from tests.support.sandbox import AS_AN_ORDINARY_USER

CASES = cases_in(Path(__file__).with_name("observed-cases.toml"), quick=["moves files elsewhere", "dropdb"])


@pytest.mark.parametrize("steps", CASES)
def test_case(own_sandbox, steps):
    run_case(own_sandbox, steps)


@pytest.mark.full
@pytest.mark.skipif(os.getuid() != 0, reason="the test above ran as an ordinary user")
@pytest.mark.parametrize("steps", CASES)
def test_case_as_an_ordinary_user(own_sandbox, steps):
    run_case(own_sandbox, steps, prefix=AS_AN_ORDINARY_USER)
