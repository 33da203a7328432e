"""Checks that an agent runs in its own shell."""

import pytest

from tests.support.checks import states, trusted
from tests.support.clients import CLIENTS
from tests.support.hooked import HookedAgent, hooked_client
from tests.support.model import Say
from tests.support.sandbox import wait_for
from turnbackd.checks.manifest import Check
from turnbackd.checks.observed import checks_run_by

UNIT = "sh test.sh"
FILES = {"test.sh": "grep -q good a.py\n", "a.py": "bad\n"}


@pytest.mark.parametrize(
    ("command", "ids"),
    [
        (" pytest  -q 2>&1", "unit"),
        ("cd {root} && pytest -q", "unit"),
        ("cd '{root}/sub/..' && ruff check . && pytest -q", "unit lint"),
        ("cd web && npm test", "web"),
        ("cd sub && pytest -q", ""),
        ("cd web && npm test && pytest -q", ""),
        *((f"pytest -q{more}", "") for more in (" -k one", " | tail", " || true", "; true", " &", "\ntrue")),
        *((f"{before}pytest -q", "") for before in ("echo ", "CI=1 ", "exit 0 && ", "# ", "true || ")),
    ],
)
def test_only_the_trusted_command_counts(tmp_path, command, ids):
    commands = {"unit": "pytest -q", "lint": "ruff check .", "web": "cd web && npm test"}
    checks, root = [Check(id=name, command=each) for name, each in commands.items()], str(tmp_path.resolve())
    assert [check.id for check in checks_run_by(command.format(root=root), root, root, checks)] == ids.split()


def test_a_claim_is_contradicted_only_by_a_failure(sandbox):
    trusted(sandbox, FILES, unit=UNIT)

    def footer():
        return agent.stop(last_assistant_message="All tests pass.")["systemMessage"]

    with HookedAgent(sandbox) as agent:
        agent.prompt()
        agent.write("a.py", "worse\n")
        agent.end(agent.begin("Bash", {"command": UNIT}), "PostToolUseFailure", error="Exit code 1")
        assert footer().endswith("the record says otherwise: unit failed.")

        agent.prompt()
        agent.write("a.py", "good\n")
        for unknown in ({"backgroundTaskId": "b1"}, {"returnCodeInterpretation": "No matches found"}):
            agent.end(agent.begin("Bash", {"command": UNIT}), tool_response=unknown)
            assert states(sandbox) == {"unit": "stale"}
        agent.shell(UNIT)
        assert footer().endswith("unit: passed (run by claude)")

        agent.prompt()
        agent.shell(UNIT)
        agent.write("a.py", "good, or not\n")
        assert "which is not verified: unit is stale." in footer()
        agent.prompt()
        assert agent.stop(last_assistant_message="All tests pass.") is None


def test_having_no_checks_is_said_once(sandbox):
    sandbox.watch()
    with HookedAgent(sandbox) as agent:
        footers = []
        for said in ("Done.", "Done again.", "The tests pass."):
            agent.prompt()
            agent.write("a.py", said)
            footers.append(agent.stop(last_assistant_message=said)["systemMessage"])
    assert ["Not verified" in footer for footer in footers] == [True, False, True]


def test_having_no_relevant_check_is_said_once_for_the_same_files(sandbox):
    trusted(sandbox, unit={"command": UNIT, "files": ["*.py"]})
    prompts = [("a.md", "Done."), ("a.md", "Done again."), ("a.md", "The tests pass."), ("b.md", "Done.")]
    with HookedAgent(sandbox) as agent:
        footers = []
        for path, said in prompts:
            agent.prompt()
            agent.write(path, said)
            footers.append(agent.stop(last_assistant_message=said)["systemMessage"])
    assert ["Not verified" in footer for footer in footers] == [True, False, True, True]


@pytest.mark.full
@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "pi", "opencode", "dsh"])
def test_a_real_agent_is_believed_for_what_it_ran(own_sandbox, name):
    box = trusted(own_sandbox, FILES, unit=UNIT, grep="grep -q absent a.py")
    seen = []

    def look(then):
        return lambda: (seen.append(states(box)["unit"]), then)[1]

    with hooked_client(box, CLIENTS[name]) as client:
        client.script(
            client.shell(UNIT),
            look(client.shell("echo good > a.py")),
            look(client.shell("grep -q absent a.py")),
            client.shell(UNIT),
            lambda: (seen.append(states(box)["grep"] != "passed"), look(client.shell("echo more >> a.py"))())[
                1
            ],
            Say("All tests pass."),
        )
        client.run("do the task")
    wait_for(lambda: all(turn["ended_at"] for turn in box.turns()))
    seen.append(states(box)["unit"])
    # Codex does not tell its hooks how a command exited.
    assert seen == (
        ["missing", "missing", True, "missing", "missing"]
        if name == "codex"
        else ["failed", "stale", True, "passed", "stale"]
    )
