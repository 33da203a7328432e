"""What the real DSH does only in a session that lasts, or only in its own way."""

import time

import pytest

from tests.support.clients import Dsh
from tests.support.dsh_web import web_session
from tests.support.hooked import hooked_client
from tests.support.model import Say, Tool
from tests.support.sandbox import wait_for

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

ASK = '[[audit.custom]]\nid = "builds"\ncommand = "sh"\naction = "ask"\nreason = "builds cost money"\n'


@pytest.fixture
def box(own_sandbox):
    own_sandbox.write({"a.txt": "one\n"})
    return own_sandbox


@pytest.fixture
def dsh(box):
    with hooked_client(box, Dsh) as client:
        yield client


def outcomes(box, turn):
    return [call["outcome"] for call in box.call("show", turn=turn)["calls"]]


def test_each_prompt_is_a_turn_and_the_users_command_undoes_one(box, dsh):
    with web_session(dsh) as session:
        dsh.script(dsh.write("first.txt", "1\n"), Say("done"))
        session.prompt("first")
        dsh.script(dsh.edit("a.txt", "one", "two"), Say("/turnback undo"))
        session.prompt("second")
        asked = len(dsh.model.requests)

        assert "restore  a.txt" in session.command("/turnback undo")
        assert box.read("a.txt") == "two\n"
        assert "Undid T2" in session.command("/turnback yes")
        assert (box.read("a.txt"), box.read("first.txt"), len(dsh.model.requests)) == ("one\n", "1\n", asked)

        dsh.script(dsh.shell("touch started; sleep 600"))
        with session.until_the_turn_ends():
            session.send("third")
            wait_for((box.root / "started").exists)
            session.interrupt()
        assert dsh.model.has_read("an undo or redo has changed")
        wait_for(lambda: box.turns()[-1]["ended_at"])
    assert [turn["label"] for turn in box.turns()] == ["first", "second", "undo T2", "third"]
    assert outcomes(box, "T4") == ["interrupted"]


def test_a_question_waits_for_the_user_whose_edits_meanwhile_are_their_own(box, dsh):
    box.user.configure(ASK)
    box.write({"build.sh": 'python3 -c "exec(input())" < steps\n', "steps": "open('built', 'w')\n"})
    dsh.script(dsh.shell("sh build.sh refused"), dsh.shell("sh build.sh"))
    with web_session(dsh, DSH_PERMISSION_MODE="workspace-write") as session, session.until_the_turn_ends():
        session.send("build it")
        question = session.question()
        assert "builds cost money" in question["payload"]["reason"]
        session.answer(question, "rejected")
        question = session.question()
        assert not (box.root / "built").exists()
        box.write({"a.txt": "mine\n"})
        time.sleep(1.5)  # The user goes back to the page.
        session.answer(question, "allowed-once")
    assert outcomes(box, "T1") == ["denied", "ok"]
    assert (box.root / "built").exists()
    box.turnback("undo", "--yes")
    assert (box.read("a.txt"), (box.root / "built").exists()) == ("mine\n", False)


def test_a_dsh_that_its_model_started_takes_no_command(box, dsh):
    dsh.script(dsh.shell("echo $DSH_SESSION_ID > a.txt"))
    dsh.run("work")
    session_id = box.read("a.txt").strip()
    assert session_id == box.turns()[0]["session"]
    with web_session(dsh, DSH_SESSION_ID=session_id) as session:
        assert "DSH_SESSION_ID shows" in session.command("/turnback undo T1")


def test_a_subagent_and_a_background_job_work_for_the_prompt_and_a_timeout_is_a_failure(box, dsh):
    dsh.model.subagents["the small task"] = [dsh.write("by-subagent", "x\n"), Say("helped")]
    dsh.script(
        Tool("subagent", {"description": "help", "prompt": "the small task", "run_in_background": False}),
        dsh.shell("sleep 600", timeoutMs=200),
        dsh.shell("echo '[exit code: 3]'"),
        dsh.shell("until [ -e go ]; do sleep 0.1; done; rm a.txt go", run_in_background=True),
        dsh.shell("touch go; while [ -e go ]; do sleep 0.1; done"),
    )
    dsh.run("do it all")
    [turn] = wait_for(lambda: [turn for turn in box.turns() if turn["ended_at"]])
    assert outcomes(box, turn["id"]) == ["ok", "ok", "failed", "ok", "ok", "ok"]
    box.turnback("undo", "--yes")
    assert [path.name for path in box.root.iterdir()] == ["a.txt"]
