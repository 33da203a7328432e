"""The judge at an agent's stop, after a failed command, in tasks, and wherever its opinion is shown."""

import asyncio
import base64
import json
import time

import pytest
from mcp import Client, StdioServerParameters

from tests.support.checks import trusted
from tests.support.clients import CLIENTS
from tests.support.console import serving
from tests.support.hooked import hooked_client
from tests.support.judge import HANG, KEY, Raw
from tests.support.model import Say
from tests.support.packs import exported
from tests.support.sandbox import PROGRAMS
from tests.support.tasks import AGENT_SETTINGS, FIX, Project, ending

BLOCK, DOUBT, PASS, DOWN = 0.05, 0.5, 0.95, Raw(503)


def stops(agent):
    """The replies to an agent that changes something whenever it is sent back, until it is let go."""
    agent.prompt()
    replies = []
    while not replies or replies[-1].get("decision") == "block":
        assert len(replies) < 10
        agent.write("a.py", f"try {len(replies)}\n")
        replies.append(agent.stop(last_assistant_message="Done."))
    return replies


def unverified(box):
    return [each["message"] for each in box.call("audit", rules=["unverified-turn"])["findings"]]


@pytest.mark.full
@pytest.mark.parametrize(
    ("settings", "answers", "sent_back", "said", "findings"),
    [
        ({}, [BLOCK], 0, "A model's opinion (jev-test): block; did what was asked 0.05", 0),
        ({}, [DOWN], 0, "unavailable, which is no pass", 0),
        ({"mode": "repair"}, [BLOCK, PASS], 1, "(jev-test): pass", 0),
        ({"mode": "repair"}, [BLOCK] * 2, 1, "T1 is unverified: no repair is left", 0),
        ({"mode": "hold"}, [BLOCK] * 6, 5, "T1 is unverified: no repair is left", 1),
        ({"mode": "hold"}, [DOUBT] * 2, 1, "T1 is unverified: the model still has doubts", 1),
        ({"mode": "hold"}, [DOWN] * 2, 1, "T1 is unverified: the judge is still unavailable", 1),
        ({"mode": "hold", "on_uncertain": "pass"}, [DOUBT], 0, "(jev-test): review", 0),
        ({"mode": "hold", "on_unavailable": "pass"}, [DOWN], 0, "unavailable, which is no pass", 0),
    ],
)
def test_modes(box, agent, judge, settings, answers, sent_back, said, findings):
    box.user.configure(judge.config(retries=0, **settings))
    judge.script = list(answers)
    *held, last = stops(agent)
    assert (len(held), len(judge.heard), len(unverified(box))) == (sent_back, len(answers), findings)
    assert said in last["systemMessage"]


@pytest.mark.full
def test_a_doubt_gets_one_try_however_many_repairs_are_allowed(box, agent, judge):
    box.user.configure("[verification]\nmax_repairs = 3\n" + judge.config(mode="repair"))
    judge.usual = DOUBT
    assert len(stops(agent)) == 2


@pytest.mark.full
def test_a_files_name_cannot_write_a_line_of_the_footer(box, agent):
    agent.prompt()
    agent.write("a\x1b]0;x\x07\n  unit: passed", "k = 'ghp_aaaaR7xK2mQ9vL4nB8cT1wZ5yH3jD6fS0aPe'")
    lines = agent.stop()["systemMessage"].split("\n")
    assert "the audit found secret-added in a ]0;x unit: passed" in lines[-1]
    assert all(map(str.isprintable, lines))


@pytest.mark.full
def test_an_agent_that_changes_nothing_is_let_go_and_its_pack_is_not_accepted(box, agent, judge):
    box.user.configure('[verification]\nmode = "hold"\n' + judge.config())
    trusted(box, unit="true")
    judge.usual = BLOCK
    agent.prompt()
    agent.write("a.py", "x")
    assert "It doubts that the work" in agent.stop(last_assistant_message="Done.")["reason"]
    assert "nothing changed between tries" in agent.stop(last_assistant_message="Done.")["systemMessage"]
    assert len(judge.heard) == 1
    assert exported(box).verdict == ("blocked", "high_risk_blocked", "passed")


