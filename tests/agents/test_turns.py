"""From an agent's events to turns and calls, through the installed hook and a real daemon."""

import json
import os

import pytest

from tests.support.hooked import HookedAgent
from tests.support.sandbox import PROGRAMS, wait_for
from tests.support.trees import read_tree


def credits(box, turn=None):
    return {change["path"]: change["attribution"] for change in box.call("show", turn=turn)["changes"]}


def outcomes(box, turn=None):
    return [call["outcome"] for call in box.call("show", turn=turn)["calls"]]


def end_reasons(box):
    return [record["reason"] for record in box.journal() if record["type"] == "turn.end"]


@pytest.mark.parametrize("name", ["claude", "cursor"])
def test_a_prompt_watches_the_repository_and_becomes_a_turn(sandbox, start_agent, name):
    sandbox.write({"src/a.py": "old\n", "b.txt": "b\n"})
    sandbox.bash("git init -q")
    before = read_tree(sandbox.root)
    agent = start_agent(name, cwd=sandbox.root / "src")
    agent.prompt("tidy up")
    agent.write("a.py", "new\n")
    agent.shell("rm ../b.txt")
    agent.stop()
    [turn] = sandbox.turns()
    assert (turn["agent"], turn["session"], turn["label"]) == (name, agent.session, "tidy up")
    assert turn["ended_at"]
    assert credits(sandbox) == {"src/a.py": "named", "b.txt": "window"}
    assert f"edited by {name.capitalize()}" in sandbox.turnback("show").stdout
    assert "(changed while `rm ../b.txt` ran)" in sandbox.turnback("undo", "--dry-run").stdout
    sandbox.call("undo")
    assert read_tree(sandbox.root) == before


def test_the_users_edit_between_calls_is_their_own(sandbox, agent):
    agent.prompt()
    agent.write("a", "agent")
    with agent.call("Read", {"file_path": str(sandbox.root / "mine")}):
        sandbox.write({"mine": "user"})
    agent.shell("touch b")
    agent.stop()
    sandbox.call("undo")
    assert set(read_tree(sandbox.root)) == {"", "mine"}


def test_an_announced_save_during_a_shell_call_is_the_users(sandbox, agent):
    agent.prompt()
    with agent.call("Bash", {"command": "make"}):
        sandbox.call("editor.saving", path="mine")
        sandbox.write({"mine": "user", "built": "agent"})
    assert credits(sandbox, "T1") == {"built": "window"}


def test_a_write_straight_after_the_users_save_is_the_agents(sandbox, agent):
    agent.prompt()
    sandbox.call("editor.saving", path="a")
    sandbox.write({"a": "user"})
    agent.write("a", "agent")
    sandbox.call("undo")
    assert sandbox.read("a") == "user"


def test_a_formatters_touch_up_belongs_to_the_write(sandbox, agent):
    agent.prompt()
    agent.write("a.py", "x=1")
    sandbox.write({"a.py": "x = 1\n"})
    agent.stop()
    assert [turn["kind"] for turn in sandbox.turns()] == ["agent"]


def test_files_outside_the_workspace_or_its_coverage_are_stored_first(own_sandbox):
    box, bashrc = own_sandbox, own_sandbox.user.home / ".bashrc"
    box.write({"node_modules/x/index.js": "old"})
    bashrc.write_text("mine\n")
    patch = (
        "*** Begin Patch\n*** Update File: ~/.bashrc\n*** Delete File: node_modules/x/index.js\n*** End Patch"
    )
    with HookedAgent(box, "codex") as agent:
        agent.prompt()
        with agent.call("apply_patch", {"command": patch}):
            bashrc.write_text("theirs\n")
            box.write({"node_modules/x/index.js": None})
        agent.stop()
    box.call("undo")
    assert (bashrc.read_text(), box.read("node_modules/x/index.js")) == ("mine\n", "old")


def test_an_interrupt_ends_the_call_and_what_follows_is_the_users(sandbox, start_agent):
    agent = start_agent("codex")
    agent.prompt()
    agent.begin("Bash", {"command": "slow"})
    sandbox.write({"half": "done"})
    agent.event("Interrupt")
    sandbox.write({"mine": "user"})
    assert (credits(sandbox, "T1"), outcomes(sandbox, "T1")) == ({"half": "window"}, ["interrupted"])


