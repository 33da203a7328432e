"""Tasks and sessions: their cards, and all that can be done with a task."""

import os

from starlette.responses import Response

from turnback import api
from turnback.console.pages.checks import notice_of
from turnback.console.pages.packs import listed_lineage
from turnback.console.pages.timeline import LINES_OF_ONE_FILE, running_turns, session_starts
from turnback.console.routing import route
from turnback.console.visit import Visit
from turnback.display.tasks import STATES
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.tasks import MAX_ITERATIONS

_CARDS = 12
_MASK = "[redacted]"


@route("/tasks")
def tasks(visit: Visit) -> Response:
    running = visit.call(api.TASK_LIST, running=True).tasks
    listing = visit.call(api.EXPORT_LIST, limit=_CARDS, cursor=visit["cursor"])
    agents, problem = visit.attempt(api.TASK_AGENTS, environment=dict(os.environ))
    status = visit.call(api.STATUS)
    sessions = [each.session for each in listing.lineages if each.session]
    shown = {*sessions, *(task.id for task in running)}
    at_work = [turn for turn in running_turns(status) if turn.session and turn.session not in shown]
    return visit.page(
        "tasks.html",
        running=running,
        at_work=session_starts(visit, at_work).values(),
        listing=listing,
        starts={turn.session: turn for turn in visit.call(api.LOG_SESSIONS, sessions=sessions).first_turns},
        agents=agents.agents if agents else None,
        can_use_worktree=bool(agents and agents.can_use_worktree),
        states=STATES,
        problems=[each for each in status.problems if each.kind == ErrorKind.BAD_CONFIG]
        or list(filter(None, [problem])),
        again=visit.call(api.TASK_SHOW, task=visit["again"], in_full=True) if visit["again"] else None,
    )


@route("/tasks", "POST")
def start(visit: Visit) -> Response:
    if not (visit["goal"].strip() or visit["findings"]):
        message = "Write a goal, or tick “Fix the confirmed findings”"
        raise TurnbackError(ErrorKind.INVALID_PARAMS, message, field="goal")
    if visit["was_masked"] and _MASK in visit["goal"]:
        message = f"The goal still has {_MASK} where a secret was masked. Type that again, or leave it out"
        raise TurnbackError(ErrorKind.INVALID_PARAMS, message, field="goal")
    if visit.number("rounds") not in ("", *range(1, MAX_ITERATIONS + 1)):
        message = f"“Rounds at most” must be a whole number from 1 to {MAX_ITERATIONS}"
        raise TurnbackError(ErrorKind.INVALID_PARAMS, message, field="rounds")
    task = visit.call(
        api.TASK_RUN,
        goal=visit["goal"].replace("\r\n", "\n").strip(),
        agent=visit["agent"],
        scope=[line.lstrip() for line in visit["scope"].splitlines() if line.strip()],
        worktree=bool(visit["worktree"]),
        findings=bool(visit["findings"]),
        max_iterations=visit.number("rounds"),
        environment=dict(os.environ),
        wait=False,
    )
    return visit.done(f"Started {task.id}.", f"/lineages/{task.lineage_id}")


@route("/lineages/{id}")
def lineage(visit: Visit) -> Response:
    if not (task := visit.call_unless(ErrorKind.NOT_FOUND, api.TASK_SHOW, task=visit["id"], in_full=True)):
        return visit.page("session.html", lineage=listed_lineage(visit))
    diffs, _ = visit.attempt(
        api.TASK_DIFF,
        task=task.id,
        path=visit["file"] or None,
        max_lines=LINES_OF_ONE_FILE if visit["file"] else None,
        cursor=visit["cursor"],
        reveal=bool(visit["reveal"]),
    )
    return visit.page(
        "task.html",
        task=task,
        # A task has no lineage in the listing until it has ended.
        lineage=listed_lineage(visit, task.lineage_id) if task.final_status else None,
        diffs=diffs,
        states=STATES,
    )


@route("/lineages/{id}/cancel", "POST")
def cancel(visit: Visit) -> Response:
    task = visit.call(api.TASK_CANCEL, task=visit["id"])
    return visit.done("Cancelled. What it has written stays.", f"/lineages/{task.lineage_id}")


@route("/lineages/{id}/discard", "POST")
def discard(visit: Visit) -> Response:
    task = visit.call(api.TASK_DISCARD, task=visit["id"])
    return visit.done("Discarded its worktree.", f"/lineages/{task.lineage_id}")


@route("/lineages/{id}/dismiss", "POST")
def dismiss(visit: Visit) -> Response:
    task = visit.call(api.TASK_SHOW, task=visit["id"])
    visit.call(api.DECIDE, workspace=_place_of(visit, task), decision="reject", ids=[visit["finding"]])
    return visit.done(f"Dismissed {visit['finding']}.", f"/lineages/{task.lineage_id}")


@route("/lineages/{id}/verify", "POST")
def verify(visit: Visit) -> Response:
    task = visit.call(api.TASK_SHOW, task=visit["id"])
    checks = visit.call(api.VERIFY, workspace=_place_of(visit, task), checks=["all"]).checks
    return visit.done(notice_of(checks), f"/lineages/{task.lineage_id}")


def _place_of(visit: Visit, task: api.TaskResult) -> str:
    """The workspace that holds its work."""
    status = visit.call(api.STATUS).workspace
    return status.root if status and task.undo_turns else task.root
