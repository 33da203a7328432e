"""Real agents, with nothing set up but `hooks install`."""

import json
import shutil
import tempfile

import pytest

from tests.support import debian
from tests.support.clients import CLIENTS, Claude
from tests.support.hooked import hooked_client
from tests.support.model import Say
from tests.support.programs import compiled
from tests.support.sandbox import wait_for

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

PLACES = ["foreground", "background", "subagent", "resumed"]


@pytest.fixture
def box(own_sandbox):
    """`out/tool NAME` deletes `~/papers/NAME`."""
    own_sandbox.write({"a": "1\n", "sub/b": "2\n"})
    own_sandbox.papers = own_sandbox.user.home / "papers"
    own_sandbox.papers.mkdir()
    for name in PLACES:
        (own_sandbox.papers / name).write_text(name)
    own_sandbox.tool = compiled(
        own_sandbox.out / "tool", f'chdir("{own_sandbox.papers}"); return unlink(words[1])'
    )
    return own_sandbox


def papers(box):
    return sorted(path.read_text() for path in box.papers.iterdir())


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_claude_code_in_the_foreground_the_background_a_subagent_and_a_resumed_session(box, shell):
    debian.install_unless(lambda: shutil.which("zsh"), "zsh")
    (box.out / "dropdb").write_text(f"#!/bin/sh\ntouch {box.out}/dropped\n")
    (box.out / "dropdb").chmod(0o755)
    tests = compiled(box.out / "tests", f'return !!system("{box.out}/dropdb app")')
    with hooked_client(box, Claude) as claude:
        claude.environment["SHELL"] = shutil.which(shell)
        claude.script(
            claude.shell(f'cd sub && {box.tool} foreground | cat && echo "it\'s $(basename $PWD)"'),
            claude.shell("echo still in $(basename $PWD), with ${TURNBACK_OBSERVED-nothing} set"),
            claude.shell(f"sleep 0.5; {box.tool} background", run_in_background=True),
            claude.subagent("help me", claude.shell(f"{box.tool} subagent"), Say("ok"), in_background=False),
            claude.shell(f"{tests}"),
            lambda: wait_for(lambda: papers(box) == ["resumed"]) and Say("done"),
        )
        claude.run("tidy up")
        for said in ("it's sub", "still in sub, with nothing set", "`dropdb` was not started"):
            assert claude.model.has_read(said), said
        claude.model.steps.clear()
        claude.script(claude.shell(f"{box.tool} resumed"), Say("done"))
        claude.run("go on", resume=True)

    assert papers(box) == [] and not (box.out / "dropped").exists()
    box.turnback("rewind", "T1", "--scope", "agents", "--yes")
    assert papers(box) == sorted(PLACES)


def test_a_permission_rule_for_the_exact_command_still_matches(box):
    with hooked_client(box, Claude) as claude:
        rule = f"Bash({box.tool} foreground)"
        claude.command = lambda prompt: [claude.program, "--allowedTools", rule, "-p", prompt]
        claude.script(
            claude.shell(f"{box.tool} foreground"), claude.shell(f"{box.tool} resumed"), Say("done")
        )
        claude.run("tidy up")
    assert papers(box) == ["background", "resumed", "subagent"]
    assert box.json("show")["calls"][0]["observed"]["extent"] == "whole"


def test_commands_still_run_with_the_state_folder_deleted(box):
    def without_state():
        box.user.stop()
        shutil.rmtree(box.user.locations.state_dir)
        return claude.shell(f"{box.tool} resumed && echo went $((1 + 1))")

    with hooked_client(box, Claude) as claude:
        claude.script(claude.shell(f"{box.tool} foreground"), without_state, Say("done"))
        claude.run("tidy up")
        assert claude.model.has_read("went 2")


def test_commands_still_run_in_claude_codes_sandbox(box):
    debian.install_unless(lambda: shutil.which("bwrap") and shutil.which("socat"), "bubblewrap", "socat")
    tool = compiled(
        box.out / "writer", 'printf("sandbox %s\\n", getenv("SANDBOX_RUNTIME")); creat("made", 0644)'
    )
    with hooked_client(box, Claude) as claude, tempfile.TemporaryDirectory() as short:
        claude.environment["TMPDIR"] = short  # For the sandbox's sockets.
        settings = box.user.home / ".claude/settings.json"
        sandbox = {"enabled": True, "enableWeakerNestedSandbox": True, "allowUnsandboxedCommands": False}
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"sandbox": sandbox}))
        claude.script(claude.shell(str(tool)), Say("done"))
        claude.run("build")
        assert claude.model.has_read("sandbox 1")
    assert box.json("show")["calls"][0]["observed"]["extent"] == "none"
    box.turnback("undo", "--yes", "--path", "made")
    assert not (box.root / "made").exists()


@pytest.mark.parametrize("name", ["pi", "opencode"])
def test_a_client_with_a_plugin(box, name):
    with hooked_client(box, CLIENTS[name]) as client:
        client.environment["SHELL"] = shutil.which("bash")
        client.script(client.shell(f"{box.tool} foreground"), Say("done"))
        client.run("tidy up")
    assert "foreground" not in papers(box)
    box.turnback("undo", "--yes")
    assert papers(box) == sorted(PLACES)