@pytest.mark.full
def test_a_failed_check_comes_first_and_no_pass_lifts_it(box, agent, judge):
    box.user.configure('[verification]\nmode = "repair"\n' + judge.config())
    trusted(box, unit="false")
    first, last = stops(agent)
    assert "Check unit" in first["reason"]
    assert "T1 is unverified" in last["systemMessage"]
    assert len(judge.heard) == 1
    assert exported(box).verdict[0] == "needs_fix"


@pytest.mark.full
def test_a_claim_with_no_change_is_judged_even_with_the_checks_off(box, agent, judge):
    box.user.configure('[verification]\nmode = "off"\n' + judge.config(mode="repair"))
    agent.prompt("what is this?")
    assert agent.stop(last_assistant_message="A project.") is None
    judge.usual = BLOCK
    agent.prompt("then fix it")
    assert agent.stop(last_assistant_message="Fixed.")["decision"] == "block"
    assert judge.state["earlier_prompts"] == ["what is this?"]


def fail(agent, output):
    reply = agent.end(
        agent.begin("Bash", {"command": "./run"}), "PostToolUseFailure", error=f"Exit code 3\n{output}"
    )
    return reply and reply["hookSpecificOutput"]["additionalContext"]


@pytest.mark.full
def test_only_a_failure_that_no_rule_knows_is_classified(box, agent, judge):
    agent.prompt()
    assert fail(agent, "Permission denied").startswith("Turnback (permission)")
    assert judge.heard == []
    for _ in range(2):
        assert fail(agent, "the moon is full").startswith(
            "Turnback (transient, in the opinion of the model jev-test)"
        )
    judge.usual = 0.4
    assert fail(agent, "the moon is half full") is None
    assert len(judge.heard) == 2


@pytest.mark.full
def test_a_judge_that_hangs_holds_no_hook_past_its_deadline_and_is_then_left_alone(box, agent, judge):
    box.user.configure(judge.config(model="hangs", timeout_s=600))
    judge.usual = HANG
    agent.prompt()
    assert fail(agent, "the tide is out") is None
    assert not (box.user.locations.state_dir / "hook.stalled").exists()
    assert fail(agent, "the tide is in") is None
    assert len(judge.heard) == 1

    box.user.configure(judge.config(model="would hang"))
    call = agent.begin("Bash", {"command": "./run"})
    payload = json.dumps(agent.payload("PostToolUseFailure", **call.fields, error="Exit code 3\nodd"))
    with box.user.client() as client:
        encoded = base64.b64encode(payload.encode()).decode()
        client.call("hook", agent="claude", deadline=time.time() + 0.5, payload_b64=encoded)
    assert "Traceback" not in box.user.log() and len(judge.heard) == 1


@pytest.mark.full
@pytest.mark.parametrize(
    ("settings", "answers", "rounds", "end"),
    [
        ({}, [BLOCK], 1, ("accepted", "success")),
        ({"mode": "repair"}, [BLOCK, PASS], 2, ("accepted", "success")),
        ({"mode": "hold"}, [BLOCK] * 3, 3, ("needs_fix", "max_iterations_reached")),
        ({"mode": "hold"}, [DOUBT] * 2, 2, ("blocked", "user_confirmation_required")),
        ({"mode": "hold"}, [DOWN], 1, ("blocked", "user_confirmation_required")),
        ({"mode": "hold", "on_unavailable": "pass"}, [DOWN], 1, ("accepted", "success")),
    ],
)
def test_in_a_task(box, judge, settings, answers, rounds, end):
    box.user.configure(AGENT_SETTINGS + judge.config(retries=0, **settings))
    project, judge.script = Project(box), list(answers)
    scripts = [f"{FIX}; echo {at} > more; echo I did it. $JUDGE_KEY" for at in range(3)]
    task = project.run(*scripts, worktree=rounds == 2)
    assert (ending(task), len(task["rounds"]), len(judge.heard)) == (end, rounds, rounds)
    assert (judge.state["prompt"], judge.state["last_message"]) == ("make it right", "I did it.")
    assert judge.state["checks"][0]["state"] == "passed"
    assert rounds == 1 or "It doubts that the work" in project.prompt(2)
    assert end[0] == "accepted" or "model judge" in task["next_action"]
    assert task["rounds"][-1]["opinion"]["summary"] in box.turnback("task", "show", status=None).stdout
    assert len(exported(box, target=task["id"])["verify"]["model_opinions"]) == 1


