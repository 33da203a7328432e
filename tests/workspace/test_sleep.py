"""A workspace that is gone or idle gives up its threads, and loses nothing by it."""

import shutil
import subprocess

import pytest

from tests.support.hooked import HookedAgent
from tests.support.sandbox import wait_for
from turnbackd.workspace.threads.sleep import MOST_AWAKE_FOR_AGENTS


def states(box):
    """Without naming a workspace, which would wake it."""
    with box.user.client() as client:
        client.call("gc")
        return {each["root"]: each["state"] for each in client.call("status")["workspaces"]}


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
        session = {"workspace": root, "agent": "any", "session": str(number)}
        box.call("turn.begin", **session)
        box.call("turn.end", **session)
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
