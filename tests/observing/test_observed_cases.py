"""Compiled programs and scripts, whose effects no reading can tell, under the real observer."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.lost_work import cases_in, run_case
from tests.support.sandbox import AS_AN_ORDINARY_USER

CASES = cases_in(Path(__file__).with_name("observed-cases.toml"), quick=["moves files elsewhere", "dropdb"])
INDIRECT_CASES = cases_in(Path(__file__).with_name("indirect-cases.toml"))

pytestmark = pytest.mark.linux("seccomp")


@pytest.mark.parametrize("steps", CASES + INDIRECT_CASES)
def test_case(own_sandbox, steps):
    run_case(own_sandbox, steps)


@pytest.mark.full
@pytest.mark.skipif(os.getuid() != 0, reason="the test above ran as an ordinary user")
@pytest.mark.parametrize("steps", CASES)
def test_case_as_an_ordinary_user(own_sandbox, steps):
    run_case(own_sandbox, steps, prefix=AS_AN_ORDINARY_USER)


@pytest.mark.full
@pytest.mark.skipif(not shutil.which("chage"), reason="needs a set-gid program")
def test_a_command_that_starts_a_privileged_program_runs_unobserved_the_next_time(own_sandbox):
    steps = """
    echo 1 > a; program tool 'system("chage --help > /dev/null")'; start_session; prompt "test"
    observed "$SCRATCH/tool"; grep -q 'chage cannot have its privileges.*Run it again' <<<"$OUT"
    observed "$SCRATCH/tool"; [ -z "$OUT" ]; stop; [ $(turnback show | grep -c 'tool  *observed$') = 1 ]
    """
    run_case(own_sandbox, steps, prefix=AS_AN_ORDINARY_USER)