def test_a_failed_call_keeps_what_it_did(sandbox, agent):
    agent.prompt()
    call = agent.begin("Bash", {"command": "touch half; false"})
    sandbox.write({"half": ""})
    agent.end(call, "PostToolUseFailure", error="Exit code 1")
    assert (credits(sandbox), outcomes(sandbox)) == ({"half": "window"}, ["failed"])


def test_what_changes_after_a_silently_denied_call_is_unsure(sandbox, agent):
    agent.prompt()
    agent.begin("Bash", {"command": "denied by the user"})
    sandbox.write({"mine": "user"})
    assert sandbox.json("undo", "--yes", status=3)["stops"][0]["kind"] == "unsure"
    agent.prompt("something else")
    assert (credits(sandbox, "T1"), outcomes(sandbox, "T1")) == ({"mine": "unsure"}, ["lost"])
    assert end_reasons(sandbox) == ["next-prompt"]


def test_a_denied_call_does_not_cast_doubt_on_later_calls(sandbox, agent):
    sandbox.write({"generate": "touch a b"})
    agent.prompt()
    agent.begin("Bash", {"command": "denied"})
    agent.begin("Write", {"file_path": str(sandbox.root / "a")})
    agent.shell("sh generate")
    agent.stop()
    assert credits(sandbox) == {"a": "window", "b": "window"}


def test_a_denied_write_does_not_take_another_sessions_change(sandbox, start_agent):
    sandbox.write({"generate": "touch a"})
    one, other = start_agent(), start_agent()
    one.prompt()
    one.begin("Write", {"file_path": str(sandbox.root / "a")})
    other.prompt()
    other.shell("sh generate")
    one.stop()
    assert credits(sandbox, "T2") == {"a": "unsure"}


def test_a_write_beside_another_sessions_shell_is_the_writers_alone(sandbox, start_agent):
    one, other = start_agent(), start_agent()
    one.prompt()
    other.prompt()
    with other.call("Bash", {"command": "pytest a"}):
        one.write("a", "one")
    assert (credits(sandbox, "T1"), credits(sandbox, "T2")) == ({"a": "named"}, {})


def test_a_shell_that_plainly_writes_a_file_shares_it_with_the_call_that_names_it(sandbox, start_agent):
    one, other = start_agent(), start_agent()
    one.prompt()
    other.prompt()
    with one.call("Edit", {"file_path": str(sandbox.root / "a")}):
        other.shell("echo theirs >> a")
    assert credits(sandbox, "T1") == credits(sandbox, "T2") == {"a": "unsure"}


def test_a_call_that_is_reported_as_denied_is_not_credited_with_the_users_edit(sandbox, start_agent):
    agent = start_agent("cursor")
    agent.prompt()
    call = agent.begin("Bash", {"command": "make"})
    sandbox.write({"mine": "typed while the question was on the screen"})
    assert list(credits(sandbox)) == ["mine"]
    agent.end(call, "PostToolUseFailure", failure_type="permission_denied")
    assert (credits(sandbox), outcomes(sandbox)) == ({"mine": "unsure"}, ["denied"])


def test_shells_of_one_session_may_overlap_but_those_of_two_are_unsure(sandbox, start_agent):
    sandbox.write({"generate": "touch $1"})
    one, other = start_agent(), start_agent()
    one.prompt()
    other.prompt()
    with one.call("Bash", {"command": "first"}):
        one.shell("sh generate sure")
        other.shell("sh generate shared")
        other.shell("touch plain")
    assert credits(sandbox, "T1") == {"sure": "window", "shared": "unsure"}
    assert credits(sandbox, "T2") == {"shared": "unsure", "plain": "window"}


def test_a_call_that_reuses_an_open_calls_id_is_a_call_of_its_own(sandbox, agent):
    (sandbox.out / "far").write_text("old")
    agent.prompt()
    agent.begin("Write", {"file_path": str(sandbox.root / "denied")}, tool_use_id="0")
    agent.write(sandbox.out / "far", "new", tool_use_id="0")
    assert outcomes(sandbox) == ["lost", "ok"]
    sandbox.call("undo")
    assert (sandbox.out / "far").read_text() == "old"


