"""Jobs, wake-ups and refusals in each agent's own terms, and hooks that one agent runs for another."""

import time

import pytest

from turnbackd.agents import adapter_for
from turnbackd.agents.events import Answer, JobEnd, Notification, Prompt, Reply
from turnbackd.agents.payload import Payload

DATED = {"timestamp": "2026-01-01T00:00:00Z"}


def events(agent, name, **fields):
    payload = Payload({"hook_event_name": name, **fields})
    return adapter_for(agent, payload).read(payload).events


def ended(agent, tool, response="", **arguments):
    return events(agent, "PostToolUse", tool_name=tool, tool_input=arguments, tool_response=response)


def notice(job, rest="<status>completed</status>"):
    return f"<task-notification>\n<task-id>{job}</task-id>\n{rest}\n</task-notification>"


def labels(sandbox):
    return [turn["label"] for turn in sandbox.turns() if turn["kind"] == "agent"]


def paths(sandbox, turn):
    return {change["path"]: change["attribution"] for change in sandbox.call("show", turn=turn)["changes"]}


def test_only_a_notification_of_an_end_ends_its_job():
    quoting = "<status>failed</status><summary>x</summary><result><task-id>z</task-id></result>"
    prompt = notice("a", "<event>hi</event>") + notice("b", quoting) + notice("c", "<status>running</status>")
    assert events("claude", "UserPromptSubmit", prompt=prompt) == (Notification(("a", "b", "c"), ("b",)),)


@pytest.mark.parametrize(
    ("agent", "tool", "response"),
    [
        ("claude", "Monitor", {"taskId": "j"}),
        ("claude", "Workflow", {"taskId": "j"}),
        ("codex", "spawn_agent", '{"agent_id": "j"}'),
        ("dsh", "bash", "started background job j"),
        ("dsh", "subagent", "started background subagent job j"),
    ],
)
def test_a_call_that_starts_a_job(agent, tool, response):
    assert ended(agent, tool, response)[-1].job == "j"


def test_a_call_that_ends_a_job():
    assert ended("claude", "TaskStop", task_id="j")[0] == JobEnd("j")
    assert ended("codex", "close_agent", target="j")[0] == JobEnd("j")
    assert ended("dsh", "job_output", "x\n[status: completed, exit code: 0]", job_id="j")[0] == JobEnd("j")
    assert JobEnd("j") not in ended("dsh", "job_output", "x\n[status: running]", job_id="j")
    assert not ended("claude", "TaskUpdate", {"taskId": "1"})[-1].job


def test_dsh_tells_exit_codes_and_notices_in_text():
    [end] = ended("dsh", "bash", "oops\n[exit code: 3]")
    assert (end.outcome, end.exit_code) == ("failed", 3)
    assert ended("dsh", "bash", "[exit code: 3] is what it printed")[0].outcome == "ok"
    woken = events("dsh", "Woken", notices="background job j (bash: make) finished", senders=[None, "c"])
    assert woken == (Notification(("j", "c"), ("j",)),)


def test_a_message_that_opencode_wrote_by_itself_is_no_prompt():
    report = {"text": "task ses_1a is done", "synthetic": True}
    assert events("opencode", "chat.message", output={"parts": [report]}) == (Notification(("ses_1a",)),)
    assert events("opencode", "chat.message", output={"parts": [report, {"text": "hi"}]}) == (Prompt("hi"),)


def test_cursor_tells_its_answer_apart_from_its_stop():
    assert events("cursor", "afterAgentResponse", text="All tests pass.") == (Answer("All tests pass."),)


def test_copilot_is_answered_in_both_of_its_dialects():
    payload = Payload({"hook_event_name": "PreToolUse", **DATED})
    output = adapter_for("claude", payload).write(payload, Reply(decision="deny", reason="no"))
    assert output["permissionDecision"] == output["hookSpecificOutput"]["permissionDecision"] == "deny"


def test_copilot_under_the_hooks_of_claude_is_recorded_once_as_itself(sandbox, agent):
    call = {"tool_name": "create_file", "tool_input": {"filePath": "a"}, "tool_use_id": "1", **DATED}
    for name, fields in [("UserPromptSubmit", {"prompt": "add a", **DATED}), ("PreToolUse", call)]:
        for _ in ("the user's hooks", "the project's"):
            agent.event(name, **fields)
    sandbox.write({"a": "new"})
    agent.event("PostToolUse", **call)
    agent.stop(**DATED)
    assert [(turn["agent"], turn["label"]) for turn in sandbox.turns()] == [("copilot", "add a")]
    assert (paths(sandbox, "T1"), len(sandbox.call("show")["calls"])) == ({"a": "named"}, 1)


