"""Other machines, other launchers, and a machine where Turnback is missing."""

from pathlib import Path

import pytest

from tests.support.lost_work import cases_in, run_case

_WORDS = """
hook_in() { python3 -Ic 'import json, sys
entry = json.load(open(sys.argv[1]))["hooks"][sys.argv[2]][0]
print(entry.get("hooks", [entry])[0]["command"])' "$@"; }
a_prompt() {
    printf '{"hook_event_name":"UserPromptSubmit","session_id":"s","cwd":"%s","prompt":"%s"}' "$PWD" "$1"
}
"""


@pytest.mark.parametrize("steps", cases_in(Path(__file__).with_name("setup-cases.toml")))
def test_case(own_sandbox, steps):
    run_case(own_sandbox, _WORDS + steps)
