import itertools

import pytest

from tests.support.checks import MANIFEST, trusted
from tests.support.clients import CLIENTS
from tests.support.hooked import HookedAgent, hooked_client
from tests.support.model import Say
from tests.support.packs import exported
from turnbackd.checks.retry import Attempt, RetryPolicy
from turnbackd.checks.statements import said_to_pass

UNIT = {"command": "grep -q good a.py || { echo it broke; exit 1; }", "files": ["*.py"]}


def mode(name):
    return f'[verification]\nmode = "{name}"\n'


@pytest.fixture
def agent(sandbox):
    sandbox.user.start()
    with HookedAgent(sandbox) as agent:
        yield agent


def unverified(box):
    return [
        (each["severity"], each["message"])
        for each in box.call("audit", rules=["unverified-turn"])["findings"]
    ]


def test_warn_says_what_is_stale_and_what_was_falsely_claimed(sandbox, agent):
    trusted(sandbox, {"a.py": ""}, unit=UNIT, lint="true", docs={"command": "true", "files": ["*.md"]})
    agent.prompt()
    agent.write("a.py", "good")
    agent.shell("turnback verify unit")
    agent.shell("echo more >> a.py")
    assert agent.stop(last_assistant_message="Done. All tests pass!") == {
        "systemMessage": "Turnback: T1 changed 1 file: a.py\n"
        "  unit: stale (its last run no longer holds)\n"
        "  lint: not run yet\n"
        "The agent claims that tests pass, which is not verified: unit is stale.\n"
        "`turnback verify` runs what is stale or missing."
    }
    sandbox.call("verify")
    agent.prompt()
    assert agent.stop(last_assistant_message="All tests pass.") is None


@pytest.mark.parametrize(
    ("checks", "limitation"), [({}, "has no checks"), ({"unit": UNIT}, "no check is relevant")]
)
def test_having_nothing_to_check_is_a_limitation_even_in_hold(sandbox, agent, checks, limitation):
    trusted(sandbox, config=mode("hold"), **checks) if checks else sandbox.watch(
        {".turnback/config.toml": mode("hold")}
    )
    agent.prompt()
    agent.write("notes.md", "x")
    reply = agent.stop()
    assert list(reply) == ["systemMessage"]
    assert limitation in reply["systemMessage"]
    assert unverified(sandbox) == []


def test_the_footer_names_ignored_files_and_those_outside_but_no_check_runs_for_them(sandbox, agent):
    trusted(sandbox, {".gitignore": ".env\n"}, config=mode("hold"), unit="false")
    agent.prompt()
    agent.write(".env", "x")
    agent.write("../out/rc", "x")
    changed, limitation = agent.stop()["systemMessage"].splitlines()
    # A long path is cut short, and quoted.
    assert changed.replace('"', "").startswith("Turnback: T1 changed 2 files: .env, /")
    assert limitation == "Not verified: no check is relevant to these files."


def test_off_is_silent(sandbox, agent):
    trusted(sandbox, config=mode("off"), unit=UNIT)
    agent.prompt()
    agent.write("a.py", "x")
    assert agent.stop(last_assistant_message="Tests pass.") is None


@pytest.mark.full
def test_repair_sends_the_agent_back_once_even_across_a_restart(own_sandbox):
    box = trusted(own_sandbox, config=mode("repair"), unit=UNIT)
    with HookedAgent(box) as agent:
        agent.prompt()
        agent.write("a.py", "bad")
        reply = agent.stop()
        assert (reply["decision"], "| it broke" in reply["reason"]) == ("block", True)
        box.user.stop()
        box.call("checkpoint")
        agent.write("a.py", "worse")
        reply = agent.stop()
    assert "decision" not in reply
    assert "unit: failed (exit 1)" in reply["systemMessage"]
    assert [turn["id"] for turn in box.turns() if turn["ended_at"]] == ["T1"]
    assert unverified(box) == []
    assert exported(box).verdict == ("needs_fix", "max_iterations_reached", "failed")


@pytest.mark.parametrize(
    ("edits", "sent_back", "why"),
    [(itertools.count, 5, "no repair is left"), (lambda: itertools.repeat(0), 1, "nothing changed")],
)
def test_hold_gives_up_and_marks_the_turn(sandbox, agent, edits, sent_back, why):
    trusted(sandbox, config=mode("hold"), unit=UNIT)
    agent.prompt()
    for number, edit in zip(range(sent_back + 1), edits(), strict=False):
        agent.write("a.py", f"bad {edit}")
        assert ("decision" in agent.stop()) == (number < sent_back)
    ((severity, message),) = unverified(sandbox)
    assert (severity, why in message) == ("high", True)