@pytest.mark.parametrize(("due_in_s", "expected"), [(0, []), (3600, ["check it"])], ids=["due", "typed"])
def test_a_wake_up_is_more_of_the_prompt_that_scheduled_it(sandbox, agent, due_in_s, expected):
    crons = [{"id": "w", "prompt": "check it", "next_fire_at": int(time.time() + due_in_s) * 1000}]
    for prompt in ("keep watch", "another thing"):
        agent.prompt(prompt)
        agent.stop(session_crons=crons)
    agent.prompt("check it")
    agent.write("a", "new")
    agent.stop()
    assert labels(sandbox) == ["keep watch", "another thing", *expected]
    assert paths(sandbox, "T3" if expected else "T1") == {"a": "named"}


def test_a_refused_call_claims_nothing_once_its_batch_is_over(sandbox, agent):
    agent.prompt()
    call = agent.begin("Bash", {"command": "./build"})
    agent.event("PostToolBatch", tool_calls=[call.fields])
    sandbox.write({"mine": "typed"})
    agent.stop()
    assert paths(sandbox, "T1") == {}


def test_a_subagents_subagent_stays_with_the_first_prompt(sandbox, agent):
    agent.prompt("first")
    agent.end(agent.begin("Agent", {}), tool_response={"isAsync": True, "agentId": "outer"})
    agent.stop(background_tasks=[{"id": "outer", "status": "running"}])
    agent.prompt("second")
    with agent.call("Agent", {}, agent_id="outer"):
        agent.event("SubagentStart", agent_id="inner")
        agent.write("deep", "x", agent_id="inner")
        agent.event("SubagentStop", agent_id="inner")
    agent.write("own", "x")
    assert (paths(sandbox, "T1"), paths(sandbox, "T2")) == ({"deep": "named"}, {"own": "named"})


def test_notifications_out_of_order_each_wake_their_own_prompt(sandbox, agent):
    running = []
    for job in ("one", "two"):
        agent.prompt(job)
        agent.end(agent.begin("Bash", {"command": "sleep 9"}), tool_response={"backgroundTaskId": job})
        running.append({"id": job, "status": "running"})
        agent.stop(background_tasks=running)
    for job in ("two", "one"):
        running.pop()
        agent.prompt(notice(job))
        agent.write(job, "x")
        agent.stop(background_tasks=running)
    assert (paths(sandbox, "T1"), paths(sandbox, "T2")) == ({"one": "named"}, {"two": "named"})
    assert [bool(turn["ended_at"]) for turn in sandbox.turns()] == [True, True]


def test_a_job_outlasts_an_interrupt_and_reports_amid_the_next_prompt(sandbox, agent):
    agent.prompt("first")
    job = agent.begin("Bash", {"command": "sleep 9; echo x > late"})
    agent.end(job, tool_response={"backgroundTaskId": "j"})
    agent.event("Interrupt")
    agent.prompt("second")
    sandbox.write({"late": "x"})
    agent.prompt(notice("j"))
    agent.write("own", "x")
    agent.stop(background_tasks=[])
    assert labels(sandbox) == ["first", "second"]
    assert (paths(sandbox, "T1"), paths(sandbox, "T2")) == ({"late": "window"}, {"own": "named"})


def test_a_notification_after_an_interrupt_goes_on_with_the_jobs_prompt(sandbox, agent):
    agent.prompt("first")
    agent.end(agent.begin("Agent", {}), tool_response={"isAsync": True, "agentId": "a"})
    agent.stop(background_tasks=[{"id": "a", "status": "running"}])
    agent.prompt("second")
    agent.event("Interrupt")
    agent.event("SubagentStop", agent_id="a")
    agent.prompt(notice("a"))
    agent.write("after", "x")
    assert paths(sandbox, "T1") == {"after": "named"}


def test_a_writes_temporary_file_is_its_own_when_another_call_sees_it(sandbox, agent):
    agent.prompt()
    with agent.call("Write", {"file_path": "a"}):
        sandbox.write({"a.tmp.9531.b4a4fb": "new"})
        agent.shell("touch b", agent_id="other")
        (sandbox.root / "a.tmp.9531.b4a4fb").rename(sandbox.root / "a")
    agent.stop()
    assert [(turn["kind"], turn["files"]) for turn in sandbox.turns()] == [("agent", 2)]
