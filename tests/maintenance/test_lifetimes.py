"""Retention by its schedule, over real workers and workspaces that come and go."""

import hashlib
import shutil
from functools import partial
from types import SimpleNamespace

import pytest

from tests.support.rig import Clock
from tests.support.stores import is_stored, noise
from turnback.paths import Locations
from turnbackd.maintenance import collector
from turnbackd.maintenance.jobs import Maintenance
from turnbackd.maintenance.stored_workspace import open_through
from turnbackd.recording.shared import Shared
from turnbackd.storage.disk import Disk
from turnbackd.storage.objects import ObjectStore
from turnbackd.workspace.registry import Registry
from turnbackd.workspace.roots import Roots

DAY_S = 86_400


@pytest.fixture
def daemon(tmp_path):
    """All of one but its socket, with a clock that the test sets."""
    locations, disk, clock = Locations.under(tmp_path / "turnback"), Disk(), Clock()
    locations.create_state_dir()
    shared = Shared(
        locations,
        tmp_path / "home",
        tmp_path / "home",
        disk,
        ObjectStore(locations.objects_file, disk),
        clock,
        clock.uptime,
    )
    registry = Registry(shared, lambda root, records: None)
    maintenance = Maintenance(shared, partial(open_through, registry), registry.remove_if_gone)

    def watch(name, content):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "file").write_bytes(content)
        worker = registry.watch(str(tmp_path / name))
        worker.ready.result()
        checkpoint(worker)
        return worker

    def after_days(days):
        clock.now += days * DAY_S
        maintenance.collect_if_due()
        assert maintenance.failure is None

    yield SimpleNamespace(
        locations=locations, registry=registry, maintenance=maintenance, watch=watch, after_days=after_days
    )
    registry.stop()
    shared.store.close()


def checkpoint(worker):
    worker.submit(lambda workspace: (workspace.recorder.mark_boundary(), workspace.ledger.flush())).result()
    worker.finish_scans()


def test_an_unwatched_workspace_loses_its_old_turns_and_keeps_its_last_state(daemon):
    daemon.watch("project", noise(1))
    daemon.registry.unwatch(daemon.watch("project", noise(2)))

    daemon.after_days(29)
    assert is_stored(daemon.locations, noise(1))
    daemon.after_days(2)
    daemon.after_days(31)

    assert [is_stored(daemon.locations, noise(seed)) for seed in (1, 2)] == [False, True]
    daemon.watch("project", noise(3))
    assert daemon.maintenance.fsck().ok


def test_a_project_may_keep_its_history_longer(daemon, tmp_path):
    (tmp_path / "project/.turnback").mkdir(parents=True)
    (tmp_path / "project/.turnback/config.toml").write_text("[retention]\ndays = 90\n")
    daemon.watch("project", noise(1))
    daemon.registry.unwatch(daemon.watch("project", noise(2)))
    daemon.after_days(89)
    assert is_stored(daemon.locations, noise(1))


def test_workspaces_whose_folders_are_gone_do_not_pile_up(daemon):
    deleted, pinned, unwatched = (
        daemon.watch(name, noise(name)) for name in ("deleted", "pinned", "unwatched")
    )
    daemon.registry.unwatch(unwatched)
    for worker in (deleted, pinned, unwatched):
        shutil.rmtree(worker.root)
    for worker in (deleted, pinned):
        checkpoint(worker)
    daemon.maintenance.pin(daemon.registry.directory_of(pinned.root), "T1", pinned=True)

    def stored():
        return [
            name for name in ("deleted", "pinned", "unwatched") if is_stored(daemon.locations, noise(name))
        ]

    daemon.after_days(29)
    assert stored() == ["deleted", "pinned", "unwatched"]
    daemon.after_days(2)

    assert stored() == ["pinned"]
    assert daemon.registry.workers() == [pinned]
    assert not daemon.registry.directory_of(deleted.root).exists()
    assert daemon.registry.roots.unwatched_above(unwatched.root), "hooks would watch it again"
    assert daemon.maintenance.fsck().ok


def test_a_workspace_whose_registration_is_lost_keeps_its_content(daemon):
    worker = daemon.watch("project", noise(1))
    daemon.registry.unwatch(worker)
    daemon.registry.roots = Roots(daemon.registry.shared)
    daemon.after_days(100)
    assert is_stored(daemon.locations, noise(1))


def test_a_history_that_moves_while_the_journals_are_read_keeps_its_content(daemon, tmp_path, monkeypatch):
    daemon.watch("a", b"first\n")
    worker = daemon.watch("b", b"only copy\n")
    (tmp_path / "b/file").write_bytes(b"overwritten\n")
    checkpoint(worker)
    read = collector.sound_references

    def move_and_read(stored):
        if (tmp_path / "b").exists():
            (tmp_path / "b").rename(tmp_path / "c")
            daemon.registry.find(str(tmp_path / "c")).ready.result()
        return read(stored)

    monkeypatch.setattr(collector, "sound_references", move_and_read)
    daemon.maintenance.collect()

    assert daemon.registry.shared.store.read(hashlib.sha256(b"only copy\n").hexdigest()) == b"only copy\n"