def test_the_turn_of_a_crashed_agent_ends(sandbox, agent):
    agent.prompt()
    agent.begin("Bash", {"command": "work"})
    sandbox.write({"half": "done"})
    agent.process.kill()
    assert wait_for(lambda: end_reasons(sandbox)) == ["gone"]
    sandbox.write({"mine": "user"})
    assert (credits(sandbox, "T1"), credits(sandbox, "T2")) == ({"half": "unsure"}, {"mine": "outside"})


def test_a_turn_goes_on_across_a_restart_of_the_daemon(own_sandbox):
    with HookedAgent(own_sandbox) as agent:
        agent.prompt()
        with agent.call("Bash", {"command": "work"}):
            own_sandbox.user.stop()
            own_sandbox.write({"meanwhile": "x"})
        agent.write("later", "x")
        agent.stop()
    assert (len(own_sandbox.turns()), outcomes(own_sandbox, "T1")) == (1, ["ok", "ok"])


def test_work_after_the_stop_belongs_to_the_same_prompt_unless_that_was_undone(sandbox, agent):
    agent.prompt()
    agent.write("a", "1")
    agent.stop()
    agent.write("sent back by another hook", "2")
    agent.stop()
    agent.write("by a subagent", "3", agent_id="child", prompt_id="its own")
    assert [turn["files"] for turn in sandbox.turns()] == [3]
    sandbox.call("undo")
    agent.write("b", "4")
    assert [(turn["kind"], turn["files"]) for turn in sandbox.turns()] == [
        ("agent", 3),
        ("undo", 3),
        ("agent", 1),
    ]
    assert "an undo or redo has changed" in json.dumps(agent.prompt())


def test_calls_with_no_prompt_are_grouped_by_the_gap(sandbox, agent):
    agent.write("a", "1")
    agent.write("b", "2")
    assert [turn["files"] for turn in sandbox.turns()] == [2]
    sandbox.write({".turnback/config.toml": "turn_gap_ms = 0\n"})
    wait_for(lambda: sandbox.turns()[0]["ended_at"])
    agent.write("c", "3")
    agent.write("d", "4")
    assert [turn["files"] for turn in sandbox.turns() if turn["kind"] == "agent"][1:] == [1, 1]


@pytest.mark.parametrize("name", ["claude", "cursor"])
def test_the_agent_is_told_once_which_files_were_taken_back(sandbox, start_agent, name):
    agent = start_agent(name)
    agent.prompt()
    agent.write("a.txt", "1")
    agent.stop()
    sandbox.call("undo")

    def next_turn():
        return json.dumps([agent.prompt(), agent.end(agent.begin("Read", {})), agent.stop()])

    assert next_turn().count("a.txt") == 1
    assert "a.txt" not in next_turn()


def test_cursor_with_the_hooks_of_claude_code_too_is_recorded_once(sandbox, start_agent):
    agent = start_agent("cursor")
    send_once = agent.send
    agent.send = lambda payload: [send_once(payload, hook) for hook in ("claude", "cursor")]
    agent.prompt()
    agent.write("a", "1")
    agent.write("b", "1", tool_use_id=None)
    assert agent.stop() == [{}, {}]
    assert [turn["agent"] for turn in sandbox.turns()] == ["cursor"]
    assert outcomes(sandbox) == ["ok", "ok"]


def test_hooks_of_both_the_user_and_the_project_record_once(sandbox, start_agent):
    agent = start_agent("codex")
    send_once = agent.send
    agent.send = lambda payload: [send_once(payload) for _ in range(2)]
    agent.prompt()
    agent.shell("touch a")
    agent.stop()
    assert (len(sandbox.turns()), outcomes(sandbox)) == (1, ["ok"])


