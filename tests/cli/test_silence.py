"""A daemon that does not answer is reported. One that is only busy is not."""

import os
import signal
import subprocess

import pytest

from tests.support.sandbox import PROGRAMS, Sandbox, User, wait_for


@pytest.fixture
def box(tmp_path):
    """With a daemon of its own, which may be stopped."""
    user = User(tmp_path)
    try:
        yield Sandbox(user, tmp_path).watch({"a.txt": "one\n"})
    finally:
        user.stop()


def started(box, *arguments):
    with open(box.out / "stderr", "w") as stderr:
        command = [PROGRAMS / "turnback", *arguments]
        return subprocess.Popen(command, cwd=box.root, env=box.env, stdout=subprocess.DEVNULL, stderr=stderr)


def said(box):
    return (box.out / "stderr").read_text()


def waiting_check(box):
    command = f"touch {box.out}/began; until [ -e {box.out}/go ]; do sleep 0.1; done"
    box.write({".turnback/checks.toml": f'[[checks]]\nid = "slow"\ncommand = "{command}"\n'})
    box.turnback("trust", "--yes")
    process = started(box, "verify", "all")
    wait_for((box.out / "began").exists, "the check")
    return process


@pytest.mark.full
def test_a_stopped_daemon_is_named_and_the_command_goes_on_once_it_does(box):
    process, pid = waiting_check(box), box.user.daemon_pid
    try:
        os.kill(pid, signal.SIGSTOP)
        wait_for(lambda: f"the daemon (pid {pid}) is not answering" in said(box), "a warning", 20)
        assert f"kill -CONT {pid}" in said(box)
    finally:
        os.kill(pid, signal.SIGCONT)
        (box.out / "go").touch()
    assert process.wait() == 0


@pytest.mark.full
def test_a_command_gives_up_before_it_has_asked_for_anything(box):
    with box.turn():
        box.write({"a.txt": "two\n"})
    os.kill(pid := box.user.daemon_pid, signal.SIGSTOP)
    error = box.json("undo", "--yes", status=1, timeout=30)["error"]
    assert error["kind"] == "unreachable"
    assert f"pid {pid}" in error["message"]
    os.kill(pid, signal.SIGCONT)
    assert [turn["kind"] for turn in box.turns()] == ["run"]
    assert box.read("a.txt") == "two\n"


@pytest.mark.full
def test_a_long_check_is_not_taken_for_silence(box):
    process = waiting_check(box)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(12)  # Longer than a command waits for a daemon that is silent.
    (box.out / "go").touch()
    assert process.wait() == 0
    assert "not answering" not in said(box)
