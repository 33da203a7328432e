"""Each adapter against its agent's contract. For Copilot, Cursor and DSH, that is the documented one."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnback import TurnbackError
from turnbackd.agents import ADAPTERS, adapter_for
from turnbackd.agents.events import CallEnd, JobEnd, Prompt, Reply, Stop, TurnEnd
from turnbackd.agents.payload import Payload

BEFORE_CALL = {
    "claude": "PreToolUse",
    "codex": "PreToolUse",
    "copilot": "PreToolUse",
    "dsh": "PreToolUse",
    "gemini": "BeforeTool",
    "cursor": "preToolUse",
    "pi": "tool_call",
    "qwen": "PreToolUse",
    "kimi": "PreToolUse",
    "cline": "tool_call",
    "goose": "PreToolUse",
    "opencode": "tool.execute.before",
}
EVENT_FIELDS = {"cline": "hookName", "goose": "event"}


def events(agent, name, **fields):
    return ADAPTERS[agent].read(Payload({"hook_event_name": name, **fields})).events


def call(agent, tool, arguments, **fields):
    shapes = {
        "pi": {"event": {"toolName": tool, "input": arguments}},
        "opencode": {"input": {"tool": tool}, "output": {"args": arguments}},
    }
    shape = shapes.get(agent, {"tool_name": tool, "tool_input": arguments})
    return events(agent, BEFORE_CALL[agent], **shape, **fields)[-1]


def output(agent, name, **reply):
    return ADAPTERS[agent].write(Payload({EVENT_FIELDS.get(agent, "hook_event_name"): name}), Reply(**reply))


@pytest.mark.parametrize(
    ("agent", "tool", "arguments", "kind", "paths"),
    [
        ("claude", "Edit", {"file_path": "/p/a"}, "write", ["/p/a"]),
        ("claude", "NotebookEdit", {"notebook_path": "/p/n.ipynb"}, "write", ["/p/n.ipynb"]),
        ("claude", "Write", {"file_path": "/p/a", "content": "*** Add File: b"}, "write", ["/p/a"]),
        ("claude", "Task", {"prompt": "explore"}, "read", []),
        ("claude", "mcp__fs__move", {"source": "a", "destination": "b"}, None, ["a", "b"]),
        ("claude", "mcp__fs__put", {"files": [{"content": "x", "path": "a"}, "b"]}, None, ["a", "b"]),
        ("cursor", "Delete", {"file_path": "/p/a"}, "delete", ["/p/a"]),
        ("cursor", "MCP:put", '{"path": "a"}', None, ["a"]),
        ("dsh", "edit", {"file_path": "a"}, "write", ["a"]),
        ("gemini", "replace", {"file_path": "a"}, "write", ["a"]),
        ("pi", "write", {"path": "@at.txt"}, "write", ["at.txt"]),
        ("pi", "write", {"path": "a\u202fb"}, "write", ["a b"]),
        ("pi", "edit", {"path": "file:///p/a%20b"}, "write", ["/p/a b"]),
        ("codex", "apply_patch", {"command": "*** Begin Patch\n*** Delete File: a\n"}, "delete", ["a"]),
        ("opencode", "write", {"filePath": "a\0b"}, "write", []),
    ],
)
def test_a_call_has_its_kind_and_paths(agent, tool, arguments, kind, paths):
    began = call(agent, tool, arguments)
    assert (began.kind, list(began.paths)) == (kind, paths)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_patch_names_each_file_in_its_headers_and_none_in_its_content(newline):
    lines = [
        "*** Begin Patch",
        "*** Add File: new file.txt",
        "+*** Delete File: quoted",
        "*** Update File: a",
    ]
    patch = newline.join([*lines, "*** Move to: /else/b", "@@", "-x", "*** Delete File: c", "*** End Patch"])
    expected = ("new file.txt", "a", "/else/b", "c")
    assert call("codex", "apply_patch", {"command": patch}).paths == expected
    assert call("opencode", "apply_patch", {"patchText": patch}).paths == expected
    assert call("cursor", "ApplyPatch", patch).paths == expected


def test_commands_and_addresses_are_carried():
    shell = call("gemini", "run_shell_command", {"command": "make", "dir_path": "sub"})
    assert (shell.command, shell.workdir) == ("make", "sub")
    assert call("codex", "shell", {"command": ["sh", "-c", "a b"]}).command == "sh -c 'a b'"
    assert (
        call("gemini", "web_fetch", {"prompt": "sum up https://example.com/a please"}).url
        == "https://example.com/a"
    )


def test_codex_calls_that_touch_no_local_file_claim_none():
    patch = {"command": "*** Begin Patch\n*** Add File: a\n"}
    remote = call("codex", "apply_patch", patch, tool_target_is_remote=True)
    assert (remote.kind, remote.paths) == ("read", ())
    assert events("codex", "PreToolUse", tool_name="apply_patch", tool_input=patch, review_only=True) == ()


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_subagent_neither_opens_nor_ends_a_turn(agent):
    assert events(agent, "UserPromptSubmit", prompt="go") == (Prompt("go"),)
    for name in ("UserPromptSubmit", "Stop", "Interrupt"):
        assert events(agent, name, prompt="go", agent_id="child") == ()
    assert events(agent, "SubagentStop", agent_id="child") == (JobEnd("child"),)


def test_ends_carry_outcome_output_and_exit_code():
    [failed] = events("claude", "PostToolUseFailure", tool_use_id="1", error="Exit code 3\noops")
    assert (failed.outcome, failed.exit_code, failed.output) == ("failed", 3, "Exit code 3\noops")
    assert events("claude", "PostToolUseFailure", is_interrupt=True)[0].outcome == "interrupted"
    [ran] = events("cursor", "postToolUse", tool_use_id="1", tool_output='{"exitCode": 2, "stdout": "no"}')
    assert ran == CallEnd(call="1", outcome="failed", output="no", exit_code=2)
    assert events("cursor", "postToolUseFailure", failure_type="permission_denied")[0].outcome == "denied"
    assert events("cursor", "stop", status="aborted") == (TurnEnd(interrupted=True),)
    assert events("claude", "Stop", last_assistant_message="all done") == (Stop(last_message="all done"),)


def test_cursor_is_recognised_behind_the_hooks_of_claude_code():
    assert adapter_for("claude", Payload({"cursor_version": "3.1"})).name == "cursor"
    assert adapter_for("claude", Payload({})).name == "claude"


@pytest.mark.parametrize("agent", ADAPTERS)
def test_with_nothing_to_say_no_adapter_allows(agent):
    assert output(agent, BEFORE_CALL[agent]) == ({} if agent == "cursor" else None)


def nested(decision):
    fields = {
        "hookEventName": "PreToolUse",
        "permissionDecision": decision,
        "permissionDecisionReason": "why",
    }
    return {"hookSpecificOutput": fields}


@pytest.mark.parametrize(
    ("agent", "deny", "ask"),
    [
        ("claude", nested("deny"), nested("ask")),
        ("dsh", nested("deny"), nested("ask")),
        ("codex", nested("deny"), None),
        ("gemini", {"decision": "deny", "reason": "why"}, None),
        ("cursor", {"permission": "deny", "user_message": "why", "agent_message": "why"}, None),
        ("pi", {"block": True, "reason": "why"}, {"block": True, "ask": True, "reason": "why"}),
    ],
)
def test_an_agent_that_cannot_ask_is_told_to_deny(agent, deny, ask):
    assert output(agent, BEFORE_CALL[agent], decision="deny", reason="why") == deny
    assert output(agent, BEFORE_CALL[agent], decision="ask", reason="why") == (ask or deny)
    assert ADAPTERS[agent].can_ask == bool(ask)


def test_sending_back_is_said_in_each_dialect():
    for agent, name in [("claude", "Stop"), ("codex", "Stop"), ("gemini", "AfterAgent")]:
        assert output(agent, name, send_back="tests fail") == {"decision": "block", "reason": "tests fail"}
    assert output("cursor", "stop", send_back="tests fail") == {"followup_message": "tests fail"}


def test_a_byte_order_mark_and_half_a_surrogate_pair_are_read():
    payload = Payload.parse(b'\xef\xbb\xbf{"prompt": "cut \\ud83d", "whole": "\\ud83d\\ude00"}')
    assert (payload.text("prompt"), payload.text("whole")) == ("cut \ufffd", "\U0001f600")


@pytest.mark.parametrize("data", [b"", b"[]", b"{", b"\xff\xfe", b"[" * 100_000])
def test_what_is_not_a_json_object_is_refused(data):
    with pytest.raises(TurnbackError, match="the payload is not"):
        Payload.parse(data)


FIELDS = (
    "tool_name tool_input tool_response prompt event input output args path command properties part error"
)
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "Bash", "write", "{", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS.split()), inner, max_size=5)
    ),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from(FIELDS.split()), JUNK, max_size=6))
def test_fields_of_any_type_give_events_that_json_can_hold(fields):
    names = [*BEFORE_CALL.values(), "AfterTool", "PostToolUse", "postToolUse", "tool_result", "chat.message"]
    for agent in ADAPTERS:
        for event in (event for name in names for event in events(agent, name, **fields)):
            values = [getattr(event, name) for name in event.__struct_fields__]
            assert json.dumps(values, ensure_ascii=False).encode()
