"""The review together with git, restarts, renames and agents."""

from pathlib import Path

import pytest

from tests.support.lost_work import cases_in, run_case

_WORDS = """
listed() { turnback --json review --list "$@" | python3 -Ic 'import json, sys
for each in json.load(sys.stdin)["hunks"]:
    print(each["id"], "{path}:{line}".format(**each), *each["turns"])'; }
places() { listed "$@" | cut -d' ' -f2 | xargs; }
id_of() { listed | grep " $1" | cut -d' ' -f1; }
agent() { prompt "$1"; shell "$1"; stop; }
"""


@pytest.mark.parametrize("steps", cases_in(Path(__file__).with_name("review-cases.toml"), quick=["outlasts"]))
def test_case(own_sandbox, steps):
    run_case(own_sandbox, _WORDS + steps)
