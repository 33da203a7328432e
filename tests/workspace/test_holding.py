"""Holding paths outside the tree and bringing them back, also with each I/O operation failing in turn."""

import shutil
from pathlib import Path

import pytest

from tests.support.faults import QUICK_AND_FULL, sweep
from tests.support.rig import Rig
from tests.support.trees import read_tree
from turnbackd.history.open_turns import SessionKey
from turnbackd.recording.sessions import Sender
from turnbackd.shell.effects import effects_of
from turnbackd.shell.model import Target

SENDER = Sender(SessionKey("test", "s"))


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path / "disk", "max_file_size = 1000")
    (rig.top / "home/other").mkdir(parents=True)
    (rig.top / "home/other/small").write_text("small\n")
    (rig.top / "home/other/large").write_text("large\n" * 500)
    rig.start().stop()
    yield rig
    rig.stop(cleanly=False)


def begin(rig, deadline=None):
    """Returns what could not be saved."""
    command, workspace = "rm -r ~/other", rig.workspace
    effects = effects_of(command, workspace.root, workspace.auditing.places)
    _, call = workspace.calls.begin(SENDER, "c", "sh", "shell", (), command, deadline, effects)
    return workspace.recorder.holds.of(call.seq).losses


def delete(rig):
    shutil.rmtree(rig.top / "home/other")
    rig.workspace.calls.end(SENDER.key, "c", "ok")
    rig.workspace.sessions.end_turn(SENDER.key, "done")


@pytest.mark.full
@pytest.mark.parametrize("fault", QUICK_AND_FULL)
def test_what_was_said_to_be_saved_comes_back(rig, fault):
    saved, before = rig.top.with_name("saved"), read_tree(rig.top / "home")
    rig.save_as(saved)

    def trial(number):
        rig.reset_to(saved)
        losses = []
        struck, acknowledged = rig.under_fault(fault, number, lambda: losses.extend(begin(rig)))
        assert read_tree(rig.top / "home") == before
        if acknowledged and not losses:
            delete(rig)
            rig.undo("T1")
            assert read_tree(rig.top / "home") == before
        else:
            assert struck
        assert rig.maintenance.fsck().problems == []
        return struck

    assert sweep(trial) > 5


@pytest.mark.full
@pytest.mark.parametrize("fault", QUICK_AND_FULL)
def test_bringing_them_back_is_all_or_nothing(rig, fault):
    saved, before = rig.top.with_name("saved"), read_tree(rig.top / "home")
    assert not begin(rig.start())
    delete(rig)
    rig.stop()
    deleted = read_tree(rig.top / "home")
    rig.save_as(saved)

    def trial(number):
        rig.reset_to(saved)
        struck, acknowledged = rig.under_fault(fault, number, lambda: rig.undo("T1"))
        now = read_tree(rig.top / "home")
        assert now == before or (now == deleted and not acknowledged)
        if now == deleted:
            rig.undo("T1")
            assert read_tree(rig.top / "home") == before
        return struck

    assert sweep(trial) > 5


def test_what_there_is_no_time_for_is_reported(rig):
    [loss] = begin(rig.start(), deadline=rig.clock())
    assert (loss.cause, loss.path) == ("time", str(rig.top / "home/other"))


def begin_unknown_program(rig):
    """Returns a function that holds one path of the home folder, as an observer of the program would."""
    rig.workspace.calls.begin(SENDER, "c", "sh", "shell", (), "./tidy")

    def hold(name, harm):
        turn = rig.workspace.recorder.activity.sessions.current(SENDER.key)
        target = Target(str(rig.top / "home" / name), harm)
        return rig.workspace.calls.hold_before_change(turn, turn.calls["c"].seq, target)

    return hold


@pytest.mark.parametrize("restarts", [False, True])
def test_single_paths_that_are_held_just_before_they_change_come_back(rig, restarts):
    before, other = read_tree(rig.top / "home"), rig.top / "home/other"
    hold = begin_unknown_program(rig.start())
    for text in ("first\n", "second\n"):
        for name in ("small", "large", "new", "temporary"):
            assert hold(f"other/{name}", "rewrites") == []
            (other / name).write_text(text)
    if restarts:
        rig.stop(cleanly=False)
        rig.start()
    for name in ("temporary", "large"):
        assert hold(f"other/{name}", "removes") == []
        (other / name).unlink()
    rig.workspace.calls.end(SENDER.key, "c", "ok")
    rig.workspace.sessions.end_turn(SENDER.key, "done")
    rig.undo("T1")
    assert read_tree(rig.top / "home") == before
    assert rig.maintenance.fsck().problems == []


def test_a_path_that_was_held_for_a_removal_is_copied_before_a_write(rig):
    before = read_tree(rig.top / "home")
    hold = begin_unknown_program(rig.start())
    assert hold("other/large", "removes") == hold("other/large", "rewrites") == []
    (rig.top / "home/other/large").write_text("gone\n")
    delete(rig)
    rig.undo("T1")
    assert (rig.top / "home/other/large").read_text() == "large\n" * 500
    assert read_tree(rig.top / "home").keys() == before.keys() - {"other/small"}


@pytest.mark.full
@pytest.mark.parametrize("fault", QUICK_AND_FULL)
def test_a_single_path_that_was_said_to_be_held_comes_back(rig, fault):
    saved, before = rig.top.with_name("saved"), read_tree(rig.top / "home")
    begin_unknown_program(rig.start())
    rig.stop()
    rig.save_as(saved)

    def trial(number):
        rig.reset_to(saved)
        losses = []
        struck, acknowledged = rig.under_fault(
            fault, number, lambda: losses.extend(begin_unknown_program(rig)("other/small", "removes"))
        )
        if acknowledged and not losses:
            (rig.top / "home/other/small").unlink()
            rig.workspace.calls.end(SENDER.key, "c", "ok")
            rig.workspace.sessions.end_turn(SENDER.key, "done")
            rig.undo("T1")
        assert read_tree(rig.top / "home") == before
        assert rig.maintenance.fsck().problems == []
        return struck

    assert sweep(trial) > 2


def test_a_large_file_that_the_user_makes_just_after_an_edit_is_not_held(rig):
    workspace = rig.start().workspace
    workspace.calls.begin(SENDER, "c", "Write", "write", ["a"])
    workspace.calls.end(SENDER.key, "c", "ok")
    large = Path(workspace.root, "large")
    large.write_text("large\n" * 500)
    workspace.recorder.mark_boundary()
    assert large.stat().st_nlink == 1
