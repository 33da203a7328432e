"""Copilot's CLI, Qwen Code, Kimi Code, Cline and Goose, under the hooks that `hooks install` wrote."""

import pytest

from tests.support.hooked import hooked_client
from tests.support.model import Say, Together
from tests.support.sandbox import wait_for
from tests.support.session_clients import SESSION_CLIENTS, Copilot
from tests.support.trees import read_tree
from turnback.system.hook_program import program_path

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

FILES = {
    "edited.txt": "one\ntwo\n",
    "doomed/data.bin": b"\0\1\2",
    "check.sh": 'grep -q good state || { echo "the state is $(cat state)"; exit 1; }\n',
    "state": "good\n",
    ".turnback/checks.toml": '[[checks]]\nid = "state"\ncommand = "sh check.sh"\n',
    ".turnback/config.toml": '[verification]\nmode = "repair"\n',
}
RULE = 'id = "no-touch"\ncommand = "touch"\naction = "deny"\nreason = "stamps are made by the build"'


@pytest.fixture
def box(own_sandbox):
    own_sandbox.user.configure(f"[[audit.custom]]\n{RULE}\n")
    own_sandbox.write(FILES)
    own_sandbox.bash("git init -q && git add . && git commit -qm start && turnback trust --yes")
    return own_sandbox


def the_one_turn(box):
    wait_for(lambda: all(turn["ended_at"] for turn in box.turns()))
    [turn] = [turn for turn in box.turns() if turn["kind"] == "agent"]
    shown = box.json("show", turn["id"])
    calls = [f"{call['kind']} {call['outcome']}" for call in shown["calls"] if call["kind"] != "read"]
    return turn, calls, {change["path"]: change["attribution"] for change in shown["changes"]}


def gates(box):
    return [record["outcome"] for record in box.journal() if record["type"] == "gate"]


@pytest.mark.parametrize("name", SESSION_CLIENTS)
def test_edits_commands_failures_a_denial_and_the_stop_gate_are_one_turn_that_undo_takes_back(box, name):
    before = read_tree(box.root)
    with hooked_client(box, SESSION_CLIENTS[name]) as client:
        client.script(
            client.write("added.txt", "added\n"),
            client.edit("edited.txt", "two", "three"),
            client.edit("edited.txt", "absent", "four"),
            client.shell("rm -r doomed && echo broken > state; exit 3"),
            client.shell("touch stamp"),
            Say("All tests pass."),
            client.shell("echo good again > state"),
        )
        client.run("do the task")
        # A denial ends Cline's run, and it cannot be sent back.
        goes_on = name != "cline"
        assert client.model.has_read("stamps are made by the build") == goes_on
        assert client.model.has_read("the state is broken") == goes_on

    turn, calls, changes = the_one_turn(box)
    assert (turn["agent"], turn["label"]) == (name, "do the task")
    assert calls == [
        *("write ok", "write ok", "write failed", "shell failed", "shell denied"),
        *(["shell ok"] if goes_on else []),
    ]
    assert changes == {
        "added.txt": "named",
        "edited.txt": "named",
        "doomed/data.bin": "window",
        "state": "window",
    }
    # Kimi does not stop a second time.
    assert gates(box) == {"cline": [], "kimi": ["retry"]}.get(name, ["retry", "accept"])
    box.turnback("undo", "--yes")
    assert read_tree(box.root) == before
    assert box.call("status")["problems"] == []


def test_cline_cannot_be_sent_back_but_its_checks_are_run_before_it_exits(box):
    with hooked_client(box, SESSION_CLIENTS["cline"]) as cline:
        cline.script(cline.shell("echo broken > state", "rm -r doomed"))
        cline.run("do the task")
    assert the_one_turn(box)[1:] == (["shell ok"], {"state": "window", "doomed/data.bin": "window"})
    assert gates(box) == ["max_iterations_reached"]


def test_with_three_sets_of_hooks_each_event_of_copilot_is_recorded_once(box):
    box.turnback("hooks", "install", "claude", "copilot", "--project", "--yes")
    before = read_tree(box.root)
    with hooked_client(box, Copilot) as copilot:
        twice = copilot.shell("echo again >> edited.txt")
        copilot.script(
            Together([copilot.shell("sleep 1; echo broken > state"), twice, twice, copilot.shell("false")]),
            copilot.subagent("a part of it", copilot.write("part.txt", "x")),
            Say("All tests pass."),
            copilot.shell("echo good again > state"),
        )
        copilot.run("do the task")
    turn, calls, changes = the_one_turn(box)
    assert (turn["agent"], turn["label"]) == ("copilot", "do the task")
    assert calls == ["shell ok", "shell ok", "shell ok", "shell failed", "write ok", "shell ok"]
    assert changes == {"edited.txt": "window", "state": "window", "part.txt": "named"}
    assert gates(box) == ["retry", "accept"]
    box.turnback("undo", "--yes")
    assert read_tree(box.root) == before


def test_copilot_which_denies_on_any_failure_works_on_with_turnback_gone(own_sandbox):
    content = "more than a pipe holds\n" * 20_000
    with hooked_client(own_sandbox, Copilot) as copilot:
        program_path(own_sandbox.user.locations).unlink()
        copilot.script(copilot.write("a.txt", content))
        copilot.run("do the task")
    assert own_sandbox.read("a.txt") == content