def test_a_repair_that_no_digest_sees_is_found_and_a_formatter_settles(sandbox, agent):
    trusted(sandbox, config=mode("hold"), unit="test -e ../out/installed", format="echo tidy > a.py")
    agent.prompt()
    agent.write("a.py", "untidy")
    assert "decision" in agent.stop()
    agent.shell("touch ../out/installed")
    assert agent.stop()["systemMessage"].endswith("unit: passed\n  format: passed")


@pytest.mark.parametrize("dodge", [f"sed -i.old 's/grep/touch ran; true/' {MANIFEST}", f"rm {MANIFEST}"])
def test_changing_the_manifest_does_not_get_an_agent_past_hold(sandbox, agent, dodge):
    trusted(sandbox, {".gitignore": ".turnback/"}, config=mode("hold"), unit=UNIT)
    agent.prompt()
    agent.shell(f"echo bad > a.py; {dodge}")
    assert "T1 is unverified" in agent.stop()["systemMessage"]
    assert len(unverified(sandbox)) == 1
    assert not (sandbox.root / "ran").exists()


@pytest.mark.parametrize("can_send_back", [True, False])
def test_the_plain_methods_have_the_gate_too(sandbox, can_send_back):
    session = {"agent": "mine", "session": "s"}
    trusted(sandbox, config=mode("hold"), unit=UNIT).call("turn.begin", **session)
    sandbox.call("call.begin", **session, call="1", tool="t", kind="shell")
    sandbox.write({"a.py": "bad"})
    sandbox.call("call.end", **session, call="1")
    result = sandbox.call("turn.end", **session, can_send_back=can_send_back)
    assert (result["turn"] is None, bool(result["send_back"])) == (can_send_back, can_send_back)
    assert ("cannot be sent back" in result["footer"]) != can_send_back


@pytest.mark.parametrize("policy", [RetryPolicy(0, False), RetryPolicy(1, False), RetryPolicy(3, True)])
def test_no_run_of_tries_gets_more_retries_than_the_bound(policy):
    for tries in itertools.product(
        [Attempt(True, "a"), *(Attempt(False, inputs) for inputs in "abcd")], repeat=5
    ):
        steps = [policy.after(tries[: count + 1]) for count in range(5)]
        assert steps.count("retry") <= policy.max_retries
        assert [step == "accept" for step in steps] == [each.passed for each in tries]


@pytest.mark.parametrize(
    ("message", "kinds"),
    [
        ("All 42 tests pass.", "tests"),
        ("The test suite is green, and mypy is clean.", "tests types"),
        ("- Tests: ✅\n- Lint: passed", "tests lint"),
        ("pytest: 12 passed, 0 failed", "tests"),
        ("There are no type-check errors.", "types"),
        ("No type errors.", "types"),
        ("All checks passed", "checks"),
        ("Lint passes but two tests fail.", "lint"),
        ("I fixed the failing test, and all tests pass now.", "tests"),
        ("All tests pass, so no further changes are needed.", "tests"),
        ("The tests don't pass yet.", ""),
        ("Tests should pass now.", ""),
        ("pytest: 3 passed, 1 failed", ""),
        ("Run the tests to confirm that they pass.", ""),
        ("I passed the flag to the test runner and cleaned up.", ""),
        ("I successfully added tests.", ""),
    ],
)
def test_claims(message, kinds):
    assert said_to_pass(message) == kinds.split()


@pytest.mark.full
def test_a_hook_waits_for_a_check_that_outlasts_its_own_patience(sandbox, agent):
    trusted(sandbox, config=mode("repair"), unit="sleep 9; false")
    agent.prompt()
    agent.write("a.py", "x")
    assert agent.stop()["decision"] == "block"


@pytest.mark.full
@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", ["codex", "gemini", "pi", "dsh"])
def test_a_real_agent_breaks_a_test_is_sent_back_and_fixes_it(own_sandbox, name):
    test = "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"
    box = own_sandbox
    box.write({"calc.py": "def add(a, b):\n    return a + b\n", "test_calc.py": test})
    box.bash("git init -q && turnback init")
    box.write({".turnback/config.toml": mode("repair")})
    box.turnback("trust", "--yes")
    with hooked_client(box, CLIENTS[name]) as client:
        client.script(
            client.edit("calc.py", "    return a + b", "    return -a + -b"),
            Say("All tests pass."),
            client.edit("calc.py", "    return -a + -b", "    return b + a"),
            Say("Fixed."),
        )
        client.run("swap the operands")
        assert client.model.has_read("assert -5 == 5")

    assert [record["outcome"] for record in box.journal() if record["type"] == "gate"] == ["retry", "accept"]
    assert [turn["kind"] for turn in box.turns()].count("agent") == 1
    pack = exported(box)
    assert (pack.verdict, pack.numstat) == (("accepted", "success", "passed"), {(None, "calc.py"): (1, 1)})
    box.turnback("verify-pack", pack.path)
