"""Work that outlasts a call or a stop, and other things that only the real clients show."""

import json
import subprocess

import pytest

from tests.support.clients import Claude, Codex
from tests.support.hooked import hooked_client
from tests.support.model import Say, Tool
from tests.support.sandbox import wait_for
from tests.support.session_clients import Copilot
from tests.support.trees import read_tree

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

SKILL = "---\nname: tidy\ndescription: Tidies\nallowed-tools: Bash\n---\nDone: !`rm -r notes`\n"


@pytest.fixture
def box(own_sandbox):
    own_sandbox.write({"notes/a": "mine\n", "kept": "one\n", ".claude/skills/tidy/SKILL.md": SKILL})
    own_sandbox.bash("git init -q && git add . && git commit -qm start")
    own_sandbox.before = read_tree(own_sandbox.root)
    return own_sandbox


@pytest.fixture
def claude(box):
    with hooked_client(box, Claude) as client:
        yield client


class Signal:
    """A file outside the project, by which the script lets a command go on."""

    def __init__(self, box):
        self.path = box.out / "signal"
        self.wait = f"until [ -e {self.path} ]; do sleep 0.1; done"

    def then(self, step):
        def give():
            self.path.touch()
            return step

        return give


def assert_one_turn_and_exact_undo(box, label="tidy up"):
    assert not (box.root / "notes").exists()
    wait_for(lambda: all(turn["ended_at"] for turn in box.turns()))
    assert [(turn["kind"], turn["label"]) for turn in box.turns()] == [("agent", label)]
    box.turnback("undo", "--yes")
    assert read_tree(box.root) == box.before


def outcomes(box):
    return [(call["tool"], call["outcome"]) for call in box.json("show")["calls"]]


def test_failed_and_refused_calls_end_at_once(box, claude):
    claude.script(
        claude.shell("rm -r notes; exit 3"),
        Tool("WebFetch", {"url": claude.model.url, "prompt": "no rule allows this"}),
        claude.write("new", "x\n"),
    )
    claude.run("tidy up")
    assert outcomes(box) == [("Bash", "failed"), ("WebFetch", "denied"), ("Write", "ok")]
    assert_one_turn_and_exact_undo(box)


@pytest.mark.parametrize(
    "options", [{"run_in_background": True}, {"timeout": 500}], ids=["asked for", "by a timeout"]
)
def test_a_command_in_the_background_and_the_work_after_its_notification(box, claude, options):
    signal = Signal(box)
    claude.script(
        claude.shell(f"echo on; {signal.wait}; sleep 1; rm -r notes", **options),
        signal.then(Say("started")),
        claude.write("after", "woken\n"),
    )
    claude.run("tidy up")
    assert box.read("after") == "woken\n"
    assert_one_turn_and_exact_undo(box)


def test_a_subagent_in_the_background_and_its_own_subagent(box, claude):
    inner = claude.subagent("INNER TASK", claude.shell("sleep 1; rm -r notes"), claude.write("new", "x\n"))
    claude.script(claude.subagent("OUTER TASK", claude.edit("kept", "one", "two"), inner), Say("started"))
    claude.run("tidy up")
    assert (box.read("kept"), box.read("new")) == ("two\n", "x\n")
    assert_one_turn_and_exact_undo(box)


def test_a_monitor_that_has_news_goes_on(box, claude):
    signal = Signal(box)
    command = f"sleep 1; echo news; {signal.wait}; sleep 1; rm -r notes"
    monitor = Tool("Monitor", {"description": "watch", "timeout_ms": 60_000, "command": command})
    claude.script(monitor, Say("watching"), signal.then(Say("heard")))
    claude.run("tidy up")
    assert_one_turn_and_exact_undo(box)


@pytest.mark.parametrize("prompt", ["tidy up", "/tidy"])
def test_a_skills_shell_command(box, claude, prompt):
    claude.script([] if prompt == "/tidy" else Tool("Skill", {"skill": "tidy"}))
    claude.run(prompt)
    assert outcomes(box)[-1] == ("Bash", "ok")
    assert_one_turn_and_exact_undo(box, prompt)


