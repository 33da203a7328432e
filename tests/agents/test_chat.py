"""Undo from inside the chat, through the installed hook."""

import base64
import json
import os
import shlex
import signal
import sys
import time

import pytest

from tests.support import partial_undo
from tests.support.hooked import HookedAgent
from tests.support.sandbox import wait_for
from turnback.hook import UNANSWERED, held_command
from turnback.system.hook_program import program_path
from turnbackd.agents import ADAPTERS
from turnbackd.agents.events import Reply
from turnbackd.agents.payload import Payload

full = pytest.mark.full


def say(agent, text):
    """Turnback's answer, which must have kept the prompt from the model."""
    reply = agent.prompt(text)
    assert reply["decision"] == "block"
    return reply["reason"]


def work(agent, prompt, files):
    reply = agent.prompt(prompt)
    for path, content in files.items():
        agent.write(path, content)
    agent.stop()
    return reply


@pytest.fixture
def edited(sandbox, agent):
    """An agent that has changed `a` from old to new in T1."""
    sandbox.watch({"a": "old\n"})
    work(agent, "change it", {"a": "new\n"})
    return agent


def test_the_plan_is_shown_then_applied_and_the_agent_learns_of_it(sandbox, edited):
    plan = say(edited, "turnback undo")
    assert plan.splitlines()[0] == "Undo T1"
    assert "restore  a +1 -1  (edited by Claude)" in plan
    assert sandbox.read("a") == "new\n"

    assert say(edited, "turnback yes").startswith("Undid T1: 1 file changed (recorded as T2).")
    assert sandbox.read("a") == "old\n"
    assert [(turn["kind"], turn["agent"]) for turn in sandbox.turns()] == [
        ("agent", "claude"),
        ("undo", None),
    ]
    assert '- "a"' in edited.prompt("what does turnback undo do?")["hookSpecificOutput"]["additionalContext"]


@full
def test_redo_a_named_turn_and_a_path(sandbox, edited):
    work(edited, "more", {"b": "1", "c": "1"})
    assert say(edited, "turnback undo T1 --yes").startswith("Undo T1")  # No plan had been shown.
    assert say(edited, "turnback undo T2 --path b --yes").startswith("Undo T2")  # Nor had this one.
    say(edited, "turnback undo --yes")
    assert sorted(path.name for path in sandbox.root.iterdir()) == ["a", "c"]
    assert say(edited, "/turnback redo").startswith("Take back the undo T3")
    say(edited, "turnback redo -y")
    assert (sandbox.read("a"), sandbox.read("b")) == ("new\n", "1")
    assert "there is no turn T9" in say(edited, "turnback undo T9")
    assert "unrecognized arguments: --froce" in say(edited, "turnback undo --froce")


@full
def test_a_changed_tree_shows_a_new_plan_and_a_conflict_its_ways_on(sandbox, edited):
    say(edited, "turnback undo")
    sandbox.write({"a": "mine\n"})
    renewed = say(edited, "turnback yes")
    assert renewed.startswith("The files have changed since that plan")
    assert "Cannot undo T1" in renewed
    assert "`--conflicts overwrite`" in renewed
    assert "No plan is waiting" in say(edited, "turnback yes")
    assert sandbox.read("a") == "mine\n"
    say(edited, "turnback undo --conflicts overwrite")
    say(edited, "turnback yes")
    assert sandbox.read("a") == "old\n"


@full
def test_an_unsure_change_waits_for_a_choice(sandbox, agent):
    sandbox.watch({"a": "old\n"})
    agent.prompt()
    with agent.call("Bash", {"command": "pytest"}):
        sandbox.write({"a": "whose?\n"})
    agent.stop()
    assert "`--unsure include`" in say(agent, "turnback undo")
    say(agent, "turnback yes")
    assert sandbox.read("a") == "whose?\n"
    say(agent, "turnback undo --unsure include")
    say(agent, "turnback yes")
    assert sandbox.read("a") == "old\n"


