"""The real clients under hooks that a project shares, and on a machine where Turnback is missing."""

import pytest

from tests.support.clients import CLIENTS
from tests.support.hooked import hooked_client
from tests.support.sandbox import PROGRAMS, wait_for
from tests.support.session_clients import SESSION_CLIENTS, Goose
from tests.support.terminal import on_terminal
from turnback.install.agents import AGENTS
from turnback.system.hook_program import program_path

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

EVERY_CLIENT = {**CLIENTS, **SESSION_CLIENTS}
NOTICE = "Turnback is not installed here"


@pytest.mark.parametrize("name", [name for name in EVERY_CLIENT if AGENTS[name].can_share])
def test_shared_hooks_record_a_colleague_and_record_once_beside_their_own(own_sandbox, name):
    box = own_sandbox
    box.bash("git init -q; mkdir -p ~/.local/bin")
    (box.user.home / ".local/bin/turnback").symlink_to(PROGRAMS / "turnback")
    with EVERY_CLIENT[name](box.user.home, box.root) as client:
        client.environment["TURNBACK_HOME"] = str(box.user.turnback_home)
        client.trust_project()
        for prompt, flags in (("shared", ["--shared"]), ("both", [])):
            box.turnback("hooks", "install", name, *flags, "--yes")
            client.script(client.shell(f"echo 1 > {prompt}"))
            client.run(prompt)
    wait_for(lambda: all(turn["ended_at"] for turn in box.turns()))
    turns = [turn for turn in box.turns() if turn["kind"] == "agent"]
    assert [(turn["agent"], turn["label"], turn["files"]) for turn in turns] == [
        (name, "shared", 1),
        (name, "both", 1),
    ]
    assert [len(box.call("show", turn=turn["id"])["calls"]) for turn in turns] == [1, 1]


@pytest.mark.parametrize("name", [name for name in EVERY_CLIENT if name != "goose"])
def test_with_turnback_gone_the_agent_still_works_and_it_is_said(own_sandbox, name):
    with hooked_client(own_sandbox, EVERY_CLIENT[name]) as client:
        program_path(own_sandbox.user.locations).unlink()
        client.script(client.write("a.txt", "written\n"), client.shell("true"))
        finished = client.run("do the task")
        shown = (finished.stdout + finished.stderr).count(NOTICE)
        heard = str(client.model.requests[-1]).count(NOTICE)
    assert own_sandbox.read("a.txt") == "written\n"
    assert max(shown, heard) == 1, (shown, heard)


def test_goose_says_it_only_on_its_screen(own_sandbox):
    with hooked_client(own_sandbox, Goose) as goose:
        program_path(own_sandbox.user.locations).unlink()
        with on_terminal(own_sandbox, goose.program, "session", env=goose.environment) as screen:
            screen.expect(NOTICE)
