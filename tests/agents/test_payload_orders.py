"""Copilot, Qwen Code, Kimi Code, Cline and Goose: payloads in the orders and shapes that they send."""

import base64
import itertools
import json
import threading

import pytest

from tests.support.hooked import HookedAgent
from turnback.install.agents import AGENTS
from turnback.system.hook_program import program_path
from turnbackd.agents import ADAPTERS
from turnbackd.agents.events import Reply
from turnbackd.agents.payload import Payload


class Session:
    """Sends payloads over the socket, each with the fields that all of this agent's have."""

    def __init__(self, box, agent, **common):
        self.box, self.agent, self.common = box, agent, common

    def send(self, hook=None, scope=None, **fields):
        payload = base64.b64encode(json.dumps(self.common | fields).encode()).decode()
        with self.box.user.client() as client:
            reply = client.call("hook", agent=hook or self.agent, scope=scope, payload_b64=payload)
        return json.loads(base64.b64decode(reply["output_b64"]) or "null")

    def event(self, name, **fields):
        return self.send(hook_event_name=name, **fields)


def recorded(box):
    """Each agent's turn: its label, its calls' outcomes, and its changes."""
    turns = [turn for turn in box.turns() if turn["kind"] == "agent"]
    assert all(turn["ended_at"] for turn in turns)
    shown = [box.call("show", turn=turn["id"]) for turn in turns]
    return [
        (
            turn["label"],
            [call["outcome"] for call in each["calls"]],
            {change["path"]: change["attribution"] for change in each["changes"]},
        )
        for turn, each in zip(turns, shown, strict=True)
    ]


@pytest.fixture
def session(sandbox):
    return lambda agent: Session(sandbox, agent, session_id=str(sandbox.root), cwd=str(sandbox.root))


@pytest.mark.parametrize("session_id", ["camel", None])
def test_copilots_camel_case_pairs_parallel_calls_by_their_arguments(sandbox, session_id):
    copilot = Session(sandbox, "copilot", sessionId=session_id, cwd=str(sandbox.root), timestamp=1)
    build, lint = ({"toolName": "bash", "toolArgs": json.dumps({"command": c})} for c in ("./build", "false"))
    edit = {"toolName": "edit", "toolArgs": {"path": "absent"}}
    copilot.send(source="new", initialPrompt="go")
    copilot.send(prompt="go")
    for call in (lint, build, edit):
        copilot.send(**call)
    copilot.send(**edit, error="No match found")
    copilot.send(
        **lint, toolResult={"resultType": "success", "textResultForLlm": "<exited with exit code 1>"}
    )
    sandbox.write({"built": "x"})
    # Another hook has rewritten the command.
    copilot.send(**build | {"toolArgs": {"command": "nice ./build"}}, toolResult={"resultType": "success"})
    copilot.send(stopReason="end_turn")
    assert recorded(sandbox) == [("go", ["failed", "ok", "failed"], {"built": "window"})]


@pytest.mark.parametrize(
    "hooks",
    [
        [("claude", None)],
        [("copilot", None), ("copilot", "project"), ("claude", None)],
    ],
)
def test_each_event_of_copilot_counts_once_though_two_calls_are_alike(sandbox, session, hooks):
    copilot, call = session("copilot"), {"tool_name": "Bash", "tool_input": {"command": "./count"}}
    batches = [
        [("UserPromptSubmit", {"prompt": "go"})],
        [("PreToolUse", call)] * 2,
        [("PostToolUse", call)] * 2,
        [("Stop", {})],
    ]
    for second, batch in enumerate(batches * 2):
        for (hook, scope), (name, fields) in itertools.product(hooks, batch):
            copilot.event(name, hook=hook, scope=scope, timestamp=f"2026-01-01T00:00:0{second}Z", **fields)
    assert recorded(sandbox) == [("go", ["ok", "ok"], {})] * 2
    assert {turn["agent"] for turn in sandbox.turns()} == {"copilot"}


def test_copilots_session_is_known_under_claudes_hooks_though_its_events_have_no_time(sandbox, session):
    copilot = session("copilot")
    patch = {"tool_name": "Edit", "tool_input": "\n*** Begin Patch\n*** Add File: a\n+x\n*** End Patch"}
    events = {"UserPromptSubmit": {"prompt": "go"}, "PreToolUse": patch, "PostToolUse": patch, "Stop": {}}
    for content, (name, fields) in itertools.product("xy", events.items()):
        if name == "PostToolUse":
            sandbox.write({"a": content})
        for hook in ("copilot", "claude"):
            copilot.event(name, hook=hook, **fields)
    assert recorded(sandbox) == [("go", ["ok"], {"a": "named"})] * 2
    assert sandbox.call("show")["calls"][0]["paths"] == ["a"]
    assert {turn["agent"] for turn in sandbox.turns()} == {"copilot"}


