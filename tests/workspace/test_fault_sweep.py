"""Fails every I/O operation of a checkpoint and of an undo in turn, and cuts the power at each."""

import os

import pytest

from tests.support.faults import CUTS, QUICK_AND_FULL, sweep
from tests.support.rig import Rig
from tests.support.trees import read_tree
from turnback import TurnbackError
from turnbackd.watching.coverage import TEMPORARY_PREFIX


def populate(root):
    (root / "gone").mkdir()
    for name in ("edited", "deleted", "script", "gone/inner", "becomes-folder"):
        (root / name).write_text(f"{name}\n")
    (root / "link").symlink_to("edited")


def change(root):
    (root / "edited").write_text("other\n")
    (root / "script").chmod(0o755)
    for name in ("deleted", "gone/inner", "becomes-folder", "link"):
        (root / name).unlink()
    (root / "gone").rmdir()
    (root / "becomes-folder").mkdir()
    (root / "becomes-folder/new").write_text("new\n")


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path / "disk")
    populate(rig.root)
    rig.start().stop()
    yield rig
    rig.stop(cleanly=False)


def undo(rig):
    report = rig.take_back(lambda selector: selector.undo(["T1"]))
    assert not report.stops


def sweep_checkpoint(rig, fault, **options):
    saved, before = rig.top.with_name("saved"), read_tree(rig.root)
    rig.save_as(saved)

    def trial(number):
        rig.reset_to(saved)
        # A new day begins a new segment, whose name has to be made durable too.
        rig.clock.now += 86_400
        struck, acknowledged = rig.under_fault(
            fault, number, rig.checkpoint, prepare=lambda: change(rig.root), **options
        )
        after = read_tree(rig.root)
        assert_journal_is_whole(rig)
        if acknowledged:
            assert rig.workspace.recorder.turns.last_number == 1, "an acknowledged checkpoint is gone"
        # However far it got, both states can be had again.
        rig.checkpoint()
        rig.take_back(lambda selector: selector.rewind(None, "everyone"))
        assert read_tree(rig.root) == before
        rig.take_back(lambda selector: selector.redo())
        assert read_tree(rig.root) == after
        assert_journal_is_whole(rig)
        return struck

    return sweep(trial)


def sweep_undo(rig, fault, **options):
    saved, undone = rig.top.with_name("saved"), read_tree(rig.root)
    rig.start()
    change(rig.root)
    rig.checkpoint()
    rig.stop()
    changed = read_tree(rig.root)
    rig.save_as(saved)

    def trial(number):
        rig.reset_to(saved)
        struck, acknowledged = rig.under_fault(fault, number, lambda: undo(rig), **options)
        now = read_tree(rig.root)
        assert now in (undone, changed), "the workspace is neither wholly before nor wholly after"
        assert now == undone or not acknowledged, "an acknowledged undo is gone"
        assert rig.checkpoint() is None, "the journal does not say what the disk holds"
        if now == changed:
            undo(rig)
            assert read_tree(rig.root) == undone
        rig.take_back(lambda selector: selector.redo())
        assert read_tree(rig.root) == changed
        assert_journal_is_whole(rig)
        return struck

    return sweep(trial)


def assert_journal_is_whole(rig):
    journal = rig.workspace.ledger.journal
    assert [line.header.seq for line in journal.lines()] == list(range(1, journal.head.seq + 1))
    assert not journal.damage
    for _, _, record in journal.records():
        for name in record.object_names():
            rig.store.verify(name)
    assert rig.maintenance.fsck().problems == []


@pytest.mark.parametrize("fault", QUICK_AND_FULL)
def test_a_checkpoint_survives_a_fault_at_every_operation(rig, fault):
    assert sweep_checkpoint(rig, fault) >= 6


@pytest.mark.full
@pytest.mark.parametrize("fault", QUICK_AND_FULL)
def test_an_undo_is_whole_or_nothing_with_a_fault_at_every_operation(rig, fault):
    assert sweep_undo(rig, fault) >= 30


@pytest.mark.full
@pytest.mark.parametrize("fault", QUICK_AND_FULL)
def test_a_rewrite_in_place_and_a_rename_survive_a_fault_at_every_operation(rig, fault):
    saved, root = rig.top.with_name("saved"), rig.root
    rig.save_as(saved)
    trees = {}

    def prepare():
        # In each trial, since a copy of the disk would have other inodes than those in its journal.
        os.link(root / "edited", root / "twin")
        (root / "app/node_modules").mkdir(parents=True)
        (root / "app/node_modules/index.js").write_text("installed\n")
        (root / "app/main.js").write_text("written\n")
        rig.checkpoint()
        trees["undone"] = read_tree(root)
        (root / "edited").write_text("written in place\n")
        (root / "script").rename(root / "gone/renamed")
        (root / "app").rename(root / "web")
        rig.checkpoint()
        trees["changed"] = read_tree(root)
        trees["inode"] = (root / "gone/renamed").stat().st_ino

    def trial(number):
        rig.reset_to(saved)
        struck, acknowledged = rig.under_fault(fault, number, lambda: rig.undo("T2"), prepare=prepare)
        now = read_tree(root)
        assert now in (trees["undone"], trees["changed"]), "the workspace is neither wholly before nor after"
        assert now == trees["undone"] or not acknowledged, "an acknowledged undo is gone"
        assert (root / "edited").samefile(root / "twin")
        if not struck and fault not in CUTS:
            assert (root / "script").stat().st_ino == trees["inode"]
        assert rig.checkpoint() is None, "the journal does not say what the disk holds"
        if now == trees["changed"]:
            rig.undo("T2")
            assert read_tree(root) == trees["undone"]
            assert (root / "edited").samefile(root / "twin")
        assert_journal_is_whole(rig)
        return struck

    assert sweep(trial) >= 15


@pytest.mark.full
@pytest.mark.parametrize(
    ("swept", "fault", "skip_sync"),
    [
        pytest.param(sweep_checkpoint, "cut", lambda path: path.endswith("objects.db"), id="objects"),
        pytest.param(sweep_checkpoint, "cut", lambda path: path.endswith(".jsonl"), id="journal"),
        pytest.param(sweep_checkpoint, "cut", lambda path: path.endswith("/journal"), id="segment's name"),
        pytest.param(
            sweep_undo, "cut-keeping-names", lambda path: TEMPORARY_PREFIX in path, id="staged file"
        ),
        pytest.param(sweep_undo, "cut", lambda path: os.path.basename(path) == "gone", id="restored folder"),
    ],
)
def test_the_sweep_fails_when_a_needed_sync_is_removed(rig, swept, fault, skip_sync):
    with pytest.raises((AssertionError, TurnbackError), match=r"is gone|wholly|is missing"):
        swept(rig, fault, skip_sync=skip_sync)
