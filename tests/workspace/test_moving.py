"""History follows a project that is renamed or moved, and not one that is copied."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support.hooked import HookedAgent
from tests.support.trees import read_tree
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
