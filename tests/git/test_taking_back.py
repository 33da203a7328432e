"""Git is the oracle, for seeded runs of commands and for every fault in the middle of an undo."""

import os
import random
import subprocess

import pytest

from tests.support.faults import sweep
from tests.support.rig import Rig
from turnbackd.history.open_turns import SessionKey
from turnbackd.maintenance.expiry import drop_history
from turnbackd.recording.sessions import Sender

AGENT = SessionKey("claude", "s")
COLLECT = "git reflog expire --expire-unreachable=now HEAD refs/heads/*; git gc -q --prune=now"
COMMANDS = [
    "echo N > fN; git add -A; git commit -qm N",
    "echo N > a; git commit -qa --amend -m N",
    "git reset -q --hard HEAD~",
    "git switch -qc bN",
    "git checkout -qf main",
    "git branch -D $(git for-each-ref --format='%(refname:short)' 'refs/heads/b*' | head -1)",
    "git tag -am N tN",
    "git tag -d $(git tag)",
    "echo N > a; git stash -qm N",
    "git stash drop -q",
    "git stash clear",
    "echo N > sN; git add sN",
    "git merge -q --no-edit kept || git merge --abort",
    COLLECT,
]
USERS_COMMANDS = [COMMANDS[0], "git branch uN", "echo N > a; git stash -qm N", COLLECT]


def sh(rig, script, check=True):
    who = {f"GIT_{role}_{part}": "someone" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    env = {"PATH": os.environ["PATH"], "HOME": str(rig.top / "home"), "GIT_OPTIONAL_LOCKS": "0", **who}
    done = subprocess.run(["bash", "-c", script], cwd=rig.root, env=env, capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done.stdout


def state(rig):
    return sh(
        rig,
        "cat .git/HEAD; git for-each-ref; git stash list --format='%H %gs'; git ls-files -s; git status -s",
    )


def prompt(rig, script):
    calls = rig.workspace.calls
    calls.begin(Sender(AGENT, None, label="work"), "call", "Bash", "shell", command="sh work")
    sh(rig, script, check=False)
    calls.end(AGENT, "call", "ok")
    rig.workspace.recorder.end_turns("done")
    rig.checkpoint()
    return rig.turn_ids()[-1]


def undo(rig, turn, **params):
    return rig.take_back(lambda selector: selector.undo([turn]), git=True, **params)


@pytest.fixture
def project(tmp_path):
    rig = Rig(tmp_path / "top")
    sh(rig, "git init -q -b main --template=; echo 1 > a; git add a; git commit -qm 1; git switch -qc kept")
    sh(rig, "echo k > k; git add k; git commit -qm k; git switch -q main; echo 2 > a; git stash -q")
    yield rig
    rig.stop(cleanly=False)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(1, 6))])
def test_undo_and_redo_among_an_agents_and_a_users_commands(project, seed):
    rig, chance, undone = project.start(), random.Random(seed), 0
    for step in range(10):
        before = state(rig)
        chosen = chance.choices(COMMANDS, k=3)
        turn = prompt(rig, "\n".join(each.replace("N", f"{step}x{n}") for n, each in enumerate(chosen)))
        after, known = state(rig), set(sh(rig, "git rev-list --all; git stash list --format=%H").split())
        if chance.random() < 0.5:
            sh(rig, chance.choice(USERS_COMMANDS).replace("N", f"user{step}"), check=False)
        present = state(rig)
        users = set(sh(rig, "git rev-list --all; git stash list --format=%H").split()) - known
        report = undo(rig, turn)
        if present == after:
            assert not report.stops and state(rig) == before, chosen
        if report.stops:
            assert state(rig) == present
        assert users <= set(sh(rig, "git rev-list --all $(git stash list --format=%H)").split())
        sh(rig, "git fsck --full")
        undone += bool(report.turn)
        if report.turn and chance.random() < 0.6:
            sh(rig, COLLECT, check=False)
            assert not rig.take_back(lambda selector: selector.redo()).stops
            assert state(rig) == present, chosen
            sh(rig, "git fsck --full")
    assert undone


@pytest.mark.full
@pytest.mark.parametrize("fault", ["EIO", "cut", "kill"])
def test_files_and_refs_end_wholly_before_or_after_whatever_fails(project, tmp_path, fault):
    rig = project.start()
    undone = state(rig)
    turn = prompt(
        rig, f"git stash drop; git branch -D kept; echo 3 > a; git commit -qa --amend -m 3; {COLLECT}"
    )
    changed = state(rig)
    rig.stop()
    rig.save_as(tmp_path / "saved")

    def trial(number):
        rig.reset_to(tmp_path / "saved")
        struck, acknowledged = rig.under_fault(fault, number, lambda: undo(rig, turn))
        assert state(rig) in ([undone] if acknowledged else [undone, changed])
        sh(rig, "! find .git -name '*.lock' -o -name '.turnback-tmp-*' | grep . && git fsck --full")
        assert rig.checkpoint() is None
        return struck

    assert sweep(trial) > 20


def test_the_state_outlives_the_history_that_recorded_it(project):
    rig = project.start()
    prompt(rig, "echo 3 > a; git commit -qam 3")
    latest = prompt(rig, "echo 4 > a; git commit -qam 4")
    with rig._open(rig.workspace.directory) as stored:
        drop_history(stored, rig.workspace.journal.head.seq, "retention")
    assert latest not in rig.turn_ids()
    before = state(rig)
    rig.stop()
    sh(rig, "rm -rf .git")
    rig.start()
    undo(rig, rig.checkpoint())
    assert state(rig) == before
    sh(rig, "git fsck --full")


@pytest.mark.full
def test_of_a_repository_that_is_too_large_what_no_remote_has_is_kept(tmp_path):
    rig = Rig(tmp_path / "top", '[retention]\nmax_size = "20MiB"')
    sh(rig, "git init -q -b main; head -c 30000000 /dev/urandom > big; git add big; git commit -qm big")
    sh(
        rig,
        "git rm -q big; git commit -qm 2; git update-ref refs/remotes/origin/main HEAD; git switch -qc wip",
    )
    sh(
        rig,
        "echo weeks > w; git add w; git commit -qm wip; git switch -q main; git gc -q",
    )
    rig.start()
    (problem,) = rig.workspace.git_problems()
    assert "only what no remote has is kept" in problem.message
    undo(rig, prompt(rig, f"git branch -D wip; {COLLECT}"))
    assert sh(rig, "git fsck --full >&2 && git show wip:w") == "weeks\n"
    rig.stop()


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("onbranch:main", True),
        ("onbranch:topic/", False),
        ("hasconfig:remote.*.url:https://example.org/**", True),
        ("hasconfig:remote.*.url:https://example.com/**", False),
    ],
)
def test_conditional_includes_count_as_git_counts_them(project, condition, holds):
    rig = project
    sh(rig, "echo '*.tmp' > ../ignored; git config -f ../more core.excludesFile $PWD/../ignored")
    sh(
        rig,
        f"git config 'includeIf.{condition}.path' $PWD/../more; git remote add origin https://example.org/a",
    )
    assert bool(sh(rig, "git check-ignore x.tmp", check=False)) == holds
    assert rig.start().workspace.capture.coverage.is_ignored("x.tmp") == holds
