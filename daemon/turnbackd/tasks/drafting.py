"""Turns a request into a task that has not begun, or refuses it."""

import os
import secrets
import sqlite3
from collections.abc import Iterator
from datetime import datetime

from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.tasks import ApprovedFinding, TaskInfo, TaskRunParams, TaskWorktree
from turnbackd.audit.findings import RecordedFinding
from turnbackd.audit.queries import Filter, Findings
from turnbackd.audit.sensitive import control_kind, secret_kind
from turnbackd.checks.globs import Globs
from turnbackd.git_state.pieces import TASK_WORKTREE_PREFIX
from turnbackd.history.queries import History
from turnbackd.history.tasks import Task, TaskLog
from turnbackd.history.turn_ids import turn_number
from turnbackd.paths import AbsolutePath, is_within, without_symlinks, workspace_path
from turnbackd.recording.view import WorkspaceView
from turnbackd.tasks.agents import Agent, choose
from turnbackd.tasks.saving import now
from turnbackd.tasks.worktree import repository_of
from turnbackd.text.secrets import redact

FINDINGS_GOAL = "Fix the confirmed findings"
GOAL_LENGTH = 1000
_MAX_APPROVALS = 50


def draft(workspace: WorkspaceView, params: TaskRunParams, environment: dict[str, str]) -> tuple[Task, Agent]:
    workspace.settings.refresh()
    settings, manifest = workspace.settings.current, workspace.manifest()
    if problem := workspace.settings.error or manifest.refusal:
        raise problem
    if not (params.goal.strip() or params.findings):
        raise TurnbackError(ErrorKind.INVALID_PARAMS, "a task needs a goal, or `--findings`")
    scope = [_in_scope(each, workspace.root) for each in params.scope]
    approvals = _approved(workspace) if params.findings else []
    touched = [*scope, *(each.path for each in approvals if each.path)]
    agent, routing = choose(params.agent, params.goal, touched, settings, environment, workspace.root)
    goal, created_at = redact(readable(params.goal.strip() or FINDINGS_GOAL), GOAL_LENGTH), now(workspace)
    name = secrets.token_hex(4)
    top = workspace.shared.locations.worktrees_dir / f"{TASK_WORKTREE_PREFIX}{name}"
    info = TaskInfo(
        id="",
        lineage_id=f"lineage_{datetime.fromisoformat(created_at):%Y%m%d_%H%M%S}_{name}",
        goal=goal.text,
        created_at=created_at,
        updated_at=created_at,
        agent_routing=routing,
        scope=scope,
        max_iterations=params.max_iterations or settings.tasks.max_iterations,
        root=str(top / repository_of(workspace).prefix) if params.worktree else workspace.root,
        worktree=TaskWorktree(path=str(top)) if params.worktree else None,
        approvals=approvals,
        warnings=[f"it cannot be accepted: {manifest.limitation}"] if manifest.limitation else [],
    )
    return Task(info=info, redactions=redact(readable(params.goal)).counts), agent


def _in_scope(pattern: str, root: AbsolutePath) -> str:
    """The pattern as `Globs` takes it, and as the journal may hold it."""
    sign, body = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
    shown = redact(pattern, 100).text
    real = without_symlinks(os.path.join(root, os.path.expanduser(body).replace("\0", "")))
    if not is_within(real, root):
        raise TurnbackError(ErrorKind.REFUSED, f"the scope {shown!r} is outside the workspace")
    relative = workspace_path(root, real)
    if not sign and (kind := control_kind(relative) or secret_kind(relative)):
        raise TurnbackError(ErrorKind.REFUSED, f"the scope {shown!r} is {kind}, which a task may not change")
    scope = f"{sign}./{relative}" if body.startswith(("/", "~/")) else pattern
    try:
        Globs([scope])
    except ValueError as error:
        raise TurnbackError(
            ErrorKind.INVALID_PARAMS, str(error).replace("in `files`", "of the scope")
        ) from error
    return redact(scope).text


def _approved(workspace: WorkspaceView) -> list[ApprovedFinding]:
    with workspace.reading_index() as database:
        fixed = set(_fixed(database))
        approved = [
            found
            for found in Findings(database).matching(Filter(decision="approve"))
            if (found.finding.id, found.finding.fingerprint) not in fixed
        ]
    if not approved:
        hint = "`turnback decide confirm ID` marks a finding as a problem to fix"
        raise TurnbackError(ErrorKind.NOTHING_TO_DO, "no finding is confirmed and still to be fixed", hint)
    if len(approved) > _MAX_APPROVALS:
        message = f"{len(approved):,} findings are confirmed, and a task takes {_MAX_APPROVALS}"
        raise TurnbackError(ErrorKind.LIMIT, message, "put some off with `turnback decide defer`")
    return [
        ApprovedFinding(
            finding=found.finding.id,
            fingerprint=found.finding.fingerprint,
            rule=found.finding.rule,
            path=found.finding.path and readable(found.finding.path),
            message=_with_reason(found),
        )
        for found in approved
    ]


def _fixed(database: sqlite3.Connection) -> Iterator[tuple[str, str]]:
    """The id and fingerprint of each finding that an earlier task fixed, if its work is still in place."""
    history = History(database)
    for task in TaskLog(database).all():
        turns = filter(None, [task.info.worktree.applied_turn]) if task.info.worktree else task.turns
        taken_back = [history.was_taken_back(turn_number(turn)) for turn in turns if task.info.approvals]
        if taken_back and not any(taken_back):
            yield from (
                (each.finding, each.fingerprint) for each in task.info.approvals if each.outcome == "fixed"
            )


def _with_reason(found: RecordedFinding) -> str:
    line = f"line {found.finding.line}: " if found.finding.line else ""
    reason = f" ({found.decided.reason})" if found.decided and found.decided.reason else ""
    return f"{line}{found.finding.message}{reason}"