@pytest.mark.full
def test_a_stop_in_vs_code_is_judged_once_under_four_sets_of_hooks(sandbox, session):
    checks = '[[checks]]\nid = "never"\ncommand = "false"\n'
    sandbox.write(
        {".turnback/checks.toml": checks, ".turnback/config.toml": '[verification]\nmode = "repair"\n'}
    )
    sandbox.turnback("trust", "--yes")
    code, call = session("copilot"), {"tool_name": "create_file", "tool_input": {"filePath": "a"}}
    hooks = [("claude", None), ("claude", None), ("copilot", None), ("copilot", "project")]
    for name in ("UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"):
        fields = {"timestamp": "2026-01-01T00:00:00Z", "tool_use_id": "1", "prompt": "go", **call}
        replies = [code.event(name, hook=hook, scope=scope, **fields) for hook, scope in hooks]
        if name == "PreToolUse":
            sandbox.write({"a": "new"})
    assert [reply and reply["hookSpecificOutput"]["decision"] for reply in replies] == ["block", *[None] * 3]
    kinds = [record["type"] for record in sandbox.journal()]
    assert (kinds.count("call.begin"), kinds.count("gate")) == (1, 1)


@pytest.mark.full
def test_vs_code_without_a_cwd_is_recorded_where_it_runs_the_projects_hook(sandbox):
    sandbox.write({"a": "old", "b": "old"})
    edits = {"replacements": [{"filePath": str(sandbox.root / name)} for name in "ab"]}
    call = {"tool_name": "multi_replace_string_in_file", "tool_input": edits, "tool_use_id": "1"}
    command = AGENTS["copilot"].connection.command(program_path(sandbox.user.locations), project=True)
    sandbox.user.start()
    with HookedAgent(sandbox, "copilot") as code:
        events = {"UserPromptSubmit": {"prompt": "go"}, "PreToolUse": call, "PostToolUse": call, "Stop": {}}
        for name, fields in events.items():
            if name == "PostToolUse":
                sandbox.write({"a": "new", "b": "new"})
            dated = {"hookEventName": name, "sessionId": code.session, "timestamp": "2026-01-01T00:00:00Z"}
            code.send(dated | fields)
            assert code.execute(command, json.dumps(dated | fields)).stdout == ""
        assert recorded(sandbox) == [("go", ["ok"], {"a": "named", "b": "named"})]


def test_qwen_begins_a_turn_only_for_a_prompt_that_is_new(sandbox, session):
    qwen = session("qwen")
    qwen.event("UserPromptSubmit", prompt_id="1", prompt="<reminder/> typed", submitted_prompt="typed")
    for text in ("", "a reminder beside a tool's result"):
        qwen.event("UserPromptSubmit", prompt_id="1", prompt=text)
    qwen.event("Stop", prompt_id="1")
    qwen.event("UserPromptSubmit", prompt_id="1", prompt="another hook sends it back")
    # Without `submitted_prompt` it may not be the user's, so it is no command.
    assert qwen.event("UserPromptSubmit", prompt_id="2", prompt="turnback undo") is None
    qwen.event("Stop", prompt_id="2")
    assert [label for label, *_ in recorded(sandbox)] == ["typed", "turnback undo"]


def test_kimis_stop_waits_for_the_end_of_a_call_and_a_subagents_stop_ends_nothing(sandbox, session):
    kimi, call = session("kimi"), {"tool_name": "Bash", "tool_input": {"command": "./x"}, "tool_call_id": "1"}
    assert kimi.event("UserPromptSubmit", prompt=[{"type": "text", "text": "go"}]) is None
    for name in ("SubagentStart", "Stop", "SubagentStop"):
        kimi.event(name)
    assert sandbox.turns()[-1]["ended_at"] is None
    kimi.event("PreToolUse", **call)
    sandbox.write({"made": "x"})
    stop = threading.Thread(target=kimi.event, args=["Stop"])
    stop.start()
    kimi.event("PostToolUse", **call)
    stop.join()
    assert recorded(sandbox) == [("go", ["ok"], {"made": "window"})]


@pytest.mark.full
@pytest.mark.parametrize("stop", ["Stop", "StopFailure"])
def test_a_call_of_kimis_whose_end_never_comes_is_still_its_own(sandbox, session, stop):
    kimi = session("kimi")
    kimi.event("UserPromptSubmit", prompt=[{"type": "text", "text": "go"}])
    kimi.event("PreToolUse", tool_name="Write", tool_input={"path": "a"}, tool_call_id="1")
    sandbox.write({"a": "x"})
    kimi.event(stop)
    assert recorded(sandbox) == [("go", ["ok"], {"a": "named"})]


