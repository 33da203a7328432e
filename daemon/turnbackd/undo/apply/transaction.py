"""Applies steps so that the workspace ends wholly before or wholly after them, even across a crash."""

import logging
import secrets
from collections.abc import Callable, Sequence
from typing import NamedTuple

from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.paths import AbsolutePath, WorkspacePath
from turnbackd.recording.view import PlanProgress
from turnbackd.storage.disk import Disk, io_failure
from turnbackd.storage.entries import object_names
from turnbackd.storage.ledger import Ledger
from turnbackd.storage.records import Record
from turnbackd.undo.apply.git_locks import GitLocks
from turnbackd.undo.apply.records import PlanBegan, PlanEnded, PlanLock, PlanStep, unfinished_plan_seq
from turnbackd.undo.apply.writer import Writer
from turnbackd.undo.plan.model import Step
from turnbackd.watching.coverage import TEMPORARY_PREFIX
from turnbackd.watching.tree import Known

log = logging.getLogger(__name__)

Found = dict[WorkspacePath, Known | None]


class GitWrites(NamedTuple):
    """Steps on git's own files."""

    steps: Sequence[Step[WorkspacePath]] = ()
    # The files whose locks are held meanwhile.
    locked: Sequence[AbsolutePath] = ()
    # Called once the locks are held. Raises if the repository has changed since the plan was made.
    confirm: Callable[[], None] = lambda: None


def apply_steps(
    plan_id: str,
    steps: Sequence[Step[WorkspacePath]],
    describe: Callable[[Found], Sequence[Record]],
    root: AbsolutePath,
    ledger: Ledger,
    disk: Disk,
    git: GitWrites = GitWrites(),  # noqa: B008 - it cannot be changed
    on_progress: Callable[[PlanProgress], None] = lambda progress: None,
) -> Found:
    """`describe` gives the records of what was written, which become durable along with the plan's end."""
    ledger.flush()
    steps = [*steps, *git.steps]
    # What we are about to destroy must be safe in the store. What we write is verified as it is staged.
    ledger.store.verify(*dict.fromkeys(object_names(*(step.before for step in steps))))
    began = PlanBegan(plan=plan_id, temporaries=f"{TEMPORARY_PREFIX}{secrets.token_hex(4)}-")
    began.locks = [PlanLock(path) for path in git.locked]
    locks = GitLocks(git.locked, began.temporaries, disk)
    writer = Writer(root, disk, ledger.store, began.temporaries)
    writer.on_progress = on_progress
    steps = [*steps, *writer.steps_to_unlock(steps)]
    ledger.commit([began, *map(_record_of, steps)])
    try:
        locks.take()
        git.confirm()
        found = writer.write(steps)
        locks.release()
        ledger.commit([*describe(found), PlanEnded(plan=plan_id, outcome="applied")])
    except (OSError, TurnbackError) as error:
        failure = _as_failure(error)
        _roll_back(plan_id, steps, writer, locks, ledger, failure.message)
        message = f"{failure.message}; nothing was changed"
        raise TurnbackError(failure.kind, message, *failure.hints) from error
    except BaseException:
        _roll_back(plan_id, steps, writer, locks, ledger, "an internal error")
        raise
    return found


def roll_back_unfinished(root: AbsolutePath, ledger: Ledger, disk: Disk) -> bool:
    """For start-up. Returns whether there was a plan that a crash had cut short."""
    with ledger.index.reading() as database:
        seq = unfinished_plan_seq(database)
    if seq is None:
        return False
    began, *later = (logged.record for logged in ledger.journal.records(after=seq - 1))
    assert isinstance(began, PlanBegan)
    if any(not isinstance(record, PlanStep) for record in later):
        # Other records follow the plan, so it did end, and only the line that says so is damaged.
        ledger.add(PlanEnded(plan=began.plan, outcome="applied"))
        return False
    recorded = [record for record in later if isinstance(record, PlanStep)]
    steps = [
        Step(step.path, step.before, step.after, step.new_name, step.moves_from, step.shared_inode)
        for step in recorded
    ]
    log.warning("rolling back plan %s in %s, which was cut short", began.plan, root)
    _roll_back(
        began.plan,
        steps,
        Writer(root, disk, ledger.store, began.temporaries),
        GitLocks([lock.path for lock in began.locks], began.temporaries, disk),
        ledger,
        "an undo was cut short",
    )
    return True


def _record_of(step: Step[WorkspacePath]) -> PlanStep:
    path, before, after, new_name, source, shared_inode = step
    source = source if step.is_carried else None
    return PlanStep(
        path=path, before=before, after=after, new_name=new_name, shared_inode=shared_inode, moves_from=source
    )


def _roll_back(
    plan_id: str,
    steps: Sequence[Step[WorkspacePath]],
    writer: Writer,
    locks: GitLocks,
    ledger: Ledger,
    cause: str,
) -> None:
    try:
        try:
            writer.roll_back(steps)
        finally:
            locks.release()
    except (OSError, TurnbackError) as error:
        ledger.add(PlanEnded(plan=plan_id, outcome="rollback-failed"))
        log.error("the rollback of plan %s failed: %s", plan_id, error)
        raise TurnbackError(
            ErrorKind.ROLLBACK_FAILED,
            f"THE WORKSPACE IS PARTLY CHANGED: {cause},"
            f" and rolling back failed too: {_as_failure(error).message}",
            "no content is lost: what was written is recorded as the next `outside` turn",
            "fix the cause, find that turn with `turnback log`, and undo it",
        ) from error
    ledger.add(PlanEnded(plan=plan_id, outcome="rolled-back"))


def _as_failure(error: OSError | TurnbackError) -> TurnbackError:
    if isinstance(error, TurnbackError):
        return error
    path = str(error.filename2 or error.filename or "a file")
    if TEMPORARY_PREFIX in path:
        path = f"in {path.partition(TEMPORARY_PREFIX)[0]}"
    return io_failure(f"write {readable(path)}", error)
