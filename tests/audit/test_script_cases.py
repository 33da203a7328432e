"""What a command will really run is saved or asked about."""

import shutil
from pathlib import Path

import pytest

from tests.support.debian import install_unless
from tests.support.lost_work import cases_in, run_case


@pytest.mark.parametrize(
    "steps", cases_in(Path(__file__).with_name("script-cases.toml"), quick=["names the way"])
)
def test_case(own_sandbox, steps):
    for word, program in (("use_zsh", "zsh"), ("shell 'make", "make")):
        if word in steps:
            install_unless(lambda program=program: shutil.which(program), program)
    run_case(own_sandbox, steps)
