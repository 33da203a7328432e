import pytest

from tests.support.sandbox import wait_for


@pytest.fixture
def two_sessions(start_agent):
    for session in ("01a2ae0b-one", "01a2ae0b-two"):
        agent = start_agent(session=session)
        agent.prompt("work")
        agent.write(session, "x")
        agent.stop()


def test_log_shows_enough_of_each_session_to_name_it(sandbox, two_sessions):
    lines = sandbox.turnback("log").stdout.splitlines()
    assert [line.partition("claude ")[2].split()[0] for line in lines] == ["01a2ae0b-t", "01a2ae0b-o"]
    assert [turn["id"] for turn in sandbox.json("log", "--session", "01a2ae0b-o")["turns"]] == ["T1"]
    for command in ("log", "audit", "export"):
        refused = sandbox.turnback(command, "--session", "01a2", status=None)
        assert refused.returncode
        assert "2 sessions start with '01a2'" in refused.stderr


def test_outside_turns_of_ignored_files_are_folded_for_people_only(sandbox):
    sandbox.bash("git init -q")
    sandbox.watch({".gitignore": "*.out\n"})
    for name in ("source", "a.out"):
        sandbox.write({name: "x"})
        wait_for(lambda: [turn for turn in sandbox.turns()[-1:] if turn["kind"] == "outside"])
        sandbox.turnback("run", "--", "true")

    def shown(*flags):
        return [line.split()[0] for line in sandbox.turnback("log", *flags).stdout.splitlines()]

    assert shown("-n", "3") == ["T4", "T2", "T1"]
    assert "1 turn not by an agent changed only git-ignored files" in sandbox.turnback("log").stderr
    assert shown("--ignored") == ["T4", "T3", "T2", "T1"]
    assert len(sandbox.json("log")["turns"]) == len(sandbox.call("log")["turns"]) == 4