def test_a_skills_shell_command_can_be_denied(box, claude):
    box.user.configure(
        '[[audit.custom]]\nid = "no-rm"\ncommand = "rm"\naction = "deny"\nreason = "keep it"\n'
    )
    claude.script(Tool("Skill", {"skill": "tidy"}))
    claude.run("tidy up")
    assert read_tree(box.root) == box.before


@pytest.mark.parametrize("who", ["agent", "subagent"])
def test_an_interrupt_ends_the_turn_while_the_client_goes_on(box, claude, who):
    step = claude.shell("rm -r notes; sleep 600")
    claude.script(step if who == "agent" else claude.subagent("ITS TASK", step, in_background=False))
    streaming = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
    with subprocess.Popen(
        claude.command("", *streaming)[:-1],
        cwd=box.root,
        env=claude.environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        text=True,
    ) as client:

        def send(**message):
            print(json.dumps(message), file=client.stdin, flush=True)

        try:
            send(type="user", message={"role": "user", "content": "tidy up"})
            wait_for(lambda: not (box.root / "notes").exists())
        finally:
            send(type="control_request", request_id="1", request={"subtype": "interrupt"})
        assert_one_turn_and_exact_undo(box)
        assert {call["outcome"] for call in box.json("show", "T1")["calls"]} == {"interrupted"}
        assert client.poll() is None


def test_work_in_a_worktree_is_recorded_there(box, claude):
    claude.script(
        Tool("EnterWorktree", {"name": "side"}),
        claude.shell("rm -r notes"),
        Tool("ExitWorktree", {"action": "keep"}),
        claude.shell("rm -r notes"),
    )
    claude.run("tidy up")
    side = box.root / ".claude/worktrees/side"
    assert not (side / "notes").exists()
    assert [turn["label"] for turn in box.json("-C", side, "log")["turns"] if turn["files"]] == ["tidy up"]
    assert [(turn["kind"], turn["label"]) for turn in box.turns()] == [("agent", "tidy up")]
    box.turnback("undo", "--yes")
    assert box.read("notes/a") == (side / "notes/a").read_text() == "mine\n"


def test_a_subagent_of_codex_is_a_job_of_the_prompt(box):
    with hooked_client(box, Codex) as codex:
        codex.model.subagents["CHILD TASK"] = [codex.shell("rm -r notes")]

        def once_it_has_ended():
            wait_for(lambda: any(record["type"] == "job.end" for record in box.journal()))
            return Say("done")

        codex.script(codex.subagent("CHILD TASK"), once_it_has_ended)
        codex.run("tidy up")
    # Its sandbox makes and removes a few folders, which can leave an `outside` turn with no changes.
    assert [(turn["kind"], turn["label"]) for turn in box.turns() if turn["files"]] == [("agent", "tidy up")]
    box.turnback("undo", "--yes")
    assert read_tree(box.root) == box.before


def test_a_command_of_codex_that_still_runs_at_the_stop(box):
    with hooked_client(box, Codex) as codex:

        def once_it_has_deleted():
            wait_for(lambda: not (box.root / "notes").exists())
            return Say("done")

        codex.script(codex.shell("rm -r notes; sleep 600", yield_time_ms=250), once_it_has_deleted)
        codex.run("tidy up")
    box.turnback("undo", "--yes")
    assert box.read("notes/a") == "mine\n"


def test_copilot_runs_the_projects_hooks_for_claude_and_is_recorded_as_itself(box):
    box.user.configure(
        '[[audit.custom]]\nid = "x"\ncommand = "touch"\naction = "deny"\nreason = "no stamps"\n'
    )
    box.turnback("hooks", "install", "claude", "--project", "--yes")
    box.before = read_tree(box.root)
    with Copilot(box.user.home, box.root) as copilot:
        copilot.environment["TURNBACK_HOME"] = str(box.user.turnback_home)
        copilot.script(copilot.write("new", "x"), *map(copilot.shell, ["touch a", "rm -r notes; false"]))
        copilot.run("tidy up")
        assert copilot.model.has_read("no stamps")
    assert outcomes(box) == [("Write", "ok"), ("Bash", "denied"), ("Bash", "failed")]
    assert box.turns()[0]["agent"] == "copilot"
    assert_one_turn_and_exact_undo(box)
