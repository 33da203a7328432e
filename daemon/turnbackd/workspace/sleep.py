"""Which workspaces give up their threads and watches until they are next asked for."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from turnbackd.paths import AbsolutePath
from turnbackd.watching.volumes import is_unmounted
from turnbackd.workspace.registrations import Registration
from turnbackd.workspace.worker import Worker

# A root that has just gone may be about to come back, or to be restored. Only the latest few wait for that.
_GONE_S = 3.0
_MOST_AWAKE_AND_GONE = 2
# Linux gives a user 128 inotify instances by default, and their other programs need some too.
MOST_AWAKE_FOR_AGENTS = 32


def due_to_sleep(
    workers: Sequence[Worker], registrations: Mapping[AbsolutePath, Registration]
) -> Iterator[tuple[Worker, Registration]]:
    """Those whose root is gone and, of those that only agents use, the idle and least recently used.

    Each comes with the registration to save for its sleep.
    """
    now, gone, for_agents = time.monotonic(), 0, 0
    for worker in sorted(workers, key=lambda worker: -worker.used_at):
        workspace, known, unused_s = worker.workspace, registrations.get(worker.root), now - worker.used_at
        if workspace is None or known is None:
            continue
        tree, trusted = workspace.captured.tree, workspace.trusted
        if is_gone := tree.root is None and (workspace.captured.has_tree or is_deleted(known)):
            gone += 1
            is_due = unused_s >= _GONE_S or gone > _MOST_AWAKE_AND_GONE
        elif known.requested:
            is_due = False
        else:
            for_agents += 1
            is_idle = unused_s >= workspace.settings.current.sleep_after_minutes * 60
            is_due = is_idle or for_agents > MOST_AWAKE_FOR_AGENTS
        if is_due:
            trusts = (trusted.manifest, trusted.settings)
            yield worker, replace(known, asleep_with=tree.files, is_gone=is_gone, trusts=trusts)


def may_sleep(worker: Worker) -> bool:
    workspace = worker.workspace
    if workspace is None or not worker.ready.done() or worker.users:
        return False
    is_gone = workspace.captured.tree.root is None
    # Nothing can change in a root that is gone, so a turn that is open there can be taken up on waking.
    return not (workspace.open_work.has_runs or (workspace.open_work.turns and not is_gone))


def is_deleted(registration: Registration) -> bool:
    """Looks at the disk. A root whose volume is away is not deleted."""
    root = registration.root
    return not (os.path.lexists(root) or is_unmounted(root, registration.mount_point))
