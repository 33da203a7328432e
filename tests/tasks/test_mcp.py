import asyncio
import json
import secrets

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters

from tests.support import partial_undo
from tests.support.npm import node_bin, npm_install
from tests.support.sandbox import PROGRAMS
from tests.support.tasks import AGENT_SETTINGS, FIX
from turnback.mcp.calling import as_text, bounded

TOOLS = {
    *("list_agents", "run_task_loop", "run_safe_task", "get_task_lineage", "export_task_evidence_pack"),
    *("get_safe_audit", "verify", "list_turns", "show_turn", "checkpoint", "undo_turn", "undo_call"),
    *("blame", "read_old_file", "judge_ask"),
}


@pytest.mark.full
def test_tools_report_progress_can_be_polled_and_keep_to_an_agents_rights(project):
    box, token, progress, answers = project.box, f"ghp_{secrets.token_hex(18)}", [], []
    box.write({".turnback/config.toml": "[mcp]\nmax_bytes = 3000\n"})
    with box.turn():
        box.write({f"{token}.txt": "", **{f"many/{number}": "private content" for number in range(300)}})

    async def note(done, total, message):
        progress.append(message)

    async def session():
        server = StdioServerParameters(
            command=str(PROGRAMS / "turnback"), args=["mcp"], env=box.env, cwd=box.root
        )
        async with Client(server) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments, progress_callback=note)
                answers.append(result.content[0].text)
                assert result.is_error == ("error" in result.structured_content)
                return result.structured_content

            project.script("echo private content; echo close > answer", FIX)
            task = await call("run_task_loop", goal="fix it", agent="script", wait_seconds=0)
            assert task["status"] == "running"
            task = await call("get_task_lineage", lineage_id=task["lineage_id"], wait_seconds=60)
            assert task["final_status"] == "accepted"
            assert (await call("verify", checks=["unit"]))["checks"][0]["state"] == "passed"

            for path in ("../elsewhere", ".env", "/etc/passwd"):
                assert (await call("run_safe_task", task="x", declaredFiles=[path]))["error"][
                    "kind"
                ] == "refused"
            shown = await call("show_turn", turn="T2")
            assert shown["truncated"]
            assert len(shown["changes"]) + shown["omitted"]["changes"] == 301
            assert "only the user" in (await call("undo_turn", turn="T3"))["notes"][0]
            assert (await call("undo_turn", turn="T3", dry_run=False))["error"]["kind"] == "forbidden"

    asyncio.run(session())
    assert any(message.startswith("Round 2") for message in progress)
    assert max(len(answer.encode()) for answer in answers) <= 3000
    assert not any(
        text in answer for answer in answers for text in (token, "private content", "the answer is")
    )


@pytest.mark.full
@pytest.mark.timeout(600)
def test_the_inspector_lists_and_calls_every_tool(own_project):
    project = own_project
    box, called = project.box, set()
    inspector = npm_install("@modelcontextprotocol/inspector@2.12.0") / "mcp-inspector"
    passed = [word for name in ("HOME", "TURNBACK_HOME", "OUT") for word in ("-e", f"{name}={box.env[name]}")]

    def ask(*arguments):
        command = [inspector, "--cli", PROGRAMS / "turnback", "mcp", *passed, *arguments]
        return json.loads(box.execute(*command, env={"PATH": f"{node_bin()}:{box.env['PATH']}"}).stdout)

    def call(tool, **arguments):
        called.add(tool)
        given = [word for name, value in arguments.items() for word in ("--tool-arg", f"{name}={value}")]
        result = ask("--method", "tools/call", "--tool-name", tool, *given)
        assert not result.get("isError"), result
        return result["structuredContent"]

    assert {tool["name"] for tool in ask("--method", "tools/list")["tools"]} == TOOLS
    assert {"name": "script", "installed": True, "source": "settings"} in call("list_agents")["agents"]
    project.script("echo close > answer", f"{FIX}; echo x >> notes", "echo y >> notes")
    task = call("run_task_loop", goal="fix: it", agent="script", scope_files='["answer"]', max_iterations=2)
    assert task["final_status"] == "accepted"
    assert len(call("get_task_lineage", lineage_id=task["lineage_id"])["rounds"]) == 2
    assert call("get_safe_audit", task_id=task["id"])["findings"][0]["rule"] == "task-out-of-scope"
    box.turnback("verify-pack", call("export_task_evidence_pack", lineage_id=task["lineage_id"])["path"])
    safe = call("run_safe_task", task="add a note", agent="script", declaredFiles='["notes"]')["safe_result"]
    assert [file["path"] for file in safe["files"]] == ["notes"]
    assert call("verify")["checks"][0]["state"] == "passed"
    box.write({"mine": ""})
    assert call("checkpoint", label="mine")["changes"] == 1
    assert [turn["id"] for turn in call("list_turns")["turns"]] == ["T4", "T3", "T2", "T1"]
    assert call("show_turn", turn="T1")["changes"][0]["path"] == "answer"
    assert [turn["id"] for turn in call("list_turns", changed_text="close")["turns"]] == ["T2", "T1"]
    assert [line["turn"] for line in call("blame", path="answer")["lines"]] == ["T2"]
    assert call("read_old_file", path="answer", after="T1")["text"] == "close\n"
    assert call("undo_turn", turn="T4")["details"][0]["action"] == "delete"
    its = {"agent": "other", "session": "s", "call": "tidy"}
    box.call("call.begin", **its, tool="sh", kind="shell", command="./tidy")
    box.write({"made": ""})
    box.call("call.end", **its)
    assert [each["path"] for each in call("undo_call", call="tidy")["details"]] == ["made"]
    assert (box.root / "mine").exists()
    box.user.configure(f'{AGENT_SETTINGS}[judge]\nbackend = "jev"\nurl = "http://127.0.0.1:1"\n')
    questions = '{"q": {"type": "noul", "instructions": "Is it?"}}'
    (request,) = call("judge_ask", state="it is", questions=questions, dry_run="true")["requests"]
    assert request["body"]["state"] == "it is"
    assert called == TOOLS


_JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=300),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=9), inner),
    max_leaves=30,
)


@given(st.dictionaries(st.text(max_size=9), _JSON), st.integers(256, 600))
@pytest.mark.full
def test_any_result_is_cut_to_fit_and_says_so(result, max_bytes):
    cut = bounded(result, max_bytes)
    assert len(as_text(cut).encode()) <= max_bytes
    assert cut["truncated"] or cut == result | {"truncated": False}


@pytest.mark.full
def test_what_is_not_back_comes_first_and_a_rename_is_one_step(sandbox):
    sandbox.watch(partial_undo.BEFORE)
    with sandbox.turn():
        sandbox.write(partial_undo.TURN)
    sandbox.write(partial_undo.LATER)

    async def plan():
        server = StdioServerParameters(
            command=str(PROGRAMS / "turnback"), args=["mcp"], env=sandbox.env, cwd=sandbox.root
        )
        async with Client(server) as client:
            return (await client.call_tool("undo_turn", {"turn": "T1"})).structured_content

    report = asyncio.run(plan())

    assert (report["complete"], report["not_back"]) == (False, 1)
    assert partial_undo.WAY_ON in report["hints"][0]
    lost, renamed = report["details"]
    assert (lost["path"], lost["outcome"]) == ("local.txt", "not_back")
    assert (renamed["action"], renamed["path"], renamed["to"]["path"]) == ("rename", "new.py", "old.py")
