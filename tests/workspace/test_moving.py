"""History follows a project that is renamed or moved, and not one that is copied."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.hooked import HookedAgent
from tests.support.sandbox import User, wait_for
from tests.support.tasks import AGENT_SETTINGS, FIX, Project
from tests.support.trees import read_tree
from turnback.launch import daemon_command
from turnbackd.storage.records import Record
from turnbackd.workspace import renumbering


@pytest.fixture
def box(own_sandbox):
    own_sandbox.watch({"src/a": "old\n", "b": "b\n"})
    with own_sandbox.turn("edit"):
        own_sandbox.write({"src/a": "new\n"})
    return own_sandbox


@pytest.mark.parametrize(
    "meanwhile", ["the daemon saw it go", pytest.param("the daemon was stopped", marks=pytest.mark.full)]
)
def test_history_follows_a_move(box, meanwhile):
    moved = box.out / "renamed"
    if "stopped" in meanwhile:
        box.user.stop()
    box.root.rename(moved)
    box.call("checkpoint")
    if "saw" in meanwhile:
        assert [each["rule"] for each in box.call("audit")["findings"]] == ["delete-whole-dir"]
    (moved / "b").write_text("edited after the move\n")
    assert [line["turn"] for line in box.json("blame", "a", cwd=moved / "src")["lines"]] == ["T1"]
    assert box.call("audit", workspace=moved, severity="medium")["findings"] == []
    box.turnback("undo", "--yes", cwd=moved)
    assert ((moved / "src/a").read_text(), (moved / "b").read_text()) == ("old\n", "edited after the move\n")
    assert not box.root.exists()
    assert [each["root"] for each in box.call("status", workspace=moved)["workspaces"]] == [str(moved)]
    assert box.call("fsck", workspace=moved)["ok"]


def test_a_copy_is_new_unless_the_user_says_where_it_came_from(box):
    copy, before = box.out / "copy", read_tree(box.root)
    shutil.copytree(box.root, copy)
    shutil.rmtree(box.root)
    box.turnback("watch", copy)
    assert box.call("log", workspace=copy)["turns"] == []
    assert "no history" in box.turnback("watch", copy, "--from", box.out, status=1).stderr
    box.turnback("watch", copy, "--from", box.root)
    assert read_tree(copy) == before
    box.call("undo", workspace=copy)
    assert (copy / "src/a").read_text() == "old\n"


def labels(box, root):
    return [(turn["id"], turn["label"]) for turn in box.call("log", workspace=root)["turns"][::-1]]


@pytest.mark.parametrize("old_place", ["is gone", pytest.param("is still there", marks=pytest.mark.full)])
def test_a_history_is_put_before_the_turns_that_the_new_place_already_has(box, old_place):
    old, new = box.root, shutil.copytree(box.root, box.out / "new")
    box.root = new
    (new / "b").write_text("edited on the way\n")
    if old_place == "is gone":
        shutil.rmtree(old)
    with HookedAgent(box) as agent:
        for prompt in ("first", "second"):
            agent.prompt(prompt)
            agent.shell(f"echo {prompt} >> src/a")
            agent.stop()
        box.turnback("undo", "--yes")
        agent.prompt("unfinished")
        agent.shell("echo 1 > c")

        box.turnback("watch", "--from", old)

        agent.shell("echo 2 > d")
        agent.stop()

    turns = labels(box, new)
    second = next(turn for turn, label in turns if label == "second")
    assert [label for _, label in turns if "was moved" not in label][:6] == [
        *("edit", "changed on the way to the project's new place"),
        *("first", "second", f"undo {second}", "unfinished"),
    ]
    blamed = [dict(turns)[line["turn"]] for line in box.json("blame", "src/a")["lines"]]
    assert blamed == ["edit", "first"]
    box.user.stop()
    box.call("gc")
    assert box.call("fsck")["ok"]
    box.turnback("rewind", "T1", "--scope", "everyone", "--yes")
    assert {path.name: path.read_text() for path in new.rglob("*") if path.is_file()} == {
        "a": "old\n",
        "b": "b\n",
    }


@pytest.mark.full
def test_a_history_that_is_no_longer_whole_is_refused_and_both_go_on(box):
    new = shutil.copytree(box.root, box.out / "new")
    for name in "xy":
        box.turnback("run", "--", "touch", name, cwd=new)
    box.turnback("forget", "--before", "T2", "--yes", cwd=new)
    before = labels(box, new), labels(box, box.root)

    assert "both are as they were" in box.turnback("watch", new, "--from", box.root, status=1).stderr

    assert [each["state"] for each in box.call("status")["workspaces"]].count("asleep") == 0
    assert (labels(box, new), labels(box, box.root)) == before


def test_every_kind_of_record_but_an_expiry_can_be_renumbered():
    kinds = {each.__name__ for each in Record.__subclasses__() if each.__module__.startswith("turnbackd")}
    assert kinds - vars(renumbering).keys() == {"Expired"}


def test_a_new_folder_does_not_inherit_from_a_deleted_one_with_its_inode(box):
    shutil.rmtree(box.root)
    for number in range(4):
        (new := box.out / str(number)).mkdir()
        box.call("watch", workspace=new)
        assert box.call("log", workspace=new)["turns"] == []


@pytest.mark.parametrize("asked_by", ["old", "new"])
@pytest.mark.parametrize("moves", ["project", pytest.param("its parent", marks=pytest.mark.full)])
@pytest.mark.parametrize(
    "daemon", ["auto", *(pytest.param(each, marks=pytest.mark.full) for each in ("scan", "stopped"))]
)
def test_history_follows_a_move_that_left_a_symlink(own_sandbox, daemon, moves, asked_by):
    box, old = own_sandbox, own_sandbox.root / "shop"
    box.user.configure('watcher = "scan"' if daemon == "scan" else "")
    box.write({"shop/a": "old\n"})
    box.turnback("run", "--", "sh", "-c", "echo new > a", cwd=old)
    if daemon == "stopped":
        box.user.stop()
    top = old if moves == "project" else box.root
    top.rename(box.out / "moved")
    top.symlink_to(box.out / "moved")
    new = old.resolve()
    path = old if asked_by == "old" else new

    with HookedAgent(box, cwd=path) as agent:
        agent.prompt()
        agent.shell("echo newer > a")
        agent.stop()

    for content in ("new\n", "old\n"):
        box.call("undo", workspace=path)
        assert (new / "a").read_text() == content
    assert top.is_symlink()
    assert [each["root"] for each in box.call("status", workspace=path)["workspaces"]] == [str(new)]


@pytest.mark.full
@pytest.mark.skipif(not os.path.ismount("/dev/shm"), reason="it needs a second volume")
def test_history_follows_a_symlink_to_another_volume(box):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as volume:
        moved = Path(shutil.move(box.root, volume))
        box.root.symlink_to(moved)
        box.turnback("undo", "--yes", cwd=box.root)
        assert (moved / "src/a").read_text() == "old\n"
        box.user.stop()


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(root)): path.read_text() for path in files}


def test_undo_does_not_delete_a_project_that_a_command_moved(own_sandbox):
    box = own_sandbox
    box.root = box.user.home / "shop"
    box.write({"a": "old\n", "b": "b\n"})
    box.turnback("run", "--", "sh", "-c", "echo new > a")
    box.turnback("run", "--", "sh", "-c", "cd ..; mv shop store")
    box.root = box.user.home / "store"
    box.turnback("undo", "--yes")
    assert contents(box.root) == {"a": "old\n", "b": "b\n"}


@pytest.mark.full
@pytest.mark.parametrize("call_ends_in", ["the old place", "the new place"])
@pytest.mark.parametrize(
    ("command", "place"),
    [
        ("mv ../shop ../store", "code/store"),
        ("cp -a ../shop ../store; rm -r ../shop", "code/store"),
        ("mv ../../code ../../work", "work/shop"),
    ],
)
def test_undo_does_not_delete_a_project_that_an_agent_moved(own_sandbox, command, place, call_ends_in):
    box = own_sandbox
    old = box.root = box.user.home / "code/shop"
    new = box.user.home / place
    box.write({"src/a": "old\n", "b": "b\n"})
    box.bash("git init -q; git add .; git commit -qm first")
    with HookedAgent(box) as agent:
        agent.prompt("edit")
        agent.shell("echo new > src/a")
        agent.stop()
        agent.prompt("move")
        call = agent.begin("Bash", {"command": command})
        agent.execute(command)
        agent.cwd = new
        where = {"cwd": str(old if "old" in call_ends_in else new)}
        agent.end(call, **where)
        agent.stop(**where)
    box.root = new
    box.turnback("watch", *(["--from", old] if "cp" in command else []))

    box.turnback("rewind", "T1", "--yes")

    assert contents(new) == {"src/a": "old\n", "b": "b\n"}
    assert box.bash("git log --format=%s").stdout == "first\n"
    assert not old.exists()


@pytest.mark.full
@pytest.mark.parametrize("old_place", ["is there", "is gone"])
def test_the_history_of_another_project_is_not_taken(box, old_place):
    other = box.out / "other"
    shutil.copytree(box.root / "src", other / "lib")
    box.turnback("run", "--", "touch", "b", "c", cwd=other)
    if old_place == "is gone":
        shutil.rmtree(box.root)
        box.call("checkpoint")
    before = labels(box, other), labels(box, box.root)

    for wrong in (other, *([box.root / "src", box.out] if old_place == "is there" else [])):
        assert "does not look like" in box.turnback("watch", wrong, "--from", box.root, status=1).stderr

    assert (labels(box, other), labels(box, box.root)) == before
    (empty := box.out / "empty").mkdir()
    box.turnback("watch", empty, "--from", box.root)
    assert labels(box, empty)[0] == ("T1", "edit")


@pytest.fixture
def old(box):
    """The place that the project of `box` was copied from. The copy has one turn of its own."""
    old, box.root = box.root, shutil.copytree(box.root, box.out / "new")
    with box.watch().turn("later"):
        box.write({"c": "c\n"})
    return old


@pytest.mark.full
def test_a_review_in_the_new_place_does_not_hide_what_the_old_one_had_left(box, old):
    (hunk,) = re.findall(r"^H\w+", box.turnback("review", "--list").stdout, re.MULTILINE)
    box.turnback("review", "--keep", hunk)

    box.turnback("watch", "--from", old)

    assert re.findall(r"^H\w+ +(\S+)", box.turnback("review", "--list").stdout, re.MULTILINE) == ["src/a:1"]


@pytest.mark.full
def test_a_time_means_the_same_after_a_join_although_the_old_place_changed_later(box, old):
    time = datetime.now(UTC).isoformat()
    shutil.rmtree(old)
    box.call("checkpoint", workspace=old)
    with box.turn("last"):
        box.write({"d": "d\n"})

    box.turnback("watch", "--from", old)

    assert [turn["label"] for turn in box.json("log", "--since", time)["turns"]] == ["last"]
    box.turnback("rewind", time, "--yes")
    assert contents(box.root) == {"src/a": "new\n", "b": "b\n", "c": "c\n"}


@pytest.mark.full
def test_a_join_waits_for_a_wrapped_command(box, old):
    with box.turn("long"):
        assert "at work" in box.turnback("watch", "--from", old, status=None).stderr
        box.write({"b": None})
    box.turnback("watch", "--from", old)
    box.turnback("undo", "--yes")
    assert box.read("b") == "b\n"


@pytest.mark.full
@pytest.mark.parametrize(
    "step", ["registry.append_history", "registrations.remove_with_history", "registrations.move"]
)
def test_a_crash_during_a_join_neither_loses_nor_doubles_a_turn(box, old, step):
    box.user.stop()
    dies_at_step = (
        "import os, runpy; from turnbackd.workspace import registrations, registry;"
        f"{step} = lambda *_: os._exit(9); runpy.run_module('turnbackd', run_name='__main__')"
    )
    arguments = daemon_command(box.user.locations)
    arguments = arguments[arguments.index("turnbackd") + 1 :]
    with subprocess.Popen([sys.executable, "-c", dies_at_step, *arguments], env=box.user.env) as daemon:
        wait_for(lambda: box.user.daemon_pid)
        box.turnback("watch", "--from", old, status=None)
        box.user.stop()
    assert daemon.returncode == 9

    box.turnback("watch", "--from", old, status=None)

    assert labels(box, box.root) == [("T1", "edit"), ("T2", "later")]
    assert box.call("fsck")["ok"]


@pytest.mark.full
def test_a_task_can_be_applied_after_its_store_and_project_have_moved(own_sandbox):
    box = own_sandbox
    box.user.configure(AGENT_SETTINGS)
    project = Project(box.watch())
    project.script(FIX)
    box.turnback("task", "run", "make it right", "--agent", "script", "--worktree")
    box.user.stop()
    old, old_user = box.root, box.user
    box.user = User(box.out / "new-machine")
    box.env |= box.user.env
    shutil.copytree(old_user.turnback_home, box.user.turnback_home, dirs_exist_ok=True)
    box.root = shutil.copytree(old, box.out / "new")
    shutil.rmtree(old_user.turnback_home)
    shutil.rmtree(old)
    try:
        box.call("checkpoint", workspace=old)
        box.turnback("watch", "--from", old)
        assert "but not in git" not in box.turnback("log").stdout
        box.turnback("task", "apply", "--yes")
        assert box.read("answer") == "right\n"
        box.turnback("task", "discard", "--yes")
        assert len(box.bash("git worktree list").stdout.splitlines()) == 1
    finally:
        box.user.stop()
