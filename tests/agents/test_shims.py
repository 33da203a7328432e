"""The JavaScript plugins in Node, with stand-ins for their hosts."""

import pytest

from tests.support.npm import node_bin
from turnback.system.hook_program import program_path

pytestmark = pytest.mark.full

PLUGINS = {
    "dsh": ".dsh/turnback.mjs",
    "pi": ".pi/agent/extensions/turnback.js",
    "opencode": ".config/opencode/plugins/turnback.js",
}
# Each is a turn with one write, and throws if the plugin stands in its way.
HOSTS = {
    "dsh": """
        plugin.apply(host);
        const agent = { session: { header: { id: "s", cwd } } };
        const child = { session: { header: { id: "c", cwd, origin: "subagent", parentSession: "s" } } };
        const messages = [{ source: { kind: "user" }, content: [{ type: "text", text: "do it" }] }];
        const next = async () => ({ kind: "enter", messages });
        await on["agent/pre-step"]({ agent, messages }, next);
        await on["agent/pre-step"]({ agent: child, messages }, next);
        const exec = { agent: child, callId: "1", name: "write", arguments: { file_path: "a" } };
        assert.equal((await on["tools/pre-execute"](exec, next)).kind, "enter");
        writeFileSync("a", "new");
        await on["tools/post-execute"](exec, { content: [] }, next);
        await on["agent/turn-stopping"]({ agent: child });
        await on["agent/turn-stopping"]({ agent });
        const source = { kind: "plugin", plugin: "tool-jobs" };
        const notice = { source, content: [{ type: "text", text: "background job j finished" }] };
        await on["agent/pre-step"]({ agent, messages: [notice] }, next);
        await on["tools/pre-execute"]({ ...exec, agent, name: "job_output" }, next);
        await on["agent/turn-stopping"]({ agent });
    """,
    "pi": """
        plugin.default(host);
        const ctx = { cwd, sessionManager: { getSessionId: () => "s" } };
        assert.equal(await on.tool_call({ toolCallId: "1", toolName: "write", input: {} }, ctx), undefined);
        assert.equal(await on.tool_call({}, {}), undefined);
        writeFileSync("a", "new");
    """,
    "opencode": """
        const hooks = await plugin.Turnback({ directory: cwd });
        await hooks["tool.execute.before"]({ sessionID: "s", callID: "1", tool: "write" }, { args: {} });
        await hooks["tool.execute.before"]();
        writeFileSync("a", "new");
    """,
}
PRELUDE = """
import assert from "node:assert";
import { writeFileSync } from "node:fs";
const plugin = await import(process.argv[1]), cwd = process.cwd(), on = {};
const commands = { register: (command) => (on[`/${command.name}`] = command.handler) };
const inject = (_, use) => use({ commands });
const host = { on: (name, handler) => (on[name] = handler), registerCommand() {}, inject };
"""


def run_host(box, name, more=""):
    box.execute(
        node_bin() / "node",
        "--input-type=module",
        "-e",
        PRELUDE + HOSTS[name] + more,
        box.user.home / PLUGINS[name],
    )


def test_the_events_of_dsh_become_a_turn(own_sandbox):
    own_sandbox.write({"a": "old"})
    own_sandbox.turnback("hooks", "install", "dsh", "--yes")
    run_host(own_sandbox, "dsh")
    [turn] = own_sandbox.turns()
    assert (turn["agent"], turn["session"], turn["label"], bool(turn["ended_at"])) == (
        "dsh",
        "s",
        "do it",
        True,
    )
    own_sandbox.call("undo")
    assert own_sandbox.read("a") == "old"


def test_the_command_of_dsh_shows_the_plan_and_then_undoes(own_sandbox):
    own_sandbox.write({"a": "old"})
    own_sandbox.turnback("hooks", "install", "dsh", "--yes")
    typing = """
        const type = async (rawInput) => (await on["/turnback"]({ agent, rawInput })).text;
        assert.match(await type(" undo"), /^Undo T1/);
        assert.match(await type(" yes"), /^Undid T1/);
    """
    run_host(own_sandbox, "dsh", typing)
    assert own_sandbox.read("a") == "old"


@pytest.mark.parametrize("name", PLUGINS)
def test_with_turnback_uninstalled_the_call_goes_ahead(own_sandbox, name):
    own_sandbox.turnback("hooks", "install", name, "--yes")
    program_path(own_sandbox.user.locations).unlink()
    run_host(own_sandbox, name)
    assert own_sandbox.read("a") == "new"
