"""Which workspaces give up their threads and watches until they are next asked for."""

import time
from collections.abc import Callable, Sequence

from turnbackd.text.paths import AbsolutePath
from turnbackd.workspace.threads.worker import Worker

# A root that has just gone may be about to come back, or to be restored.
_GONE_S = 3.0
# Linux gives a user 128 inotify instances by default, and their other programs need some too.
MOST_AWAKE_FOR_AGENTS = 32


def due_to_sleep(workers: Sequence[Worker], is_requested: Callable[[AbsolutePath], bool]) -> list[Worker]:
    """Those whose root is gone and, of those that only agents use, the idle and least recently used."""
    now, due = time.monotonic(), []
    newest_first = sorted(workers, key=lambda worker: -worker.used_at)
    surplus = [worker for worker in newest_first if not is_requested(worker.root)][MOST_AWAKE_FOR_AGENTS:]
    for worker in filter(may_sleep, workers):
        workspace, unused_s = worker.opened.result(), now - worker.used_at
        is_gone = workspace.captured.has_tree and workspace.captured.tree.root is None
        is_idle = unused_s >= workspace.settings.current.sleep_after_minutes * 60
        if (
            (is_gone and unused_s >= _GONE_S)
            or worker in surplus
            or (is_idle and not is_requested(worker.root))
        ):
            due.append(worker)
    return due


def may_sleep(worker: Worker) -> bool:
    workspace = worker.workspace
    if workspace is None or not worker.ready.done() or worker.users:
        return False
    is_gone = workspace.captured.tree.root is None
    # Nothing can change in a root that is gone, so a turn that is open there can be taken up on waking.
    return not (workspace.open_work.has_runs or (workspace.open_work.turns and not is_gone))
