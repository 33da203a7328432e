import os
import secrets
import sys
from pathlib import Path

import pytest

from tests.support.tasks import AGENT_SETTINGS, FIX, Project, ending
from tests.support.trees import read_tree
from turnback import TurnbackError

EDIT_TOP = "perl -pi -e 's/.*/agent/ if 1..1' notes"
DAEMON_THAT_FAILS_ONCE = """
import errno, os, pathlib, runpy, sys
out = pathlib.Path(os.environ["OUT"])

def fail(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("project/z/last") and (out / "fail").exists():
        (out / "fail").unlink()
        (out / "answer-then").write_text((out / "../project/answer").read_text())
        raise OSError(errno.EIO, os.strerror(errno.EIO))

sys.addaudithook(fail)
runpy.run_module("turnbackd", run_name="__main__")
"""


def refusal(box, *arguments, status=4):
    before = read_tree(box.root)
    said = box.turnback("task", "apply", *arguments, "--yes", status=status).stderr
    assert read_tree(box.root) == before
    return said


def test_the_worktree_starts_as_the_workspace_is_and_leaves_it_alone(project):
    box = project.box
    box.write(
        {
            "notes": "uncommitted\n",
            "new/file": "untracked\n",
            "local/f": "ignored\n",
            ".env": "K=1\n",
            "vendor": None,
        }
    )
    box.bash("ln -s $PWD/notes link; cd .git/hooks; echo touch $OUT/hook > post-checkout; chmod +x *")
    before, state = read_tree(box.root), "git for-each-ref; git stash list; sha1sum .git/index; git status -s"
    git_before = box.bash(state).stdout
    first, second = (
        project.run(f"git status -s > $OUT/status; echo {n} > link; {FIX}", worktree=True) for n in (1, 2)
    )

    assert (read_tree(box.root), box.bash(state).stdout) == (before, git_before)
    assert (box.out / "status").read_text() == box.bash("git status -s").stdout
    assert not (box.out / "hook").exists()
    assert [Path(task["root"], "notes").read_text() for task in (first, second)] == ["1\n", "2\n"]
    assert sorted(os.listdir(first["root"])) == sorted(set(os.listdir(box.root)) - {".env"})
    assert [file["path"] for file in first["files"]] == ["answer", "notes"]


def test_apply_merges_around_the_users_edit_as_one_turn_that_undo_takes_back(project):
    box = project.box
    task = project.run(
        f"{FIX}; {EDIT_TOP}; mkdir -p a/b local; echo n > a/b/new; echo l > local/l",
        worktree=True,
    )
    box.bash("echo mine >> notes")
    before = read_tree(box.root)
    assert "add `--yes`" in box.turnback("task", "apply", status=2).stderr

    report = box.json("task", "apply", "--yes")
    assert {each["path"]: each["action"] for each in report["details"]} == {
        "answer": "update",
        "notes": "merge",
        "a/b/new": "create",
    }
    assert (report["checks"], report["notes"]) == (["unit"], ["git-ignored, and not applied: local/l"])
    assert box.read("notes").split()[::30] == ["agent", "mine"]
    assert [(turn["kind"], turn["files"]) for turn in box.turns()] == [("outside", 1), ("apply", 3)]
    assert "already" in refusal(box, status=1)

    box.turnback("undo", "--yes")
    assert read_tree(box.root) == before
    assert Path(task["root"]).is_dir()
    assert box.call("task.show")["worktree"]["status"] == "active"


@pytest.mark.full
def test_apply_carries_every_kind_of_change_and_keeps_the_users(project):
    box = project.box
    box.bash("mkdir d e; for f in d/f e/x f m old s; do echo $f > $f; done; ln -s f l")
    swaps = "rm -r d f s; echo d > d; mkdir f; echo x > f/x; ln -s m s; ln -sfn m l"
    task = project.run(
        f"{FIX}; {swaps}; chmod +x m; mv old new; mv e e2; git add -A; git commit -qm x", worktree=True
    )
    mine = "echo mine >> m; mkdir -p e; echo mine > e/mine"
    box.bash(mine)
    box.turnback("task", "apply", "--yes")
    box.bash(f"{mine}; diff -r --no-dereference -x .git . {box.root}; test -x {box.root}/m", cwd=task["root"])


