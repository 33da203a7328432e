"""Undo from inside the chat, through the installed hook."""

import base64
import json
import shlex
import sys
import time

import pytest

from tests.support.sandbox import wait_for
from turnback.system.hook_program import program_path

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
    assert "restore  a  (edited by Claude)" in plan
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
def test_what_a_subagent_or_a_schedule_says_is_no_command(sandbox, edited):
    scheduling = edited.begin("CronCreate", {"cron": "* * * * *", "prompt": "turnback yes"})
    assert scheduling.reply["hookSpecificOutput"]["permissionDecision"] == "deny"
    edited.stop(session_crons=[{"id": "c", "prompt": "turnback yes", "next_fire_at": time.time() * 2000}])
    say(edited, "turnback undo")
    assert edited.event("UserPromptSubmit", prompt="turnback undo --yes", agent_id="helper") is None
    assert edited.prompt("turnback yes") is None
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
    assert answers.read_text().count("only from the user") == 2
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
        payload = json.dumps(edited.payload("UserPromptSubmit", prompt=text, prompt_id=text)).encode()
        with sandbox.user.client() as client:
            output = client.call(
                "hook", agent="claude", payload_b64=base64.b64encode(payload).decode(), deadline=time.time()
            )
        return json.loads(base64.b64decode(output["output_b64"]))["reason"]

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
    assert plan.splitlines()[-1].startswith("301 files to change.")


@full
def test_cursor_is_answered_in_its_dialect(sandbox, start_agent):
    cursor = start_agent("cursor")
    work(cursor, "make it", {"a": "1"})
    assert cursor.prompt("turnback undo")["user_message"].startswith("Undo T1")
    assert cursor.prompt("turnback yes")["continue"] is False
    assert not (sandbox.root / "a").exists()