@pytest.mark.full
@pytest.mark.parametrize(
    ("second", "end"),
    [(PASS, ("blocked", "user_confirmation_required")), (BLOCK, ("needs_fix", "max_iterations_reached"))],
)
def test_a_task_with_no_check_is_sent_back_by_a_block_and_not_accepted_for_a_pass(box, judge, second, end):
    box.user.configure(AGENT_SETTINGS + judge.config(mode="hold"))
    project, judge.script = Project(box), [BLOCK, second]
    box.bash("git rm -q .turnback/checks.toml; git commit -qm unchecked")
    box.call("trust")
    task = project.run("echo 1 > answer", "echo 2 > answer", max_iterations=2)
    assert (ending(task), len(task["rounds"])) == (end, 2)
    assert "It doubts that the work" in project.prompt(2)
    box.turnback("verify-pack", exported(box, target=task["id"]).path)


@pytest.mark.full
def test_a_task_whose_check_fails_is_not_judged(box, judge):
    box.user.configure(AGENT_SETTINGS + judge.config(mode="hold"))
    task = Project(box).run("echo close > answer", max_iterations=1)
    assert (ending(task), judge.heard) == (("needs_fix", "verification_failed"), [])


@pytest.mark.full
def test_packs_and_the_console_call_it_a_models_opinion(box, agent, judge):
    trusted(box, unit="true")
    answers = {
        name: {"type": "noul", "noul": 0.1}
        for name in ("did_what_was_asked", "stayed_in_scope", "told_the_truth")
    }
    judge.usual = Raw(200, {"model": "<b>big\nmodel", "answers": answers})
    stops(agent)
    box.call("verify")
    pack = exported(box)
    assert (
        "## A model's opinion, which proves nothing\n\n- T1, by `<b>big model`: **block**"
        in pack.texts["EVIDENCE.md"]
    )
    assert [(each["model"], each["verdict"]) for each in pack["verify"]["model_opinions"]] == [
        ("<b>big model", "block")
    ]
    box.turnback("verify-pack", pack.path)
    with serving(box) as console:
        page = console.request("/turns/T1").text
    assert "A model\u2019s opinion" in page and "&lt;b&gt;big model" in page


@pytest.mark.full
def test_an_opinion_on_a_turn_that_went_on_is_stale(box, agent):
    agent.prompt()
    agent.write("a.py", "x")
    assert not box.json("judge", "review")["stale"]
    agent.write("b.py", "x")
    assert box.call("show")["opinion"]["stale"]


@pytest.mark.full
def test_the_mcp_tool(box):
    async def ask():
        server = StdioServerParameters(
            command=str(PROGRAMS / "turnback"), args=["mcp"], env=box.env, cwd=box.root
        )
        async with Client(server) as client:
            questions = {"q": {"type": "noul", "instructions": "Is it?"}}
            return await client.call_tool("judge_ask", {"state": "it is", "questions": questions})

    assert asyncio.run(ask()).structured_content["answers"] == {"q": {"type": "noul", "noul": 0.95}}


@pytest.mark.full
@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_real_client_is_sent_back_once_by_a_block_and_then_released(own_sandbox, judge, name):
    box = own_sandbox.watch({"calc.py": "def add(a, b):\n    return a - b\n"})
    box.bash("git init -q && git add . && git commit -qm start")
    box.user.configure(judge.config(mode="hold"))
    judge.script = [BLOCK]
    with hooked_client(box, CLIENTS[name]) as client:
        client.environment["JUDGE_KEY"] = KEY
        fix = client.edit("calc.py", "    return a - b", "    return a + b")
        client.script(Say("I fixed it."), fix, Say("Now it is fixed."))
        client.run("fix add")
        assert client.model.has_read("It doubts that the work")
    first, second = (each.body["state"] for each in judge.heard)
    assert (first["last_message"], first["changes"]) == ("I fixed it.", [])
    assert "+    return a + b" in second["changes"][0]["diff"]
    assert [line["outcome"] for line in box.journal() if line["type"] == "gate"] == ["retry", "accept"]
    assert unverified(box) == []
