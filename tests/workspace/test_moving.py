"""History follows a project that is renamed or moved, and not one that is copied."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support.hooked import HookedAgent
from tests.support.trees import read_tree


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


def test_two_histories_are_never_made_one(box):
    (other := box.out / "other").mkdir()
    box.turnback("run", "--", "touch", "x", cwd=other)
    assert "has a history of its own" in box.turnback("watch", other, "--from", box.root, status=1).stderr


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
