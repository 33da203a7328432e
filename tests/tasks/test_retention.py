import time
from contextlib import closing
from functools import partial

import pytest

from tests.support.tasks import FIX
from turnbackd.maintenance.jobs import Maintenance
from turnbackd.maintenance.stored_workspace import open_through
from turnbackd.recording.shared import Shared
from turnbackd.storage.disk import Disk
from turnbackd.storage.objects import ObjectStore
from turnbackd.workspace.registry import Registry


def collect_a_year_from_now(user):
    user.stop()
    with closing(ObjectStore(user.locations.objects_file, Disk())) as store:
        year = 365 * 86400
        clocks = lambda: time.time() + year, lambda: time.monotonic() + year
        shared = Shared(user.locations, user.home, user.home, Disk(), store, *clocks)
        registry = Registry(shared, lambda root, records: None)
        registry.resume()
        try:
            for worker in registry.workers():
                worker.ready.result()
            Maintenance(shared, partial(open_through, registry), registry.remove_if_gone).collect()
        finally:
            registry.stop()


@pytest.mark.full
def test_an_open_task_outlives_retention_and_a_discarded_one_goes_whole(own_project):
    box = own_project.box
    kept, discarded = (own_project.run(f"{FIX}; echo {n} > notes", worktree=True) for n in (1, 2))
    box.call("task.discard", task=discarded["id"])

    collect_a_year_from_now(box.user)

    assert len(list(box.user.locations.workspaces_dir.iterdir())) == 2
    assert [task["id"] for task in box.call("task.list")["tasks"]] == [kept["id"]]
    box.turnback("task", "apply", "--yes")
    assert box.read("notes") == "1\n"
    assert box.json("fsck", "--all")["ok"]
