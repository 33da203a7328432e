"""Fails every I/O operation of `gc`, `forget` and a repair in turn, and cuts the power at each."""

import pytest

from tests.support.faults import FAULTS, sweep
from tests.support.rig import Rig
from tests.support.stores import files_holding, is_stored, noise, run_sql, spoil
from tests.support.trees import read_tree
from turnbackd.checks.records import Trusted
from turnbackd.history.records import Forgotten

pytestmark = pytest.mark.full

SECRET = noise("secret")


@pytest.fixture
def rig(tmp_path):
    """T1 to T3 are too old, and T2 is pinned. T4 and T5 share a segment. The secret is only in history."""
    rig = Rig(tmp_path / "disk")
    (rig.root / "pinned").write_text("before\n")
    rig.start()
    rig.workspace.checks.trust(Trusted(manifest="accepted"))
    rig.turn({".env": SECRET, "a": "1"})
    rig.turn({"pinned": "after\n"})
    rig.maintenance.pin(rig.workspace.directory, "T2", pinned=True)
    rig.pass_days(1)
    rig.turn({".env": "rotated"})
    rig.pass_days(40)
    rig.turn({"a": "2"})
    rig.turn({"a": "3"})
    rig.stop()
    yield rig
    rig.stop(cleanly=False)


def swept(rig, fault, action, check, **options):
    saved, files = rig.top.with_name("saved"), read_tree(rig.root)
    rig.save_as(saved)

    def trial(number):
        rig.reset_to(saved)
        struck, acknowledged = rig.under_fault(fault, number, action, **options)
        assert read_tree(rig.root) == files
        check(acknowledged)
        assert rig.maintenance.fsck().problems == []
        assert rig.workspace.trusted.manifest == "accepted"
        assert rig.checkpoint() is None, "the journal does not say what the disk holds"
        assert rig.turn({"pinned": None}) == "T6"
        rig.undo("T6")
        assert read_tree(rig.root) == files
        return struck

    return sweep(trial)


def sweep_gc(rig, fault, **options):
    def check(acknowledged):
        assert rig.maintenance.fsck().problems == []
        kept = ["T2", "T4", "T5"]
        assert rig.turn_ids() in ([kept] if acknowledged else [kept, ["T1", "T2", "T3", "T4", "T5"]])
        rig.maintenance.collect()
        assert rig.turn_ids() == kept
        assert not is_stored(rig.locations, SECRET)
        assert is_stored(rig.locations, b"before\n")

    return swept(rig, fault, lambda: rig.maintenance.collect(), check, **options)


@pytest.mark.parametrize("fault", FAULTS)
def test_gc_survives_a_fault_at_every_operation(rig, fault):
    assert sweep_gc(rig, fault) >= 25


@pytest.mark.parametrize(
    ("fault", "wanted"),
    [
        *((fault, Forgotten(path=".env")) for fault in FAULTS),
        # These two drop history as `gc` does, and differ only in where they cut.
        *((fault, Forgotten(before="T5")) for fault in ("EIO", "cut", "kill")),
        ("cut", Forgotten()),
    ],
    ids=str,
)
def test_forget_is_finished_after_a_fault_at_every_operation_once_it_is_journalled(rig, fault, wanted):
    def forget():
        rig.maintenance.forget(rig.workspace.directory, wanted)

    def check(acknowledged):
        assert rig.maintenance.fsck().problems == []
        is_journalled = wanted in [logged.record for logged in rig.workspace.ledger.journal.records()]
        assert is_journalled or not acknowledged
        if not is_journalled:
            assert is_stored(rig.locations, SECRET)
            forget()
        elif not acknowledged:
            rig.locations.config_file.write_text("[retention]\ndays = 100\n")
            rig.maintenance.collect_if_due()
        assert not is_stored(rig.locations, SECRET)
        assert files_holding(rig.locations.state_dir, SECRET) == []

    assert swept(rig, fault, forget, check) >= 15


@pytest.mark.parametrize("fault", FAULTS)
def test_a_repair_can_be_repeated_after_a_fault_at_every_operation(rig, fault):
    spoil(rig.locations, b"after\n")
    run_sql(rig.locations.workspaces_dir / "project/index.db", "DELETE FROM claims")

    def check(acknowledged):
        assert (rig.maintenance.fsck() if acknowledged else rig.maintenance.fsck(repair=True)).problems == []

    assert swept(rig, fault, lambda: rig.maintenance.fsck(repair=True), check) >= 25


def test_the_sweep_fails_when_the_carried_lines_are_not_synced(rig):
    with pytest.raises(AssertionError):
        sweep_gc(rig, "cut", skip_sync=lambda path: "carried" in path)
