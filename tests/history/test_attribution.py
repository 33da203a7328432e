"""Who could own a change, and what is said of it once the calls' fates are known."""

import pytest

from turnbackd.history.activity import Activity
from turnbackd.history.attribution import Owner, attribute
from turnbackd.history.open_turns import Job, OpenCall, OpenTurn
from turnbackd.history.records import TurnBegan
from turnbackd.history.turn_life import State
from turnbackd.shell.model import WriteScope

CALLS = {
    "edit": {"kind": "write", "paths": frozenset({"src/a.py"})},
    "grep": {"command_scope": WriteScope.NAMED},
    "sed": {"command_scope": WriteScope.NAMED, "writes": frozenset({"src/*.py"})},
    "pytest": {"command_scope": WriteScope.UNLIKELY},
    "script": {},
}


def owners(described, path):
    """`described` is one call for each session. `&` puts it in the background, and `&&` after the stop."""
    activity, names = Activity(), described.split()
    for seq, name in enumerate(names):
        fields = {"kind": "shell", "paths": frozenset(), **CALLS[name.rstrip("&")]}
        call = OpenCall(seq, name, "tool", **fields)
        state = State.BACKGROUND if name.endswith("&&") else State.WORKING
        turn = OpenTurn(100 + seq, TurnBegan(turn=f"T{seq}", kind="agent"), 0, state)
        turn.jobs, turn.calls = ({name: Job(name, call)}, {}) if "&" in name else ({}, {name: call})
        activity.session_turns.append(turn)
    found = activity.candidates(path, is_directory=False)
    return " ".join(call.id + "?" * (call.seq in found.guessed) for call in found.calls)


@pytest.mark.parametrize(
    ("described", "path", "expected"),
    [
        ("grep", "src/a.py", ""),
        ("sed", "src/a.py", "sed"),
        ("sed", "src/deep/a.py", ""),
        ("sed&&", "src/a.py", "sed&&"),
        ("sed script pytest", "src/a.py", "sed"),
        ("sed script", "README.md", "script"),
        ("edit sed", "src/a.py", "edit sed"),
        ("edit script", "src/a.py", "edit"),
        ("pytest", "src/a.py", "pytest?"),
        ("pytest", "htmlcov/index.html", "pytest"),
        ("pytest&&", ".coverage", "pytest&&"),
        ("pytest&&", "src/a.py", ""),
        ("pytest script", "src/a.py", "script"),
        ("script script", "src/a.py", "script script"),
        ("script&", "src/a.py", "script&?"),
        ("script& script", "src/a.py", "script script&?"),
        ("script&&", "src/a.py", ""),
    ],
)
def test_candidates(described, path, expected):
    assert owners(described, path) == expected


def call(turn, kind="shell", outcome="ok", is_guess=False):
    return Owner(turn, "agent", kind, outcome, is_guess=is_guess)


@pytest.mark.parametrize(
    ("candidates", "in_log", "undoing_turns_1_and_2"),
    [
        ([], "outside", "outside"),
        ([Owner(1, "outside")], "outside", "outside"),
        ([Owner(1, "run")], "window", "window"),
        ([Owner(1, "undo")], "named", "named"),
        ([call(1, "write")], "named", "named"),
        ([call(1, outcome="failed")], "window", "window"),
        ([call(1, outcome=None)], "window", "unsure"),
        ([call(1, outcome="denied")], "unsure", "unsure"),
        ([call(1, outcome="lost"), call(1)], "window", "window"),
        ([call(1, is_guess=True)], "unsure", "unsure"),
        ([call(1, is_guess=True), call(1)], "window", "window"),
        ([call(1), call(2)], "unsure", "window"),
        ([call(1), call(3)], "unsure", "unsure"),
    ],
)
def test_attribute(candidates, in_log, undoing_turns_1_and_2):
    assert (attribute(candidates), attribute(candidates, {1, 2})) == (in_log, undoing_turns_1_and_2)
