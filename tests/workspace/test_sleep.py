"""A workspace that is gone or idle gives up its threads, and loses nothing by it."""

import shutil
import subprocess

import pytest

from tests.support.hooked import HookedAgent
from tests.support.sandbox import wait_for
from turnback import TurnbackError
from turnbackd.workspace.sleep import MOST_AWAKE_FOR_AGENTS


def states(box):
    """Without naming a workspace, which would wake it."""
    with box.user.client() as client:
        client.call("gc")
        return {each["root"]: each["state"] for each in client.call("status")["workspaces"]}


def short_turn(box, root):
    session = {"workspace": root, "agent": "any", "session": str(root)}
    box.call("turn.begin", **session)
    box.call("turn.end", **session)


def inotify_instances(box):
    listing = subprocess.run(["ls", "-l", f"/proc/{box.user.daemon_pid}/fd"], capture_output=True, text=True)
    return listing.stdout.count("anon_inode:inotify")


@pytest.mark.full
def test_a_deleted_workspace_is_closed_and_can_still_be_restored(own_sandbox):
    box = own_sandbox.watch({"a": "mine"})
    with box.turn():
        shutil.rmtree(box.root)
    wait_for(lambda: inotify_instances(box) == 0, "it to be closed")
    box.user.stop()
    assert (states(box), inotify_instances(box)) == ({str(box.root): "deleted"}, 0)
    box.call("undo")
    assert box.read("a") == "mine"


@pytest.mark.full
def test_a_requested_workspace_that_comes_back_is_watched_again_unasked(own_sandbox):
    box = own_sandbox.watch({"a": "1"})
    shutil.rmtree(box.root)
    wait_for(lambda: inotify_instances(box) == 0, "it to be closed")
    box.write({"b": "2"})
    wait_for(lambda: inotify_instances(box) == 1, "it to wake")


def test_only_a_workspace_that_nobody_asked_to_watch_sleeps_when_idle(own_sandbox):
    box = own_sandbox
    box.user.configure("sleep_after_minutes = 0.001")
    box.call("watch", workspace=box.out)
    with HookedAgent(box) as agent:
        agent.prompt()
        agent.write("a", "agent")
        assert set(states(box).values()) == {"watching"}
        agent.stop()
        wait_for(lambda: states(box) == {str(box.root): "sleeping", str(box.out): "watching"}, "it to sleep")
        box.write({"a": "typed while it slept"})
        agent.prompt()
        agent.shell("rm a")
        agent.stop()
    box.call("undo")
    assert box.read("a") == "typed while it slept"


@pytest.mark.full
def test_the_least_recently_used_make_room_for_new_projects(own_sandbox):
    box, count = own_sandbox, MOST_AWAKE_FOR_AGENTS + 4
    for number in range(count):
        (root := box.out / str(number)).mkdir()
        short_turn(box, root)
    asleep = [root for root, state in states(box).items() if state == "sleeping"]
    assert sorted(asleep) == [str(box.out / str(number)) for number in range(4)]


@pytest.mark.full
def test_a_new_worktree_takes_over_the_trust_of_one_that_sleeps(own_sandbox):
    box = own_sandbox
    box.user.configure("sleep_after_minutes = 0.001")
    box.write({".turnback/checks.toml": '[[checks]]\nid = "t"\ncommand = "true"\n'})
    box.bash("git init -q; git add -A; git -c user.name=t -c user.email=t@example.invalid commit -qm start")
    with HookedAgent(box) as agent:
        agent.prompt()
        box.turnback("trust", "--yes")
        agent.stop()
    wait_for(lambda: states(box) == {str(box.root): "sleeping"}, "it to sleep")
    box.bash(f"git worktree add -q {box.out}/w")
    box.turnback("-C", f"{box.out}/w", "watch")
    box.turnback("-C", f"{box.out}/w", "verify", "all")


@pytest.mark.full
def test_a_new_worktree_leaves_asleep_those_that_have_no_trust_to_give(own_sandbox):
    box = own_sandbox
    box.user.configure("sleep_after_minutes = 0.001")
    box.bash("git init -q; git commit -q --allow-empty -m start")
    box.bash(f"git worktree add -q {box.out}/old; git worktree add -q {box.out}/new")
    short_turn(box, box.out / "old")
    wait_for(lambda: set(states(box).values()) == {"sleeping"}, "it to sleep")
    box.user.configure("")
    box.call("watch", workspace=box.out / "new")
    assert states(box) == {f"{box.out}/old": "sleeping", f"{box.out}/new": "watching"}


