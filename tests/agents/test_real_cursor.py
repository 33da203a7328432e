"""The installed hooks, as Cursor's own runner loads and runs them, and as it reads their replies."""

import json

import pytest

from tests.support.cursor import CursorRunner
from tests.support.sandbox import PROGRAMS
from turnback.system.hook_program import program_path

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

DENY = '[[audit.custom]]\nid = "no-touch"\ncommand = "touch"\naction = "deny"\nreason = "the build stamps"\n'
# Each is a list of the arguments to `hooks install`.
SETUPS = {
    "the user's": ["cursor"],
    "shared": ["cursor --shared"],
    "Claude Code's": ["claude"],
    "all at once": ["cursor claude", "cursor claude --shared"],
}


@pytest.fixture
def box(own_sandbox):
    """Cursor runs hooks in a login shell, which finds Turnback where pipx puts it."""
    (programs := own_sandbox.user.home / ".local/bin").mkdir(parents=True)
    (programs / "turnback").symlink_to(PROGRAMS / "turnback")
    own_sandbox.env["PATH"] = "/usr/bin:/bin"
    own_sandbox.write({"a.txt": "one\n", "lint.sh": "rm thesis.md\n", "thesis.md": "mine\n"})
    own_sandbox.bash("git init -q")
    return own_sandbox


def install(box, setup):
    # Cursor reads Claude Code's settings only if some hook in them has a matcher.
    other = {"matcher": "Read", "hooks": [{"type": "command", "command": "true"}]}
    for folder in (box.user.home / ".claude", box.root / ".claude"):
        folder.mkdir()
        (folder / "settings.json").write_text(json.dumps({"hooks": {"PreToolUse": [other]}}))
    for arguments in SETUPS[setup]:
        box.turnback("hooks", "install", *arguments.split(), "--yes")


@pytest.mark.parametrize(
    ("setup", "transport"), [*((setup, "heredoc") for setup in SETUPS), ("all at once", "stdin")]
)
def test_a_session_is_recorded_once_guarded_and_undone_from_the_chat(box, setup, transport):
    box.user.configure(DENY)
    install(box, setup)
    label = "tidy `a` | b < $(c) 'd'"
    with CursorRunner(box, transport) as cursor:
        cursor.event("sessionStart")
        assert cursor.prompt(label) == {"continue": True}
        assert cursor.shell("echo two > a.txt") == {}
        denial = cursor.shell("touch stamp")
        assert (denial["permission"], denial["user_message"].count("the build stamps")) == ("deny", 1)
        assert cursor.shell("sh lint.sh")["additional_context"].count("deleted thesis.md") == 1
        assert cursor.stop() == {}
        assert [(turn["agent"], turn["label"]) for turn in box.turns()] == [("cursor", label)]
        assert [call["outcome"] for call in box.json("show")["calls"]] == ["ok", "denied", "ok"]

        plan = cursor.prompt("turnback undo")
        assert (plan["continue"], plan["user_message"].count("Undo T1")) == (False, 1)
        assert box.read("a.txt") == "two\n"
        done = cursor.prompt("turnback yes")
        assert (done["continue"], done["user_message"].count("Undid T1")) == (False, 1)
        assert (box.read("a.txt"), box.read("thesis.md")) == ("one\n", "mine\n")
        assert cursor.prompt("go on")["additional_context"].count("an undo or redo has changed") == 1


def test_the_model_hears_at_once_of_what_a_failed_command_lost(box):
    install(box, "the user's")
    with CursorRunner(box, shell="/bin/sh") as cursor:
        cursor.prompt("lint")
        assert "deleted thesis.md" in cursor.shell("sh lint.sh; false")["additional_context"]


@pytest.mark.parametrize("setup", SETUPS)
def test_with_turnback_gone_it_is_said_once_and_nothing_is_blocked(box, setup):
    install(box, setup)
    program_path(box.user.locations).unlink()
    (box.user.home / ".local/bin/turnback").unlink()
    with CursorRunner(box) as cursor:
        assert cursor.prompt("first")["additional_context"].count("Turnback is not installed") == 1
        assert (cursor.shell("true"), cursor.stop(), cursor.prompt("second")) == ({}, {}, {})
