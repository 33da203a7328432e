"""Situations in which undo tools lose work, through the real command line and daemon."""

import shlex
import tomllib
from pathlib import Path

import pytest

from tests.support.trees import read_tree


def cases(file, **defaults):
    return [defaults | case for case in tomllib.loads(Path(__file__).with_name(file).read_text())["case"]]


CASES = [*cases("undo-cases.toml"), *cases("slow-undo-cases.toml", slow=True)]
IGNORING_CASE = cases("ignoring-case-cases.toml")
EXFAT_CASES = [*IGNORING_CASE, *(case for case in CASES if "needs" not in case)]


def marks(case):
    slow = [pytest.mark.full] if case.get("slow") else []
    return slow + ([pytest.mark.linux(case["linux"])] if "linux" in case else [])


@pytest.mark.parametrize("case", [pytest.param(case, id=case["name"], marks=marks(case)) for case in CASES])
def test_undo(each_watcher, case):
    play(each_watcher, case)


@pytest.mark.full
@pytest.mark.parametrize("case", [pytest.param(case, id=case["name"]) for case in EXFAT_CASES])
def test_undo_on_a_disk_that_ignores_case(exfat_sandbox, case):
    play(exfat_sandbox, case)


@pytest.mark.full
@pytest.mark.parametrize("case", [pytest.param(case, id=case["name"]) for case in CASES])
def test_undo_as_on_a_mac(mac_sandbox, case):
    play(mac_sandbox, case)


@pytest.mark.full
@pytest.mark.parametrize("case", [pytest.param(case, id=case["name"]) for case in IGNORING_CASE])
def test_undo_as_on_a_mac_whose_disk_ignores_case(mac_exfat_sandbox, case):
    play(mac_exfat_sandbox, case)


def play(box, case):
    box.bash(f"git init -q; seq 30 > a; echo b > b; git add .; git commit -qm first\n{case.get('setup', '')}")
    before = read_tree(box.root)
    box.watch()

    box.turnback("run", "--", box.agent_shell, "-ec", case["agent"])
    if "later" in case:
        box.bash(case["later"])
    box.turnback("-C", box.root, *shlex.split(case.get("undo", "undo --yes")), status=case.get("exit", 0))

    if "check" in case:
        box.bash(case["check"])
    else:
        assert read_tree(box.root) == before