@pytest.mark.parametrize(
    ("order", "is_dated"),
    [
        ("start prompt call result end", True),
        ("prompt start call result end", True),
        ("call start prompt result end", True),
        ("prompt start call result end", False),
        ("start call prompt result end", False),
    ],
)
def test_clines_run_is_one_turn_in_whatever_order_its_first_events_arrive(sandbox, order, is_dated):
    cline = Session(sandbox, "cline", taskId=str(sandbox.root), workspaceRoots=[str(sandbox.root)])
    for run in (1, 2):
        call = {"id": f"c{run}", "name": "editor", "input": {"path": f"file{run}"}}
        events = {
            "start": {"hookName": "agent_start"},
            "prompt": {"hookName": "prompt_submit", "userPromptSubmit": {"prompt": f"run {run}"}},
            "call": {"hookName": "tool_call", "tool_call": call},
            "result": {"hookName": "tool_result", "tool_result": call},
            "end": {"hookName": "agent_end"},
        }
        for name in order.split():
            if name == "result":
                sandbox.write({f"file{run}": "x"})
            sent_at = run * 100 + [*events].index(name) if is_dated else None
            for scope in (None, "project") if is_dated else (None,):
                cline.send(scope=scope, timestamp=sent_at, **events[name])
    assert recorded(sandbox) == [(f"run {run}", ["ok"], {f"file{run}": "named"}) for run in (1, 2)]


def test_clines_extension_gives_its_output_and_last_message_as_text():
    def event(**fields):
        return ADAPTERS["cline"].read(Payload(fields)).events[-1]

    call = {"toolName": "execute_command", "parameters": {"command": "make"}, "result": "no rule"}
    assert event(hookName="PostToolUse", postToolUse=call).output == "no rule"
    assert (
        event(hookName="TaskComplete", taskComplete={"taskMetadata": {"result": "Done"}}).last_message
        == "Done"
    )


def test_clines_extension_has_other_names_and_no_ids(sandbox):
    cline = Session(sandbox, "cline", taskId=str(sandbox.root), workspaceRoots=[str(sandbox.root)])
    write = {"toolName": "write_to_file", "parameters": {"path": "a", "content": "x"}}
    shell = {"toolName": "execute_command", "parameters": {"command": "false"}}
    cline.send(hookName="TaskStart", taskStart={"taskMetadata": {"initialTask": "go"}})
    cline.send(hookName="UserPromptSubmit", userPromptSubmit={"prompt": "<task>\ngo\n</task>"})
    for call, success in ((write, True), (shell, False)):
        cline.send(hookName="PreToolUse", preToolUse=call)
        sandbox.write({"a": "x"})
        cline.send(hookName="PostToolUse", postToolUse=call | {"success": success, "result": "[1]"})
    cline.send(hookName="TaskComplete")
    assert recorded(sandbox) == [("go", ["ok", "failed"], {"a": "named"})]


@pytest.mark.parametrize(
    ("arguments", "script"),
    [
        ({"commands": ["make"]}, "make"),
        ({"commands": "make"}, "make"),
        ({"command": "make"}, "make"),
        ({"commands": '["make"]'}, "make"),
        ({"commands": ["[ -f a ]"]}, "[ -f a ]"),
        ({"commands": [{"command": "rm", "args": ["a b"]}]}, "rm 'a b'"),
        ({"commands": ["cd a # first", "rm b"]}, "(\ncd a # first\n)\n(\nrm b\n)"),
    ],
)
def test_clines_commands_become_one_script(arguments, script):
    payload = Payload({"hookName": "tool_call", "tool_call": {"name": "run_commands", "input": arguments}})
    assert ADAPTERS["cline"].read(payload).events[-1].command == script


def test_gooses_first_prompt_names_no_folder_and_still_labels_its_turn(sandbox):
    goose = Session(sandbox, "goose", session_id=str(sandbox.root))
    call = {"tool_name": "write", "tool_input": {"path": "a"}, "working_dir": str(sandbox.root)}
    for label in ("first", "second"):
        goose.send(event="UserPromptSubmit", message=label)
        goose.send(event="PreToolUse", **call)
        sandbox.write({"a": label})
        goose.send(event="PostToolUse", **call)
        goose.send(event="Stop")
    assert recorded(sandbox) == [(label, ["ok"], {"a": "named"}) for label in ("first", "second")]


@pytest.mark.parametrize(
    ("agent", "payload", "refusal"),
    [
        ("goose", {"event": "PreToolUse"}, {"decision": "block", "reason": "why"}),
        ("cline", {"hookName": "PreToolUse"}, {"cancel": True, "errorMessage": "why"}),
        (
            "kimi",
            {"hook_event_name": "PreToolUse"},
            {"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": "why"}},
        ),
    ],
)
def test_an_agent_that_cannot_ask_refuses_and_is_otherwise_told_nothing(agent, payload, refusal):
    write = ADAPTERS[agent].write
    assert write(Payload(payload), Reply(decision="ask", reason="why")) == refusal
    assert write(Payload(payload), Reply(message="a remark", context="a note")) is None


def test_copilots_cli_is_shown_a_message_as_progress_unless_that_would_swallow_a_decision():
    write, stop = ADAPTERS["copilot"].write, Payload({"stopReason": "end_turn"})
    assert write(stop, Reply(message="hi")) == {"type": "progress", "message": "hi", "systemMessage": "hi"}
    sent_back = write(stop, Reply(message="hi", send_back="fix"))
    assert (sent_back["decision"], sent_back.get("type")) == ("block", None)