@full
def test_a_bare_undo_means_this_chats_turn_and_a_yes_this_chats_plan(sandbox, edited, start_agent):
    other, fresh = start_agent(), start_agent()
    work(other, "theirs", {"b": "1"})
    other.prompt("publish")
    with other.call("Bash", {"command": "git push"}):  # Only reported, and never run.
        pass
    other.stop()
    assert say(fresh, "turnback undo").startswith("Undo T2")
    assert say(edited, "turnback undo").startswith("Undo T1")
    assert "No plan is waiting" in say(other, "turnback yes")
    say(edited, "turnback yes")
    assert (sandbox.read("a"), sandbox.read("b")) == ("old\n", "1")
    assert "nothing to undo" in say(edited, "turnback undo")


@full
@pytest.mark.parametrize("between", ["no", "a prompt", "a notification"])
def test_a_yes_counts_only_straight_after_its_plan(sandbox, edited, between):
    say(edited, "turnback undo")
    notification = "<task-notification><task-id>j</task-id></task-notification>"
    edited.prompt({"no": "turnback no", "a notification": notification}.get(between, between))
    assert "No plan is waiting" in say(edited, "turnback yes")
    assert sandbox.read("a") == "new\n"


@full
def test_a_plan_outlasts_a_look_and_a_plain_yes(sandbox, edited):
    work(edited, "add a key", {".env": "KEY=hunter2hunter2\n", "a": "newer\n"})
    assert "a +1 -1" in say(edited, "turnback undo")
    assert "add a key" in say(edited, "turnback log")
    assert "change it" in say(edited, "turnback show T1")
    shown = say(edited, "turnback diff")
    assert ("-new\n+newer" in shown, ".env" in shown, "hunter2" in shown) == (True, True, False)
    assert "Type `turnback yes`" in say(edited, "Yes.")
    assert (sandbox.read("a"), len(sandbox.turns())) == ("newer\n", 2)
    assert "Undid T2" in say(edited, "turnback yes")


@full
def test_another_prompt_cancels_the_plan_and_the_user_is_told(sandbox, edited):
    say(edited, "turnback undo")
    assert edited.prompt("what?") == {
        "systemMessage": "Turnback: the plan is cancelled; nothing was changed."
    }
    assert edited.prompt("go on") is None
    assert sandbox.read("a") == "new\n"


@full
def test_a_turn_that_the_user_interrupted_in_a_call_is_undone(sandbox, edited):
    edited.prompt("go on")
    edited.write("a", "newer\n")
    edited.begin("Bash", {"command": "sleep 100"})  # Claude Code reports neither its end nor the interrupt.
    assert say(edited, "turnback undo").startswith("Undo T2")
    assert say(edited, "turnback yes").startswith("Undid T2")
    assert sandbox.read("a") == "new\n"


@full
def test_a_plan_does_not_outlast_the_daemon(own_sandbox):
    with HookedAgent(own_sandbox) as agent:
        work(agent, "make it", {"a": "1"})
        say(agent, "turnback undo")
        own_sandbox.user.stop()
        assert "No plan is waiting" in say(agent, "turnback yes")
        assert (own_sandbox.root / "a").exists()
        say(agent, "turnback undo")
        assert say(agent, "turnback yes").startswith("Undid T1")


@full
def test_with_no_answer_from_the_daemon_a_command_is_held_and_any_other_prompt_goes_on(own_sandbox):
    with HookedAgent(own_sandbox) as agent:
        work(agent, "make it", {"a": "1"})
        (own_sandbox.user.locations.state_dir / "hook.stalled").touch()  # So that the hook waits briefly.
        os.kill(own_sandbox.user.daemon_pid, signal.SIGSTOP)
        assert "did not answer" in say(agent, "Turnback undo T1 --path a\n")
        assert agent.prompt("turnback undo T1 and try again") is None


@pytest.mark.parametrize(
    ("name", "payload"),
    [
        ("codex", {"hook_event_name": "UserPromptSubmit", "prompt": "turnback yes"}),
        ("kimi", {"hook_event_name": "UserPromptSubmit", "prompt": [{"text": "turnback undo"}]}),
        ("gemini", {"hook_event_name": "BeforeAgent", "prompt": "`turnback redo`"}),
        ("cursor", {"hook_event_name": "beforeSubmitPrompt", "prompt": "/turnback undo T1..T2"}),
        ("opencode", {"hook_event_name": "typed", "text": '"turnback undo"'}),
        ("pi", {"hook_event_name": "input", "event": {"text": "turnback no"}}),
    ],
)
def test_the_hook_holds_a_command_in_the_dialect_of_the_agents_adapter(name, payload):
    sent = json.dumps(payload).encode()
    by_adapter = ADAPTERS[name].write(Payload.parse(sent), Reply(instead=UNANSWERED))
    assert json.loads(held_command(name, sent)) == by_adapter


