"""The daemon's life: starting, stopping, dying, and serving several workspaces."""

import shutil
import signal
import subprocess
import sys

import pytest

from tests.support.sandbox import Sandbox, User, wait_for
from tests.support.trees import read_tree
from turnback import TurnbackError

ASK_FOR_PID = "import turnback; print(turnback.Client().call('hello')['pid'])"


def test_ten_clients_that_start_it_at_once_get_one_daemon(own_sandbox):
    command = [sys.executable, "-c", ASK_FOR_PID]
    clients = [subprocess.Popen(command, env=own_sandbox.env, stdout=subprocess.PIPE) for _ in range(10)]
    assert {int(client.communicate()[0]) for client in clients} == {own_sandbox.user.daemon_pid}


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_it_resumes_and_what_changed_meanwhile_is_an_outside_turn(own_sandbox, how):
    box = own_sandbox.watch({"a": "1\n", "b": "1\n"})
    with box.turn():
        box.write({"a": "2\n"})
    box.user.stop(how)
    assert box.user.locations.socket.exists() == (how == signal.SIGKILL)
    box.write({"b": None})

    assert [(turn["kind"], turn["files"]) for turn in box.turns()] == [("run", 1), ("outside", 1)]
    box.call("rewind", all=True, scope="everyone")
    assert (box.read("a"), box.read("b")) == ("1\n", "1\n")


def test_a_run_goes_on_across_a_restart(own_sandbox):
    box = own_sandbox.watch({"a": "1"})
    with box.user.client() as client:
        run = client.call("run.begin", workspace=box.root, command=["work"])["run"]
        box.user.stop()
    box.write({"a": "2"})
    (turn,) = box.call("run.end", run=run, exit_code=7)["turns"]
    assert (turn["id"], turn["files"], turn["exit_code"]) == ("T1", 1, 7)


def test_a_run_ends_when_its_connection_does(sandbox):
    with sandbox.watch().user.client() as client:
        client.call("run.begin", workspace=sandbox.root, command=["work"])
        sandbox.write({"a": "1"})
    (turn,) = wait_for(lambda: [turn for turn in sandbox.turns() if turn["ended_at"]])
    assert (turn["kind"], turn["files"]) == ("run", 1)


@pytest.mark.full
def test_the_index_and_the_stamps_can_be_deleted_or_ruined(own_sandbox):
    box = own_sandbox.watch({"a": "1\n"})
    for content in ("2\n", "3\n"):
        with box.turn():
            box.write({"a": content})
    box.call("undo")
    before = box.turns()
    for ruin in (lambda path: path.unlink(), lambda path: path.write_bytes(b"rubbish" * 1000)):
        box.user.stop()
        for name in ("index.db", "tree.cache"):
            ruin(next(box.user.locations.workspaces_dir.glob(f"*/{name}")))
        assert box.turns() == before
    box.call("undo")
    assert box.read("a") == "1\n"


def test_a_home_too_long_for_a_socket_works(tmp_path):
    user = User(tmp_path / ("long" * 30))
    try:
        assert Sandbox(user, tmp_path).watch({"a": "1"}).call("status")["workspace"]["files"] == 1
        first = user.locations.socket.resolve().parent
        user.stop(signal.SIGKILL)
        user.start()
        second = user.locations.socket.resolve().parent
    finally:
        user.stop()
    assert (first.exists(), second.exists()) == (False, False)


def test_a_broken_config_is_named_and_the_last_good_one_holds(own_sandbox):
    own_sandbox.user.configure('exclude = ["secret"]\n')
    box = own_sandbox.watch({"secret": "1"})
    box.user.configure("exclude = 3\n")
    box.write({"secret": "2", "a": "1"})
    (problem,) = box.call("checkpoint")["problems"]
    assert "config.toml" in problem["message"] and "exclude" in problem["message"]
    assert [each["path"] for each in box.call("status")["workspace"]["unprotected"]] == ["secret"]
    with pytest.raises(TurnbackError, match="exclude"):
        box.call("watch", workspace=box.out)


def test_home_is_refused(sandbox):
    with pytest.raises(TurnbackError, match="home directory"):
        sandbox.call("watch", workspace=sandbox.user.home)


def test_a_subfolder_uses_the_outer_workspace_and_a_linked_worktree_is_its_own(sandbox):
    sandbox.write({"sub/a": "1"})
    sandbox.bash("git init -q; git add .; git commit -qm first; git worktree add -q inner")
    sandbox.watch()
    inner = sandbox.root / "inner"
    assert sandbox.call("watch", workspace=sandbox.root / "sub")["workspace"] == str(sandbox.root)
    assert sandbox.call("watch", workspace=inner)["workspace"] == str(inner)
    sandbox.write({"inner/sub/a": "2"})
    assert [sandbox.call("checkpoint", workspace=each)["changes"] for each in (sandbox.root, inner)] == [0, 1]


def test_unwatching_keeps_history(sandbox):
    sandbox.watch({"a": "1"})
    with sandbox.turn():
        sandbox.write({"a": "2"})
    sandbox.call("unwatch")
    with pytest.raises(TurnbackError, match="not watched any more"):
        sandbox.call("checkpoint")
    sandbox.watch({"b": "1"}).call("undo", turns=["T1"])
    assert (sandbox.read("a"), sandbox.read("b")) == ("1", "1")


def test_a_root_that_is_swapped_for_another_folder_is_a_change(each_watcher):
    box = each_watcher.watch({"d/a": "1"})
    before = read_tree(box.root)
    with box.turn():
        box.root.rename(box.out / "old")
        shutil.copytree(box.out / "old", box.root)
        box.write({"d/a": "2"})
    box.write({"d/later": "mine"})
    box.call("undo")
    box.write({"d/later": None})
    assert read_tree(box.root) == before


def test_watching_writes_nothing_in_the_workspace(sandbox):
    sandbox.write({"a": "1"})
    sandbox.bash("git init -q; git add a; git commit -qm first")

    def times():
        found = {path: path.lstat() for path in (sandbox.root, *sandbox.root.rglob("*"))}
        return {path: (each.st_mtime_ns, each.st_ctime_ns) for path, each in found.items()}

    before = times()
    with sandbox.watch().turn():
        sandbox.call("status")
    assert times() == before
