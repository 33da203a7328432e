"""Before a command destroys something, there is a copy, or the agent asks."""

from pathlib import Path

import pytest

from tests.support.lost_work import cases_in, run_case


@pytest.mark.parametrize("watcher", ["auto", pytest.param("scan", marks=pytest.mark.full)])
@pytest.mark.parametrize(
    "steps", cases_in(Path(__file__).with_name("held-path-cases.toml"), quick=["another project"])
)
def test_case(own_sandbox, watcher, steps):
    own_sandbox.user.configure(f'watcher = "{watcher}"')
    run_case(own_sandbox, steps)