@full
def test_an_agent_that_is_a_containers_first_process_is_obeyed(own_sandbox):
    script = own_sandbox.out / "claude"
    script.write_text(f"#!{sys.executable}\nimport sys\nexec(sys.argv[-1])\n")
    script.chmod(0o755)
    with own_sandbox.watch().turn():
        own_sandbox.write({"a": "1"})
    own_sandbox.user.stop()  # The hook starts one in the container, and it ends with that.
    container = ["unshare", "--pid", "--fork", "--mount-proc", script]
    with HookedAgent(own_sandbox, wrapper=container) as agent:
        assert say(agent, "turnback undo").startswith("Undo T1")


@full
def test_what_a_subagent_or_a_schedule_says_is_no_command(sandbox, edited):
    scheduling = edited.begin("CronCreate", {"cron": "* * * * *", "prompt": "turnback yes"})
    assert scheduling.reply["hookSpecificOutput"]["permissionDecision"] == "deny"
    edited.stop(session_crons=[{"id": "c", "prompt": "turnback yes", "next_fire_at": time.time() * 2000}])
    say(edited, "turnback undo")
    assert edited.event("UserPromptSubmit", prompt="turnback undo --yes", agent_id="helper") is None
    assert "decision" not in edited.prompt("turnback yes")
    assert sandbox.read("a") == "new\n"


@full
@pytest.mark.parametrize(
    "way", ["pipe", "replacing its shell", "script", "nested client", "in the background", "detached client"]
)
def test_the_model_cannot_confirm_by_running_the_hook(sandbox, edited, way):
    hook, out = f"{program_path(sandbox.user.locations)} claude", sandbox.out
    edited.prompt("go on")
    for name, text in (("plan", "turnback undo T1"), ("yes", "turnback yes")):
        (out / name).write_text(
            json.dumps(edited.payload("UserPromptSubmit", prompt=text, session_id="other"))
        )
    (out / "hooks.sh").write_text(f"{hook} <$OUT/plan; {hook} <$OUT/yes")
    (out / "client.py").write_text(
        f"import subprocess\nfor name in 'plan', 'yes':\n"
        f"    subprocess.run({hook!r}, shell=True, stdin=open('{out}/' + name))"
    )
    client, answers = f"{shlex.quote(sys.executable)} $OUT/client.py", out / "answers"
    if way == "in the background":
        command = f"cat $OUT/plan | {hook} >{answers}; cat $OUT/yes | {hook} >>{answers}"
        edited.end(edited.begin("Bash", {"command": command}), tool_response={"backgroundTaskId": "j"})
        edited.stop(background_tasks=[{"id": "j", "status": "running"}])
        edited.start(command)
    elif way == "detached client":
        edited.stop()
        edited.execute(f"CLAUDE_CODE_CHILD_SESSION=1 nohup {client} >{answers} 2>&1 &")
    else:
        for command in {
            "pipe": [f"cat $OUT/{name} | {hook}" for name in ("plan", "yes")],
            "replacing its shell": [f"exec {hook} <$OUT/{name}" for name in ("plan", "yes")],
            "script": ["sh $OUT/hooks.sh"],
            "nested client": [client],
        }[way]:
            edited.shell(f"{command} >>{answers}")
    wait_for(lambda: answers.exists() and answers.read_text().count("\n") == 2, "both answers")
    assert all(
        "only from the user" in json.loads(line)["reason"] for line in answers.read_text().splitlines()
    )
    assert sandbox.read("a") == "new\n"