def test_settings_give_unknown_tools_their_kind(own_sandbox):
    box, far = own_sandbox, own_sandbox.out / "far"
    box.user.configure('[tools]\n"mcp__fs__*" = "read"\nmcp__fs__put = "write"\nBash = "read"\n')
    far.write_text("old")
    with HookedAgent(box) as agent:
        agent.prompt()
        for tool in ("mcp__fs__get", "mcp__fs__put", "mcp__other", "Bash"):
            with agent.call(tool, {"path": str(far)}):
                if tool == "mcp__fs__put":
                    far.write_text("new")
        assert [call["kind"] for call in box.call("show")["calls"]] == ["read", "write", "other", "shell"]
    box.call("undo")
    assert far.read_text() == "old"


def test_a_command_run_elsewhere_watches_nothing_new(sandbox, agent):
    agent.prompt()
    agent.shell("touch a", cwd=str(sandbox.out))
    assert credits(sandbox) == {"a": "window"}
    assert sandbox.call("status", workspace=sandbox.out)["workspace"] is None


def test_work_in_a_linked_worktree_is_a_turn_there(sandbox, agent):
    sandbox.write({"a": "old"})
    sandbox.bash("git init -q && git add . && git commit -qm start")
    agent.prompt("work apart")
    agent.shell("git worktree add -q .claude/worktrees/x")
    agent.cwd = worktree = sandbox.root / ".claude/worktrees/x"
    agent.shell("echo new > a", agent_id="child")
    agent.stop()
    [turn] = sandbox.call("log", workspace=worktree)["turns"]
    assert (turn["session"], turn["label"], bool(turn["ended_at"])) == (agent.session, "work apart", True)
    sandbox.call("undo", workspace=worktree)
    assert (worktree / "a").read_text() == "old"


def test_home_is_never_watched_but_work_on_a_watched_project_is_recorded(own_sandbox):
    box = own_sandbox.watch({"a": "old"})
    with HookedAgent(box, cwd=box.user.home) as agent:
        agent.prompt("from home")
        agent.write(box.root / "a", "new")
        agent.stop()
    status = box.call("status")
    assert {each["root"]: each["files"] for each in status["workspaces"]} == {
        str(box.root): 1,
        str(box.user.home): 0,
    }
    assert status["problems"] == []
    assert [(turn["label"], turn["files"]) for turn in box.turns()] == [("from home", 1)]


def test_a_folder_that_the_user_unwatched_stays_so(sandbox, agent):
    sandbox.watch().call("unwatch")
    assert agent.prompt() is None
    agent.write("a", "1")
    assert sandbox.call("status")["workspace"] is None


def test_under_run_each_change_is_recorded_once(sandbox, start_agent):
    with start_agent(wrapper=[PROGRAMS / "turnback", "run", "--"]) as agent:
        agent.prompt()
        agent.write("a", "1")
        agent.shell("touch b")
        agent.stop()
        sandbox.write({"mine": "user"})
    assert {turn["kind"]: turn["files"] for turn in sandbox.turns()} == {"run": 0, "agent": 2, "outside": 1}
    assert credits(sandbox, "T2") == {"a": "named", "b": "window"}


def test_what_an_agent_wraps_in_run_is_its_own_work(sandbox, agent):
    agent.prompt()
    agent.shell("turnback run -- touch a")
    agent.stop()
    assert credits(sandbox, "T1") == {"a": "window"}
    sandbox.call("undo")
    assert not (sandbox.root / "a").exists()


@pytest.mark.parametrize("is_running", [True, False])
def test_a_command_of_codex_that_outlasts_the_stop_keeps_its_paths(sandbox, start_agent, is_running):
    sandbox.write({"notes/a": "mine"})
    agent, go = start_agent("codex"), sandbox.out / "go"
    os.mkfifo(go)
    command = f"read line < {go}; rm -r notes"
    agent.prompt()
    agent.begin("Bash", {"command": command})
    if is_running:
        agent.start(command)
    agent.stop()
    sandbox.write({"typed": "by the user"})
    if is_running:
        go.write_text("go\n")
        wait_for(lambda: sandbox.turns()[0]["ended_at"], "the turn to end with the command")
    else:
        sandbox.write({"notes": None})
    assert credits(sandbox, "T1") == {"notes/a": "window" if is_running else "unsure"}
