import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.hooked import HookedAgent
from tests.support.sandbox import PROGRAMS, wait_for
from tests.support.trees import read_tree
from turnback.launch import daemon_command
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
    exact = "n=$(cat n); [ $(ls | wc -l) = $((n + 1)) ] || exit 9; touch litter; echo 99 > n; "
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


_WRITES_HOME = """
import os, sqlite3
home = open(".env").read()
sqlite3.connect(f"{home}/app.db", isolation_level=None).execute("delete from t")
open(f"{home}/../shortcut/notes", "w").write("overwritten")
open(f"{home}/litter", "w")
assert open("n").read() < "2"
"""
_CANNOT_CONFINE = (
    "import sys, turnbackd.verify.confinement as c; c.launcher = lambda *_: None;"
    " import turnbackd.__main__ as m; sys.exit(m.main())"
)


def leading_home(box):
    """A project whose test finds the real workspace through `.env`, and through a symlink beside it."""
    box.write({".env": str(box.root), ".gitignore": "app.db", "notes": "mine", "test.py": _WRITES_HOME})
    box.root.with_name("shortcut").symlink_to(box.root)
    with closing(sqlite3.connect(box.root / "app.db")) as database:
        database.execute("create table t as select 7 a")
    counting(box, 3)
    return read_tree(box.root)


@pytest.mark.parametrize("user", ["own", pytest.param("ordinary", marks=pytest.mark.full)])
@pytest.mark.linux("mount namespaces")
def test_a_command_that_finds_the_workspace_finds_the_copy(own_sandbox, user):
    box = own_sandbox
    if not shutil.which("unshare") or box.execute("unshare", "-Urm", "true", status=None).returncode:
        pytest.skip("this system has no user namespaces")
    if user == "ordinary":
        if os.geteuid():
            pytest.skip("the other case has an ordinary user already")
        # The daemon is user 1000 of a namespace, with no capabilities, and owns the test's files there.
        box.execute(
            "unshare", "--map-user=1000", "--map-group=1000", *daemon_command(box.user.locations), "--detach"
        )
        assert "1000" in Path(f"/proc/{box.user.daemon_pid}/uid_map").read_text()
    (box.out / "data").write_text("mine")
    (box.root / "data").symlink_to(box.out / "data")
    before = leading_home(box)

    result = box.json("bisect", "--", f"echo gone > data; {sys.executable} test.py")

    assert result["first_bad"] == "T2"
    assert read_tree(box.root) == before and len(box.turns()) == 3
    assert (box.out / "data").read_text() == "mine"


@pytest.mark.parametrize("watcher", ["auto", pytest.param("scan", marks=pytest.mark.full)])
def test_where_it_cannot_be_confined_its_writes_are_put_back(own_sandbox, watcher):
    box = own_sandbox
    box.user.configure(f'watcher = "{watcher}"')
    box.execute(sys.executable, "-c", _CANNOT_CONFINE, *daemon_command(box.user.locations)[-4:], "--detach")
    before = leading_home(box)
    assert box.json("bisect", "--", '[ "$(cat n)" -lt 2 ]')["first_bad"] == "T2" and len(box.turns()) == 3

    said = box.turnback("bisect", "--", sys.executable, "test.py", status=1).stderr

    assert "app.db" in said and "has been put back" in said
    assert read_tree(box.root) == before