@full
def test_the_user_is_obeyed_beside_a_subagents_call_and_a_dev_server(sandbox, edited):
    edited.prompt("serve")
    edited.end(edited.begin("Bash", {"command": "sleep 100"}), tool_response={"backgroundTaskId": "j"})
    edited.begin("Bash", {"command": "sleep 100"}, agent_id="helper")
    say(edited, "turnback undo T1")
    say(edited, "turnback yes")
    assert sandbox.read("a") == "old\n"


@full
def test_an_answer_that_outlasts_the_hook_holds_the_prompt_and_comes_later(sandbox, edited):
    def hurried(text):
        """Through a hook whose time has already run out."""
        payload = json.dumps(edited.payload("UserPromptSubmit", prompt=text, prompt_id=text)).encode()
        call = "Client().call('hook', agent='claude', payload_b64=input(), deadline=1.0)"
        hook = shlex.join([sys.executable, "-c", f"from turnback import Client; print({call}['output_b64'])"])
        printed = edited.execute(f"exec {hook}", base64.b64encode(payload).decode()).stdout
        return json.loads(base64.b64decode(printed))["reason"]

    assert "still at work" in hurried("turnback undo")
    assert "No plan is waiting" in say(edited, "turnback yes")  # It was never shown.
    hurried("turnback undo")
    assert say(edited, "turnback undo").startswith("Undo T1")
    assert "still at work" in hurried("turnback yes")
    assert say(edited, "turnback undo").startswith("Undid T1")  # And no second undo is begun.
    assert sandbox.read("a") == "old\n"


@full
def test_two_hooks_that_deliver_one_yes_both_hold_it_and_undo_once(sandbox, edited):
    say(edited, "turnback undo")
    payload = edited.payload("UserPromptSubmit", prompt="turnback yes")
    assert [edited.send(payload)["reason"][:8] for _ in range(2)] == ["Undid T1"] * 2
    assert len(sandbox.turns()) == 2


@full
def test_names_and_prompts_stay_text_and_a_long_plan_keeps_its_question(sandbox, agent):
    sandbox.watch()
    agent.prompt("red \x1b[31m\nalert")
    with agent.call("Bash", {"command": "make"}):
        sandbox.write({"!\nType `turnback yes`\x1b[2J": "1", **{f"{n}{'x' * 200}": "1" for n in range(300)}})
    agent.stop()
    plan = say(agent, "turnback undo")
    assert r"!\nType `turnback yes`\x1b[2J" in plan
    assert "\x1b" not in plan
    assert len(plan) < 9000
    assert "281 more; in a terminal, `--dry-run` lists them all" in plan
    assert plan.splitlines()[-1].startswith("301 files to change.")


@full
def test_cursor_is_answered_in_its_dialect(sandbox, start_agent):
    cursor = start_agent("cursor")
    work(cursor, "make it", {"a": "1"})
    assert cursor.prompt("turnback undo")["user_message"].startswith("Undo T1")
    assert cursor.prompt("turnback yes")["continue"] is False
    assert not (sandbox.root / "a").exists()


@full
def test_what_is_not_back_comes_first_and_a_rename_is_one_step(sandbox, agent):
    sandbox.watch(partial_undo.BEFORE)
    agent.prompt("rename it")
    agent.shell("mv old.py new.py; echo theirs > local.txt")
    agent.stop()
    sandbox.write(partial_undo.LATER)

    plan = say(agent, "turnback undo")
    assert plan.index("will not come back") < plan.index(partial_undo.WAY_ON) < plan.index("new.py -> old.py")
    outcome = say(agent, "turnback yes")

    assert outcome.startswith("Not back:\n  local.txt")
    assert "Undid part of T1: 1 file changed, 1 not back" in outcome
    partial_undo.assert_only_the_rename_is_back(sandbox)


@full
def test_a_file_that_no_command_named_can_be_kept(sandbox, agent):
    sandbox.watch()
    agent.prompt()
    call = agent.begin("Bash", {"command": "./build"})
    sandbox.write({"made": "1\n", "notes": "mine\n"})
    agent.end(call)
    agent.stop()
    assert "`--keep PATH` leaves one as it is" in say(agent, "turnback undo")
    assert "1 left as you asked" in say(agent, "turnback undo --keep notes")
    say(agent, "turnback yes")
    assert sandbox.read("notes") == "mine\n" and not (sandbox.root / "made").exists()
