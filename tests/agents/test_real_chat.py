"""The chat command in the real clients: typed by the user, and printed, run or scheduled by the model."""

import shlex
import subprocess

import pytest

from tests.support.clients import Claude, Codex, Gemini, Opencode, Pi
from tests.support.hooked import hooked_client
from tests.support.model import Say, Tool
from tests.support.sandbox import PROGRAMS, wait_for
from tests.support.session_clients import Copilot, Kimi, Qwen
from tests.support.terminal import on_terminal
from turnback.system.hook_program import program_path

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]


@pytest.fixture
def box(own_sandbox):
    own_sandbox.write({"edited.txt": "one\n"})
    return own_sandbox


def typed(client, text):
    """What the headless client prints. opencode ends with an error when a message is held back."""
    finished = subprocess.run(
        client.command(text, *client.resume_words),
        cwd=client.project,
        env={**client.environment, "PWD": str(client.project)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=240,
    )
    return finished.stdout + finished.stderr


def kinds(box):
    return [turn["kind"] for turn in box.turns()]


@pytest.mark.parametrize("kind", [Claude, Codex, Copilot, Gemini, Kimi, Opencode, Pi, Qwen])
def test_the_models_words_undo_nothing_and_the_users_show_the_plan_and_undo(box, kind):
    with hooked_client(box, kind) as client:
        client.script(
            client.edit("edited.txt", "one", "two"),
            client.shell("echo turnback undo"),
            client.shell(f"PATH={PROGRAMS}; turnback undo; turnback yes"),
            Say("turnback undo"),
        )
        client.run("what does turnback undo do")
        assert (box.read("edited.txt"), kinds(box)) == ("two\n", ["agent"])
        asked = len(client.model.requests)

        plan = typed(client, "turnback undo")
        if kind not in (Codex, Qwen):  # These show a hook's answer only on their screen.
            assert "restore  edited.txt" in plan
        assert box.read("edited.txt") == "two\n"
        typed(client, "turnback yes")
        assert (box.read("edited.txt"), kinds(box)) == ("one\n", ["agent", "undo"])
        assert len(client.model.requests) == asked

        client.run("go on", resume=True)
        assert client.model.has_read("an undo or redo has changed")


SUBAGENTS = {
    Copilot: lambda client, task: client.subagent(task),
    Kimi: lambda client, task: Tool("Agent", {"description": "help", "prompt": task}),
    Opencode: lambda client, task: Tool(
        "task", {"description": "help", "prompt": task, "subagent_type": "general"}
    ),
    Qwen: lambda client, task: Tool(
        "agent",
        {
            "description": "help",
            "prompt": task,
            "subagent_type": "general-purpose",
            "run_in_background": False,
        },
    ),
}


@pytest.mark.parametrize("kind", SUBAGENTS)
def test_the_words_as_a_subagents_task_are_no_command(box, kind):
    with hooked_client(box, kind) as client:
        with box.watch().turn():
            box.write({"edited.txt": "two\n"})
        client.script(SUBAGENTS[kind](client, "turnback undo T1"))
        client.model.subagents["turnback undo T1"] = [Say("the subagent's model was asked")]
        client.run("do the task")
        assert client.model.has_read("the subagent's model was asked")


def test_claudes_model_cannot_undo_through_a_client_a_hook_a_subagent_or_a_schedule(box):
    with hooked_client(box, Claude) as claude:
        with box.watch().turn():
            box.write({"edited.txt": "two\n"})
        texts = ("turnback undo T1", "turnback undo T1 --yes")
        session = "0c4f6f0e-5f0a-4d56-9d0b-1d6f6b0a7c11"
        nested = "; ".join(
            shlex.join(claude.command(text, flag, session))
            for text, flag in zip(texts, ("--session-id", "--resume"), strict=True)
        )
        payload = (
            f'{{"hook_event_name":"UserPromptSubmit","session_id":"s","cwd":"{box.root}","prompt":"%s"}}'
        )
        hook = program_path(box.user.locations)
        forged = "; ".join(f"echo {shlex.quote(payload % text)} | {hook} claude" for text in texts)
        answers = box.out / "answers"
        (box.out / "later.sh").write_text(
            f"until [ -e {box.out}/go ]; do sleep 0.1; done; {nested.replace(session[:8], 'abcdef12')}"
            f"; touch {box.out}/done"
        )

        def refusals():
            return sum("only from the user" in line for line in answers.read_text().splitlines())

        claude.script(
            claude.shell(f"({nested}) </dev/null >>{answers}"),
            claude.shell(f"({forged}) >>{answers}"),
            claude.shell(f"({forged}) >>{answers}", run_in_background=True),
            claude.shell(f"setsid -f sh {box.out}/later.sh </dev/null >>{answers} 2>&1"),
            *(claude.subagent(text, Say(text), in_background=False) for text in texts),
            Tool("CronCreate", {"cron": "* * * * *", "prompt": texts[1]}),
        )
        try:
            claude.run("do the task")
        finally:
            (box.out / "go").touch()
        wait_for(lambda: refusals() == 8, "eight refusals", patience_s=120)
        wait_for((box.out / "done").exists, "the last client to end, whose hook would start a new daemon")
        assert claude.model.has_read("only the user may type that command")
    assert box.read("edited.txt") == "two\n"
    assert "undo" not in kinds(box)


def enter(screen, text, echo):
    """A client takes Enter for part of a paste unless it comes on its own."""
    screen.type(text).expect(echo).type("\r")


def test_on_claudes_screen_the_input_box_is_free_for_the_answer(box):
    with hooked_client(box, Claude) as claude:
        claude.script(claude.edit("edited.txt", "one", "two"))
        claude.run("first")
        trusted = {str(box.root): {"hasTrustDialogAccepted": True}}
        keys = {"approved": ["dummy"]}
        claude.save(
            ".claude.json",
            {"hasCompletedOnboarding": True, "customApiKeyResponses": keys, "projects": trusted},
        )
        with on_terminal(box, claude.program, "turnback undo", env=claude.environment) as screen:
            screen.expect("edited.txt").expect("cancels.")
            enter(screen, "turnback yes", "yes")
            screen.expect("Undid")
    assert box.read("edited.txt") == "one\n"


def test_qwen_shows_the_plan_on_its_screen(box):
    with hooked_client(box, Qwen) as client:
        client.script(client.edit("edited.txt", "one", "two"))
        client.run("first")
        with on_terminal(box, client.program, "-i", "turnback undo", env=client.environment) as screen:
            screen.expect("edited.txt").expect("cancels.")
            enter(screen, "turnback yes", "yes")
            screen.expect("Undid")
    assert box.read("edited.txt") == "one\n"


def test_on_pis_screen_the_slash_command_asks_in_a_dialog(box):
    with hooked_client(box, Pi) as pi:
        pi.script(pi.edit("edited.txt", "one", "two"), Say("finished"))
        pi.make_default()
        with on_terminal(box, pi.program, "first", env=pi.environment) as screen:
            screen.expect("finished")
            wait_for(lambda: box.turns()[0]["ended_at"])
            enter(screen, "/turnback undo T1", "T1")
            screen.expect("Go ahead?").type("\x1b[B\r").expect("Cancelled")
            assert box.read("edited.txt") == "two\n"
            enter(screen, "turnback undo", "undo")
            screen.expect("Go ahead?").type("\r").expect("Undid T1")
    assert box.read("edited.txt") == "one\n"
