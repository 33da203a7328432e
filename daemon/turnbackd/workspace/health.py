"""How a workspace is doing, as `status` and `watch` report it. Safe on any thread."""

import heapq
from itertools import islice

from turnback.protocol.base import exact_fields
from turnback.protocol.daemon import (
    Problem,
    UnprotectedPath,
    WorkspaceState,
    WorkspaceStatus,
    WorkspaceSummary,
)
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.paths import AbsolutePath, WorkspacePath
from turnbackd.recording.hook_trail import drops_in
from turnbackd.recording.view import WorkspaceView
from turnbackd.storage.entries import Reason
from turnbackd.text.amounts import counted, readable_size
from turnbackd.undo.report import missed
from turnbackd.watching.capture import too_many_files
from turnbackd.workspace.registrations import Registration
from turnbackd.workspace.worker import Worker

_LISTED_PATHS = 1000
_LISTED_PROBLEMS = 5
_RANK = {reason: rank for rank, reason in enumerate(Reason)}


def summary_of(worker: Worker) -> WorkspaceSummary:
    workspace = worker.workspace
    files = (
        workspace.captured.tree.files if workspace and workspace.captured.has_tree else worker.progress.files
    )
    return WorkspaceSummary(root=worker.root, state=_state(worker), files=files)


def summary_of_sleeping(registration: Registration) -> WorkspaceSummary:
    """Goes by what was saved when it fell asleep, since a look at its root could hang."""
    return WorkspaceSummary(
        root=registration.root,
        state="deleted" if registration.is_gone else "sleeping",
        files=registration.asleep_with or 0,
    )


def status_of(worker: Worker, workspace: WorkspaceView) -> WorkspaceStatus:
    summary = summary_of(worker)
    # `.git` is not listed as unprotected: git's state is recorded separately, and has its own problems.
    left_out = dict(workspace.captured.tree.unprotected)
    uncopied = workspace.uncopied()
    unprotected = {
        path: entry
        for path, entry in left_out.items()
        if entry.reason != Reason.GIT and uncopied.get(path) != (0, 0)
    }

    def reason_for(path: WorkspacePath) -> str:
        reason = unprotected[path].reason
        if path not in uncopied or reason == Reason.TOO_LARGE:
            return reason.explanation
        files, size = uncopied[path]
        return f"git-ignored and too large: no copy of {counted(files, 'file')} ({readable_size(size)})"

    listed = heapq.nsmallest(
        _LISTED_PATHS, unprotected, key=lambda path: (_RANK[unprotected[path].reason], path)
    )
    with workspace.reading() as timeline:
        open_turns = [timeline.turn_info(turn) for turn in timeline.history.open_turns()]
        turns = timeline.history.last_number()
        unreviewed = workspace.reviews.count(timeline.history)
    return WorkspaceStatus(
        root=summary.root,
        state=summary.state,
        files=summary.files,
        watcher=workspace.captured.source.name,
        journal_dir=str(workspace.journal.directory),
        turns=turns,
        open_turns=open_turns,
        unreviewed=unreviewed,
        unprotected=[
            UnprotectedPath(**exact_fields("path", path or "."), reason=reason_for(path)) for path in listed
        ],
        unprotected_count=len(unprotected),
    )


def problems_of(worker: Worker) -> list[Problem]:
    problems = [*map(as_problem, failures_of(worker))]
    workspace = worker.workspace
    if workspace is None:
        return problems
    if workspace.lost_history:
        problems.append(as_problem(workspace.lost_history))
    if drops := drops_in(worker.root, workspace.shared.locations):
        with workspace.reading() as timeline:
            problems += map(
                missed.as_problem, islice(missed.missed_work(timeline.history, drops), _LISTED_PROBLEMS)
            )
    if workspace.settings.error:
        problems.append(as_problem(workspace.settings.error))
    problems += map(as_problem, workspace.settings.warnings)
    if workspace.auditing.log.error:
        problems.append(as_problem(workspace.auditing.log.error))
    if withheld := workspace.settings.withheld:
        message = (
            f"the project's settings for {', '.join(withheld)} are not in force, since they are not trusted"
        )
        problems.append(
            Problem(kind=ErrorKind.UNTRUSTED, message=message, hint="review them with `turnback trust`")
        )
    if workspace.captured.tree.files > (limit := workspace.settings.current.max_files):
        problems.append(as_problem(too_many_files(worker.root, limit)))
    if workspace.trusted.manifest and (refusal := workspace.manifest().refusal):
        problems.append(as_problem(refusal))
    problems += workspace.git_problems()
    if workspace.captured.source.problem:
        problems.append(workspace.captured.source.problem)
    for damage in sorted(workspace.journal.damage.copy())[:_LISTED_PROBLEMS]:
        message = f"the journal is damaged, and recording goes on: {damage}"
        problems.append(Problem(kind=ErrorKind.DAMAGED, message=message, hint="run `turnback fsck`"))
    return problems


def failures_of(worker: Worker) -> list[TurnbackError]:
    """Why the workspace is not being recorded."""
    failures = [worker.ready.exception() if worker.ready.done() else None, worker.failure]
    if _state(worker) == "deleted":
        failures.append(folder_is_gone(worker.root))
    return [each for each in (*failures, *worker.thread_failures) if isinstance(each, TurnbackError)]


def folder_is_gone(root: AbsolutePath) -> TurnbackError:
    return TurnbackError(
        ErrorKind.NOT_FOUND,
        f"{root} has been deleted or moved away",
        "if it was moved, run `turnback watch` in its new place",
        f"if it was deleted, `turnback -C {root} undo` restores it",
    )


def is_out_of_space(error: TurnbackError) -> bool:
    return error.kind in (ErrorKind.DISK_FULL, ErrorKind.LIMIT)


def as_problem(error: TurnbackError) -> Problem:
    return Problem(kind=error.kind, message=error.message, hint="\n".join(error.hints))


def _state(worker: Worker) -> WorkspaceState:
    workspace = worker.workspace
    if not worker.ready.done():
        return "starting"
    if workspace is None or worker.ready.exception() or worker.failure or worker.thread_failures:
        return "failed"
    if workspace.captured.is_offline:
        return "offline"
    return "watching" if workspace.captured.tree.root else "deleted"