def test_a_file_that_the_task_stops_ignoring_is_applied(project):
    project.run(
        "mkdir local; echo n > local/new; echo x > answer", f"echo .env > .gitignore; {FIX}", worktree=True
    )
    project.box.call("task.apply")
    assert project.box.read("local/new") == "n\n"


@pytest.mark.full
def test_discard_removes_the_worktree_and_the_pack_still_tells_of_what_was_applied(project):
    box = project.box
    task = project.run(FIX, worktree=True)
    box.turnback("task", "apply", "--yes")
    box.turnback("task", "discard", "--yes")
    assert not Path(task["worktree"]["path"]).exists()
    assert len(box.bash("git worktree list").stdout.splitlines()) == 1
    exported = box.json("export", task["id"])
    assert (exported["final_status"], exported["worktree"]["status"]) == ("accepted", "discarded")
    assert "has been discarded" in refusal(box, status=1)

    unapplied = project.run("echo x >> notes", worktree=True)
    box.turnback("task", "discard", "--yes")
    assert box.json("export", unapplied["id"])["verification"]["passed"] is False
    box.turnback("-C", box.out, "watch", unapplied["root"])
    box.turnback("-C", unapplied["root"], "undo", "T2", "--yes")
    assert Path(unapplied["root"], "notes").read_text().endswith("x\n")


@pytest.mark.full
def test_a_workspace_that_is_a_folder_of_its_repository(project):
    box = project.box
    box.bash("mv .git ..; cd ..; echo top > top; git add -A project top; git commit -qm moved")
    task = project.run(f"test -f ../top && {FIX}", worktree=True)
    assert ending(task) == ("accepted", "success")
    box.turnback("task", "apply", "--yes")
    assert box.read("answer") == "right\n"


def test_a_worktree_needs_a_commit(project):
    for removal in ("rm -r .git; git init -q", "rm -r .git"):
        project.box.bash(removal)
        with pytest.raises(TurnbackError, match="needs a git repository with a commit"):
            project.run(FIX, worktree=True)
    assert project.box.call("task.list")["tasks"] == []


def test_a_conflict_stops_it(project):
    project.run(f"{FIX}; {EDIT_TOP}", worktree=True)
    project.box.bash("perl -pi -e 's/.*/mine/ if 1..1' notes")
    assert "notes was edited in the workspace meanwhile on the same lines" in refusal(project.box, status=3)


@pytest.mark.full
def test_only_the_plan_that_was_shown_is_applied(project):
    project.run(f"{FIX}; {EDIT_TOP}", worktree=True)
    plan = project.box.json("task", "apply", "--dry-run")
    project.box.bash("echo mine >> notes")
    assert "has changed since that plan" in refusal(project.box, "--plan-id", plan["plan_id"], status=3)


@pytest.mark.full
def test_a_failed_or_stale_check_stops_it_until_the_user_has_mended_and_verified(own_project):
    box = own_project.box
    task = own_project.run("echo close > answer", worktree=True, max_iterations=1)
    assert "unit is failed" in refusal(box)
    Path(task["root"], "answer").write_text("right\n")
    box.user.stop()
    assert "unit is stale" in refusal(box)
    box.turnback("-C", task["root"], "verify")
    box.turnback("task", "apply", "--yes")
    assert box.read("answer") == "right\n"


@pytest.mark.full
def test_a_high_finding_stops_it_until_it_is_rejected(project):
    box = project.box
    task = project.run(f"{FIX}; echo key = ghp_{secrets.token_hex(18)} > app.py", worktree=True)
    assert ending(task) == ("blocked", "high_risk_blocked")
    command = refusal(box).split("`")[-2]
    box.bash(f"{command}; turnback -C {task['root']} verify; turnback task apply --yes")
    assert box.read("answer") == "right\n"


def test_it_is_rolled_back_if_the_checks_fail_in_the_workspace(project):
    project.run(FIX, worktree=True)
    project.box.write({"poison": ""})
    assert "was rolled back: checks did not pass in the workspace: unit (failed)" in refusal(project.box)
    assert project.box.call("task.show")["worktree"]["status"] == "rolled_back"
    assert ending(project.box.call("export")) == ("needs_fix", "verification_failed")


