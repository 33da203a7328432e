import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.hooked import HookedAgent
from tests.support.sandbox import PROGRAMS, wait_for
from tests.support.trees import read_tree
from turnbackd.history.bisection import bounds, next_state


@pytest.mark.parametrize("first_bad", [1, 2, 77, 199, 200])
def test_two_hundred_turns_take_ten_runs_at_most(first_bad):
    verdicts = {}
    while (state := next_state(201, verdicts)) is not None:
        verdicts[state] = "bad" if state >= first_bad else "good"
    assert bounds(201, verdicts) == (first_bad - 1, first_bad) and len(verdicts) <= 10


def counting(box, turns):
    box.watch({"n": "0"})
    for number in range(1, turns + 1):
        with box.turn(f"count to {number}"):
            box.write({"n": str(number), f"made{number}": ""})


@pytest.mark.full
def test_a_planted_fault_is_found_with_the_projects_own_environment(sandbox):
    sandbox.write({"src/shop.py": "PRICE = 1\n", ".gitignore": ".venv\n"})
    sandbox.execute(sys.executable, "-m", "venv", "--without-pip", ".venv")
    (site,) = sandbox.root.glob(".venv/lib/python*/site-packages")
    (site / "dep.py").write_text("ONE = 1\n")
    (site / "shop.pth").write_text(f"{sandbox.root}/src\n")
    check = "import dep, shop\nopen(dep.__file__, 'a').write('#')\nassert shop.PRICE == dep.ONE\n"
    sandbox.write({".venv/bin/check": f"#!{sandbox.root}/.venv/bin/python\n{check}"})
    (sandbox.root / ".venv/bin/check").chmod(0o755)
    sandbox.watch()
    for number in range(1, 201):
        with sandbox.turn(f"prompt-{number}"):
            sandbox.write({"src/shop.py": f"PRICE = {1 + (number >= 137)}\n# {number}\n"})
    before, activated = read_tree(sandbox.root), {"PATH": f"{sandbox.root}/.venv/bin:{sandbox.env['PATH']}"}
    result = sandbox.json("bisect", "--", "check", env=activated)
    assert (result["first_bad"], result["turn"]["label"]) == ("T137", "prompt-137") and len(
        result["runs"]
    ) <= 10
    assert read_tree(sandbox.root) == before and len(sandbox.turns()) == 200


def test_each_run_has_its_own_tree_and_the_ends_and_skips_are_respected(sandbox):
    counting(sandbox, 8)
    exact = 'n=$(cat n); [ "$(ls | wc -l)" = $((n + 1)) ] || exit 9; touch litter; echo 99 > n; '
    shown = sandbox.turnback("bisect", "--good", "T1", "--bad", "T7", "--", exact + "[ $n -lt 6 ]").stdout
    assert "count to 6" in shown and "made6" in shown and "turnback undo T6" in shown
    unclear = sandbox.json("bisect", "--", "n=$(cat n); [ $n != 4 ] || exit 125; [ $n -lt 4 ]", status=1)
    assert (unclear["first_bad"], unclear["suspects"]) == (None, ["T4", "T5"])
    assert "passes after T8" in sandbox.turnback("bisect", "--", "true", status=None).stderr
    assert "fails already before T1" in sandbox.turnback("bisect", "--", "no-such-program", status=1).stderr


def test_an_argument_may_be_empty(sandbox):
    counting(sandbox, 2)
    script = '[ $# = 1 ] && [ -z "$1" ] && [ "$(cat n)" -lt 2 ]'
    assert sandbox.json("bisect", "--", "sh", "-c", script, "sh", "")["first_bad"] == "T2"


def test_ctrl_c_ends_the_command_and_removes_the_copy(sandbox):
    counting(sandbox, 2)
    before, where = read_tree(sandbox.root), sandbox.out / "where"
    command = [
        PROGRAMS / "turnback",
        "bisect",
        "--",
        f"rm n; pwd > {where}.new; mv {where}.new {where}; sleep 100",
    ]
    with subprocess.Popen(command, cwd=sandbox.root, env=sandbox.env, stderr=subprocess.DEVNULL) as process:
        wait_for(where.exists)
        process.send_signal(signal.SIGINT)
    wait_for(lambda: not Path(where.read_text().strip()).parent.exists(), "the copy to go")
    assert read_tree(sandbox.root) == before


def test_an_agent_cannot_have_the_daemon_run_a_command(sandbox):
    counting(sandbox, 1)
    with HookedAgent(sandbox) as agent:
        agent.prompt()
        assert "an agent may not" in agent.shell(f"turnback bisect -- touch {sandbox.out}/ran").stderr
    assert not (sandbox.out / "ran").exists()
