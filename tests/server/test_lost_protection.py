"""Whenever protection ends or has a gap, it comes back by itself, or the user is told."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from tests.support.hooked import HookedAgent
from tests.support.sandbox import wait_for
from turnback import TurnbackError
from turnback.launch import daemon_command

# The daemon, but that the named function raises for as long as a file says so.
_WITH_FAULT = """
import os, pkgutil, sys, threading
owner, name, thread, flag = sys.argv[1:5]
del sys.argv[1:5]
owner = pkgutil.resolve_name(owner)
real = getattr(owner, name)
def faulty(*arguments, **options):
    if thread in (threading.current_thread().name, "any") and os.path.exists(flag):
        with open(flag + ".struck", "a") as struck:
            struck.write("x")
        if flag.endswith("once"):
            os.unlink(flag)
        if name == "lstat":
            while os.path.exists(flag) and "/dead-mount" in str(arguments[0]):
                threading.Event().wait(0.05)
        else:
            raise RuntimeError("injected")
    return real(*arguments, **options)
setattr(owner, name, faulty)
from turnbackd import __main__
sys.exit(__main__.main())
"""


@contextmanager
def daemon_with_fault(box, owner, name, thread, flag):
    command = daemon_command(box.user.locations)
    arguments = command[command.index("--config") :]
    program = [sys.executable, "-X", "utf8", "-c", _WITH_FAULT, owner, name, thread, flag]
    subprocess.run([*program, *arguments, "--detach"], env=box.user.env, check=True)
    try:
        yield
    finally:
        flag.unlink(missing_ok=True)
        box.user.stop()
        box.user.locations.log_file.unlink()  # Its tracebacks are expected.


def problems(box):
    return "\n".join(problem["message"] for problem in box.call("status")["problems"])


def recorded_paths(box):
    """Read from the disk, since a request would itself make the daemon catch up."""
    journals = box.user.locations.workspaces_dir.glob("*/journal/*.jsonl")
    lines = [line for journal in journals for line in journal.read_bytes().split(b"\n")[:-1]]
    return {json.loads(line).get("path") for line in lines}


THREADS = {
    "worker": ("turnbackd.workspace.writer:WorkspaceWriter", "next_tick_s", "worker", ""),
    "worker's tick": ("turnbackd.watching.capture:Capture", "look", "worker", ""),
    "poller": ("turnbackd.watching.capture:Capture", "sweep", "poller", 'watcher = "scan"'),
    "inotify reader": ("turnbackd.watching.inotify:InotifySource", "_dirty_paths", "inotify reader", ""),
    "audit": ("turnbackd.recording.auditing:Auditing", "scan", "audit", ""),
    "state guard": ("turnbackd.server.state_guard:StateGuard", "lost_file", "state guard", ""),
    "scheduler": ("apscheduler.schedulers.base:BaseScheduler", "_process_jobs", "scheduler", ""),
}


@pytest.mark.full
@pytest.mark.parametrize("thread", THREADS)
def test_a_thread_that_fails_once_starts_again_and_misses_nothing(own_sandbox, thread):
    box, flag, (*fault, config) = own_sandbox, own_sandbox.out / "once", THREADS[thread]
    box.user.configure(config)
    with daemon_with_fault(box, *fault, flag):
        box.watch()
        flag.touch()
        box.write({"during": "x"})
        wait_for(lambda: not flag.exists(), "the fault to strike")
        box.write({"after": "x"})
        wait_for(lambda: {"during", "after"} <= recorded_paths(box), "both changes")
        wait_for(lambda: "injected" in box.user.log(), "the log to tell of it")
        assert box.call("status")["workspace"]["state"] == "watching"


@pytest.mark.full
@pytest.mark.parametrize("thread", sorted(THREADS.keys() - {"worker"}))
def test_a_thread_that_keeps_failing_is_reported(own_sandbox, thread):
    box, flag, (*fault, config) = own_sandbox, own_sandbox.out / "always", THREADS[thread]
    box.user.configure(config)
    with daemon_with_fault(box, *fault, flag), HookedAgent(box) as agent:
        agent.prompt()
        flag.touch()
        struck = box.out / "always.struck"

        def is_reported():
            box.write({"a": os.urandom(4)})
            # A request reads the waiting events itself, which would leave none for the reader to fail on.
            has_failed_twice = struck.exists() and len(struck.read_text()) > 1
            return has_failed_twice and "an internal error (RuntimeError)" in problems(box)

        wait_for(is_reported, "status to say so")
        if thread not in ("scheduler", "state guard"):
            assert "Turnback cannot record" in agent.prompt("again")["systemMessage"]


@pytest.mark.linux("names that are not UTF-8")
def test_a_shell_call_from_a_folder_whose_name_is_not_utf8_is_recorded(sandbox):
    folder = sandbox.watch().root.parent / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    (sandbox.root / "link").symlink_to(folder)
    with HookedAgent(sandbox) as agent:
        agent.prompt()
        with agent.call("Bash", {"command": "rm -r ./old ../older; git push", "workdir": "link"}):
            pass
        agent.write("a", "1")
        agent.stop()
    assert [call["outcome"] for call in sandbox.call("show")["calls"]] == ["ok", "ok"]
    assert problems(sandbox) == ""


@pytest.mark.full
@pytest.mark.parametrize("deleted", ["state", "state/objects.db", "state/daemon.lock"])
def test_a_daemon_whose_state_is_gone_ends_and_leaves_the_next_one_alone(own_sandbox, deleted):
    box, user = own_sandbox.watch({"a": "1"}), own_sandbox.user
    old = psutil.Process(user.daemon_pid)
    old.suspend()
    try:
        shutil.rmtree(user.locations.state_dir) if deleted == "state" else (
            user.turnback_home / deleted
        ).unlink()
        if deleted == "state":
            box.watch()
        box.write({"a": "2"})
        box.call("checkpoint") if deleted == "state" else None
        journals = {path: path.read_bytes() for path in user.locations.state_dir.glob("*/*/journal/*")}
    finally:
        old.resume()
    wait_for(lambda: not old.is_running() or old.status() == psutil.STATUS_ZOMBIE, "its end", patience_s=12)
    assert {path: path.read_bytes() for path in journals} == journals
    if deleted == "state":
        assert user.locations.socket.exists()
        assert box.call("fsck")["ok"]


@pytest.mark.full
@pytest.mark.parametrize("deleted", [".", "journal"])
def test_a_deleted_history_is_reported_and_recording_starts_again(own_sandbox, deleted):
    box = own_sandbox.watch({"a": "1"})
    with HookedAgent(box) as agent:
        agent.prompt()
        agent.write("a", "2")
        agent.stop()
        box.call("audit")
        shutil.rmtree(box.journal_dir().parent / deleted)
        with pytest.raises(TurnbackError) as refusal:
            box.call("undo")
        assert "was deleted" in refusal.value.hints[0]
        assert "was deleted" in agent.prompt("again")["systemMessage"]
        agent.write("a", "3")
        agent.stop()
    assert "was deleted" in problems(box)
    box.call("undo")
    assert box.read("a") == "2"


@pytest.mark.full
@pytest.mark.parametrize("knows_its_new_path", [True, False])
def test_a_workspace_that_is_moved_during_a_turn_goes_on_being_recorded(own_sandbox, knows_its_new_path):
    box, moved = own_sandbox.watch({"a": "old"}), own_sandbox.out / "moved"
    with HookedAgent(box) as agent:
        agent.prompt()
        box.root.rename(moved)
        agent.cwd = moved
        reported = {} if knows_its_new_path else {"cwd": str(box.root)}
        with agent.call("Write", {"file_path": str(moved / "a")}, **reported) as call:
            (moved / "a").write_text("new")
        agent.stop()
    assert f"was moved to {moved}" in call.reply["systemMessage"]
    box.call("undo", workspace=moved)
    assert (moved / "a").read_text() == "old"


def test_a_run_that_moves_its_workspace_says_so(sandbox):
    sandbox.watch({"a": "old"})
    assert "deleted or moved away" in sandbox.turnback("run", "--", "mv", sandbox.root, sandbox.out).stderr


@contextmanager
def daemon_stopped(box):
    (box.user.locations.state_dir / "hook.stalled").touch()  # So that each hook waits only briefly.
    os.kill(box.user.daemon_pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(box.user.daemon_pid, signal.SIGCONT)


@pytest.mark.full
def test_a_bare_undo_does_not_take_the_good_turn_before_missed_events(own_sandbox):
    box = own_sandbox.watch({"notes": "mine"})
    box.call("watch", workspace=box.out)
    with HookedAgent(box) as agent:
        agent.prompt("good")
        agent.write("feature", "good")
        agent.stop()
        box.turnback("run", "--", "touch", "elsewhere", cwd=box.out)
        with daemon_stopped(box):
            agent.prompt("bad")
            box.write({"notes": None})
            (box.out / "typed").touch()
    stopped = box.turnback("undo", "--yes", status=3).stderr
    assert "were missed" in stopped and "notes" in stopped and "turnback undo T2" in stopped
    assert box.read("feature") == "good"
    assert "credited to nobody: notes" in problems(box)
    box.turnback("undo", "--yes", cwd=box.out)  # Another workspace missed nothing.
    box.call("undo", turns=["T2"])
    assert box.read("notes") == "mine"
    assert "credited to nobody" not in problems(box)
    assert box.call("undo")["turns"] == ["T1"]


@pytest.mark.full
def test_a_hung_mount_holds_up_no_other_workspace(own_sandbox):
    box, flag = own_sandbox, own_sandbox.out / "hangs"
    with daemon_with_fault(box, "os", "lstat", "any", flag), HookedAgent(box) as agent:
        agent.prompt()
        (box.out / "dead-mount").mkdir()
        flag.touch()
        waiting = [
            subprocess.Popen(
                ["turnback", "-C", box.out / "dead-mount", command], env=box.env, stderr=subprocess.PIPE
            )
            for command in ("log", "watch")
        ]
        agent.write("a", "1")
        for process in waiting:
            assert b"does not answer" in process.communicate()[1]
        agent.write("b", "1")
        assert [turn["files"] for turn in box.turns()] == [2]


@pytest.mark.parametrize("length", [20_000, 400_000])
def test_an_overlong_path_is_refused(sandbox, length):
    path = "/a" * (length // 2)
    for method, params in [("log", {"workspace": path}), ("editor.saving", {"path": path})]:
        with pytest.raises(TurnbackError, match="length <="):
            sandbox.call(method, **params)
