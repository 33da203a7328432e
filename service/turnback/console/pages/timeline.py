"""The timeline, a turn, and the checks' state."""

from collections import Counter
from dataclasses import dataclass, field

from starlette.responses import Response

from turnback import api
from turnback.client import Message
from turnback.console.routing import route
from turnback.console.visit import Visit
from turnback.display.words import plural
from turnback.protocol.errors import ErrorKind, TurnbackError

_TURNS = 40
_LINES_OF_ONE_FILE = 5000


@dataclass
class Lane:
    """A session, or all the turns of one kind that have none."""

    first: api.TurnInfo
    # By column, the oldest being 0.
    turns: dict[int, api.TurnInfo] = field(default_factory=dict)

    @property
    def session(self) -> str | None:
        """What `log` knows it by."""
        return self.first.session or (self.first.kind if self.first.kind in ("run", "outside") else None)


@route("/")
def timeline(visit: Visit) -> Response:
    log = visit.call(api.LOG, limit=_TURNS, cursor=visit["cursor"], session=visit["session"])
    lanes: dict[tuple[str | None, ...], Lane] = {}
    for column, turn in enumerate(reversed(log.turns)):
        key = (turn.agent, turn.session) if turn.session else (turn.kind,)
        lanes.setdefault(key, Lane(turn)).turns[column] = turn
    status = visit.call(api.STATUS)
    return visit.page(
        "timeline.html",
        log=log,
        lanes=list(lanes.values()),
        workspace=status.workspace,
        problems=status.problems,
        verified=_check_states(visit, status.workspace),
    )


@route("/turns/{turn}")
def turn(visit: Visit) -> Response:
    path, shown = visit.path(), visit.call(api.SHOW, turn=visit["turn"])
    diffs = visit.call(
        api.DIFF_HUNKS,
        turn=visit["turn"],
        path=path,
        search=visit["search"],
        cursor=visit["cursor"],
        max_lines=_LINES_OF_ONE_FILE if path else None,
        reveal=bool(path and visit["reveal"]),
    )
    return visit.page("turn.html", **api.plain(shown), diffs=diffs, path=path)


@route("/turns/{turn}/pin", "POST")
def pin(visit: Visit) -> Response:
    result = visit.call(api.UNPIN if visit["unpin"] else api.PIN, turn=visit["turn"])
    notice = f"{result.turn} is {'pinned: it never expires' if result.pinned else 'no longer pinned'}."
    path = visit.path()
    return visit.done(notice, "/files" if path else f"/turns/{result.turn}", path=path)


@route("/verify", "POST")
def verify(visit: Visit) -> Response:
    checks = visit.call(api.VERIFY, checks=["all"]).checks
    states = ", ".join(f"{count} {state}" for state, count in Counter(c.state for c in checks).items())
    return visit.done(f"Ran {plural(len(checks), 'check')}: {states or 'there are none'}.", "/")


def _check_states(visit: Visit, workspace: api.WorkspaceStatus | None) -> api.VerifyResult | Message:
    """History must stay in sight whatever is wrong with the checks."""
    try:
        if workspace and workspace.state != "watching":
            raise TurnbackError(ErrorKind.NOT_READY, f"the workspace is {workspace.state}")
        return visit.call(api.VERIFY, status=True)
    except TurnbackError as error:
        return {"manifest_state": "invalid", "checks": [], "limitation": error.message}