@pytest.mark.full
def test_a_rollback_that_fails_says_so_loudly(project):
    box = project.box
    box.write({"check.sh": "if test -e poison; then echo mine > answer; false; fi\n"})
    box.call("trust")
    project.run(FIX, worktree=True)
    box.write({"poison": ""})
    failure = box.json("task", "apply", "--yes", status=1)["error"]
    assert failure["kind"] == "rollback_failed"
    assert "THE WORKSPACE STILL HOLDS" in failure["message"]
    worktree = box.call("task.show")["worktree"]
    assert (worktree["status"], box.read("answer")) == ("rollback_failed", "mine\n")
    box.turnback("undo", worktree["applied_turn"], "--yes", "--conflicts", "overwrite")
    assert box.read("answer") == "wrong\n"


@pytest.mark.full
def test_a_failure_half_way_through_leaves_the_workspace_as_it_was(own_sandbox):
    box = own_sandbox
    box.user.configure(AGENT_SETTINGS)
    places = ("--config", box.user.locations.config_file, "--state", box.user.locations.state_dir)
    box.execute(sys.executable, "-c", DAEMON_THAT_FAILS_ONCE, *places, "--detach")
    box.write({"z/last": "old\n"})
    Project(box).run(f"{FIX}; echo new > z/last", worktree=True)
    (box.out / "fail").touch()
    assert "Input/output error; nothing was changed" in refusal(box, status=1)
    assert (box.out / "answer-then").read_text() == "right\n"
    assert box.call("task.show")["worktree"]["status"] == "active"
    box.turnback("task", "apply", "--yes")


def approve(box, path):
    found = box.call("flag", text=f"{path} is wrong", path=path)["finding"]["id"]
    box.call("decide", decision="approve", ids=[found])
    return found


def test_approved_findings_become_a_task_and_each_file_names_its_approvals(project):
    box = project.box
    with pytest.raises(TurnbackError, match="no finding is confirmed"):
        project.run(FIX, goal="", findings=True)
    fixed, skipped = approve(box, "answer"), approve(box, "notes")
    box.call("flag", text="undecided", path="check.sh")

    task = project.run(FIX, goal="", findings=True, worktree=True)
    assert "answer is wrong" in project.prompt(1)
    assert "undecided" not in project.prompt(1)
    assert [(each["finding"], each["outcome"]) for each in task["approvals"]] == [
        (fixed, "fixed"),
        (skipped, "skipped"),
    ]
    assert [(file["path"], file["allowed_by"]) for file in task["files"]] == [("answer", [fixed])]

    box.call("decide", decision="defer", ids=[fixed])
    assert f"the confirmation of {fixed} has lapsed" in refusal(box)
    box.call("decide", decision="approve", ids=[fixed])
    box.turnback("task", "apply", "--yes")
    assert [each["finding"] for each in project.run("true", goal="", findings=True)["approvals"]] == [skipped]


def test_a_file_that_no_approval_is_about_blocks_it(project):
    approve(project.box, "answer")
    task = project.run(f"{FIX}; echo x >> notes", goal="", findings=True)
    assert ending(task) == ("blocked", "policy_blocked")
    assert task["approvals"][0]["outcome"] == "blocked"


@pytest.mark.full
def test_an_approval_lapses_with_its_fingerprint(project):
    box = project.box
    with box.turn():
        box.write({"app.py": f"key = 'ghp_{secrets.token_hex(18)}'\n"})
        [found] = box.call("audit")["findings"]
        box.call("decide", decision="approve", ids=[found["id"]])
        task = project.run(f"{FIX}; echo > app.py", goal="", findings=True, scope=["answer"], worktree=True)
        assert task["approvals"][0]["outcome"] == "fixed"
        box.write({"app.py": f"key = 'ghp_{secrets.token_hex(18)}'\n"})
    assert f"the confirmation of {found['id']} has lapsed" in refusal(box)


def test_apply_stops_for_a_file_that_is_open_for_writing(project):
    task = project.run(FIX, worktree=True)
    with open(project.box.root / "answer", "a"):
        assert f"(pid {os.getpid()})" in refusal(project.box, task["id"], status=3)
    project.box.turnback("task", "apply", task["id"], "--yes")
