"""From an agent's turn to the exit status of `verify-pack --require accepted`."""

from pathlib import Path

import pytest

from tests.support.lost_work import cases_in, run_case

_WORDS = r"""
project() {
    mkdir .turnback; printf '[[checks]]\nid="t"\ncommand="%s"\n%s\n' "$1" "${2:-}" > .turnback/checks.toml
    repo; turnback trust --yes; git switch -qc f
}
gate() {
    commit work; turnback verify || true; turnback export main..HEAD --out ../ev
    turnback verify-pack ../ev --against HEAD --require accepted && GATE=accepted || GATE=refused
}
accepted() { gate; [ $GATE = accepted ]; }
refused() { gate; [ $GATE = refused ]; }
"""


@pytest.mark.parametrize("steps", cases_in(Path(__file__).with_name("gate-cases.toml")))
def test_case(own_sandbox, steps):
    run_case(own_sandbox, _WORDS + steps)