@pytest.mark.full
def test_a_workspace_that_is_deleted_in_its_sleep_is_seen_to_be_gone(own_sandbox):
    box = own_sandbox
    box.user.configure("sleep_after_minutes = 0.001")
    box.write({"a": "mine"})
    box.turnback("run", "--", "true")
    wait_for(lambda: states(box) == {str(box.root): "sleeping"}, "it to sleep")
    shutil.rmtree(box.root)
    wait_for(lambda: states(box) == {str(box.root): "deleted"} and not inotify_instances(box), "its deletion")
    box.call("undo", turns=[box.turns()[-1]["id"]])
    assert box.read("a") == "mine"


@pytest.mark.full
def test_a_burst_of_removed_worktrees_holds_few_watches_and_is_no_fault_of_another_project(own_sandbox):
    box, held = own_sandbox.watch(), []
    for number in range(12):
        (root := box.out / str(number)).mkdir()
        box.call("watch", workspace=root)
        held.append(inotify_instances(box))
        root.rmdir()
        assert not box.call("doctor", workspace=root)["ok"]
    assert max(held) <= 4
    assert box.call("doctor")["ok"]


@pytest.mark.full
def test_a_start_wakes_all_that_were_asked_for_however_many_are_gone(own_sandbox):
    box = own_sandbox
    roots = [box.out / f"{number:02}" for number in range(MOST_AWAKE_FOR_AGENTS + 4)]
    for root in roots:
        root.mkdir()
        box.call("watch", workspace=root)
    box.user.stop()
    for root in roots[:-2]:
        root.rmdir()
    expected = {str(root): "watching" if root.exists() else "deleted" for root in roots}
    wait_for(lambda: states(box) == expected and inotify_instances(box) == 2, "the gone ones to be closed")


@pytest.mark.full
def test_a_deleted_workspace_that_never_had_a_snapshot_is_closed(own_sandbox):
    box = own_sandbox
    box.user.configure("max_files = 1")
    with pytest.raises(TurnbackError, match="more than the limit"):
        box.watch({"a": "", "b": ""})
    shutil.rmtree(box.root)
    wait_for(lambda: inotify_instances(box) == 0, "it to be closed")


def test_undo_in_a_removed_worktree_restores_it_whatever_its_repository_did_since(sandbox):
    box, worktree = sandbox, sandbox.out / "removed"
    box.bash("git init -q; echo mine > a; git add a; git commit -qm start; git branch other")
    box.bash(f"git worktree add -q --detach {worktree}")
    box.call("watch", workspace=worktree)
    box.bash(f"git worktree remove {worktree}")
    box.call("checkpoint", workspace=worktree)
    box.bash("git branch -qD other")
    box.call("undo", workspace=worktree)
    assert (worktree / "a").read_text() == "mine\n"
    assert box.bash("git status --short", cwd=worktree).stdout == ""


def test_a_plain_undo_in_a_deleted_workspace_restores_it_and_not_the_prompt_before(sandbox):
    box = sandbox.watch({"a": "mine"})
    with box.turn():
        box.write({"a": "the agent's"})
    shutil.rmtree(box.root)
    box.call("undo")
    assert box.read("a") == "the agent's"
    box.call("undo")
    assert box.read("a") == "mine"


@pytest.mark.full
def test_a_pack_of_commits_reads_a_removed_worktree_without_waking_it(own_sandbox):
    box, side = own_sandbox, own_sandbox.out / "side"
    box.bash(f"git init -q -b main; git commit -q --allow-empty -m start; git worktree add -q -b work {side}")
    box.call("watch", workspace=side)
    box.bash("echo new > a; git add a; git commit -qm work", cwd=side)
    box.call("checkpoint", workspace=side)
    box.bash(f"git worktree remove {side}; git switch -q work")
    wait_for(lambda: inotify_instances(box) == 0, "it to be closed")
    box.watch()

    (file,) = box.call("export.trace", target="main..work")["record"]["files"]

    assert (file["path"], inotify_instances(box)) == ("a", 1)
    assert [each["contributor"]["type"] for each in file["conversations"]] == ["human"]
