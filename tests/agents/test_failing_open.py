"""With a real daemon that is stopped or hung, or a payload that makes no sense, the agent goes on."""

import base64
import json
import os
import signal
import sqlite3
from contextlib import closing

import pytest

from tests.support.hooked import HookedAgent
from tests.support.sandbox import wait_for
from turnbackd.agents import ADAPTERS


def dropped(box):
    return [each["message"] for each in box.call("status")["problems"] if each["kind"] == "dropped_events"]


def test_a_stopped_daemon_is_started_and_the_event_recorded(own_sandbox):
    with HookedAgent(own_sandbox) as agent:
        assert agent.prompt("wake up") is None
        assert own_sandbox.user.daemon_pid
        assert [turn["label"] for turn in own_sandbox.turns()] == ["wake up"]


@pytest.mark.full
def test_a_stop_is_kept_waiting_while_the_last_changes_are_recorded(own_sandbox):
    box, heard = own_sandbox, []
    box.user.locations.config_file.parent.mkdir(parents=True, exist_ok=True)
    box.user.locations.config_file.write_text('[verification]\nmode = "off"\n')
    with (
        HookedAgent(box.watch()) as agent,
        closing(sqlite3.connect(box.user.locations.objects_file)) as store,
    ):
        agent.prompt()
        store.execute("BEGIN IMMEDIATE")
        box.write({"slow to store": "1"})

        def release(method, params):
            heard.append(method)
            store.rollback()

        with box.user.client(on_notification=release) as client:
            stop = base64.b64encode(json.dumps(agent.payload("Stop")).encode()).decode()
            client.call("hook", agent="claude", payload_b64=stop)
    assert heard[0] == "progress"


def test_a_hung_daemon_is_passed_over_and_a_late_copy_is_no_before(own_sandbox):
    box, far = own_sandbox, own_sandbox.out / "far"
    far.write_text("old")
    with HookedAgent(box) as agent:
        agent.prompt()
        (box.user.locations.state_dir / "hook.stalled").touch()  # So that the hook waits only briefly.
        os.kill(box.user.daemon_pid, signal.SIGSTOP)
        call = agent.begin("Write", {"file_path": str(far)})
        far.write_text("half written")
        os.kill(box.user.daemon_pid, signal.SIGCONT)
        wait_for(lambda: box.call("show")["calls"])
        far.write_text("new")
        agent.end(call)
    assert call.reply is None
    [message] = dropped(box)
    assert "of claude" in message and "did not answer" in message
    assert not any(record.get("before") for record in box.journal())


def test_payloads_that_make_no_sense_are_passed_over_and_reported(own_sandbox):
    own_sandbox.user.start()
    unreadable = ["not JSON", "[]", "[" * 100_000]
    of_no_concern = ["", "{}", '{"hook_event_name": "Later", "session_id": 5}']
    with HookedAgent(own_sandbox) as agent:
        for name in ADAPTERS:
            replies = [agent.send(payload, name) for payload in unreadable + of_no_concern]
            assert replies == [{} if name == "cursor" else None] * len(replies)
    assert [message.partition(",")[0] for message in dropped(own_sandbox)] == [
        f"dropped 3 events of {name}" for name in sorted(ADAPTERS)
    ]
    assert "could not be read" in own_sandbox.turnback("status").stderr


def test_a_directory_that_makes_no_sense_is_passed_over(own_sandbox):
    with HookedAgent(own_sandbox) as agent:
        for cwd in (None, 5, "relative", "/no/such/folder", "/a\0b", "/" + "x" * 5000):
            assert agent.event("UserPromptSubmit", cwd=cwd) is None
            assert agent.begin("Bash", {"command": "true", "workdir": cwd}, cwd=cwd).reply is None
    assert own_sandbox.call("status")["workspaces"] == []


@pytest.mark.full
def test_a_huge_payload_with_a_byte_order_mark_is_recorded(sandbox, agent):
    fields = {"tool_name": "Write", "tool_input": {"file_path": "a", "content": "x" * 20_000_000}}
    assert agent.send("\ufeff" + json.dumps(agent.payload("PreToolUse", **fields)) + "\r\n") is None
    assert sandbox.call("show")["calls"][0]["paths"] == ["a"]


def test_the_hook_command_does_as_the_installed_hook_does(sandbox):
    payload = {"hook_event_name": "BeforeAgent", "session_id": "s", "cwd": str(sandbox.root), "prompt": "hi"}
    sandbox.user.start()
    assert sandbox.turnback("hook", "gemini", input=json.dumps(payload)).stdout == ""
    assert [turn["label"] for turn in sandbox.turns()] == ["hi"]
