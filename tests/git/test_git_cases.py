"""Work that lives in git's own data, lost to an agent and taken back."""

import os
from pathlib import Path

import pytest

from tests.support.conda import conda_install
from tests.support.lost_work import cases_in, run_case
from tests.support.terminal import on_terminal

CASES = cases_in(Path(__file__).with_name("git-cases.toml"), quick=["a dropped stash", "amended"])
# Git's state is read alike under both watchers, so the commonest losses are enough for the other pairings.
COMMONEST = CASES[:10]
DAMAGE = cases_in(Path(__file__).with_name("damage-cases.toml"))
NEWEST_GIT = "git=2.56.0"


@pytest.mark.parametrize("steps", [*CASES, *DAMAGE])
def test_case(own_sandbox, steps):
    run_case(own_sandbox, steps)


@pytest.mark.full
@pytest.mark.parametrize("steps", [*COMMONEST, *DAMAGE])
def test_case_when_scanning(own_sandbox, steps):
    own_sandbox.user.configure('watcher = "scan"')
    run_case(own_sandbox, steps)


@pytest.mark.full
@pytest.mark.parametrize(
    ("refs", "watcher", "steps"),
    [
        pytest.param(refs, watcher, *case.values, id=f"{case.id}-{refs}")
        for refs, watcher, cases in [("files", "scan", COMMONEST), ("reftable", "auto", [*CASES, *DAMAGE])]
        for case in cases
    ],
)
def test_case_with_the_newest_git(own_sandbox, refs, watcher, steps):
    own_sandbox.user.configure(f'watcher = "{watcher}"')
    programs = conda_install(NEWEST_GIT)
    probe = 'git init -q "$SCRATCH/probe"; git -C "$SCRATCH/probe" rev-parse --show-ref-format'
    steps = f'[ "$({probe})" = {refs} ]\n{steps}'
    run_case(own_sandbox, f'PATH="{programs}{os.pathsep}$PATH"\n{steps}', {"GIT_DEFAULT_REF_FORMAT": refs})


@pytest.mark.full
@pytest.mark.parametrize(("answer", "commits"), [("undo", "1"), ("leave", "2")])
def test_a_terminal_asks_about_git(own_sandbox, answer, commits):
    run_case(own_sandbox, "echo 1 > a; repo; prompt go; shell 'echo 2 > a; git commit -am 2'; stop")
    project = own_sandbox.user.home / "project"
    with on_terminal(own_sandbox, "turnback", "-C", str(project), "undo") as terminal:
        terminal.expect("1 commit on main").expect("[c]ancel?").type(f"{answer}\n")
        terminal.expect("[y/N]").type("y\n").finish()
    assert (project / "a").read_text() == "1\n"
    own_sandbox.execute("bash", "-c", f"[ $(git rev-list --count HEAD) = {commits} ]", cwd=project)
