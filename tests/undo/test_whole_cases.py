"""Undo is whole or says so, and does no harm to databases, renamed files and other workspaces."""

from pathlib import Path

import pytest

from tests.conftest import WATCHERS
from tests.support.lost_work import cases_in, run_case

CASES = cases_in(
    Path(__file__).with_name("whole-cases.toml"), quick=["one name of a rename", "whole, or not"]
)


@pytest.mark.parametrize("watcher", ["inotify", pytest.param("scan", marks=pytest.mark.full)])
@pytest.mark.parametrize("steps", CASES)
def test_case(own_sandbox, steps, watcher):
    own_sandbox.user.configure(WATCHERS[watcher])
    run_case(own_sandbox, steps)


@pytest.mark.full
@pytest.mark.parametrize("steps", CASES)
def test_case_as_on_a_mac(own_mac_sandbox, steps):
    run_case(own_mac_sandbox, steps)
