"""The timeline with its search, and a turn."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from starlette.responses import Response

from turnback import api
from turnback.console.pages.checks import check_states
from turnback.console.routing import route
from turnback.console.visit import Visit, is_bad_input
from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError

_TURNS = 40
LINES_OF_ONE_FILE = 5000
# A search is made of words, and of terms such as `since:1h`.
_TERM = re.compile(r"""(?<!\S)(since|until|agent|path):(?:"([^"]*)"|(\S*))""")
_MAY_BE_A_TIME = re.compile(r"\d|(?:today|yesterday)\b", re.IGNORECASE)
_PARAMS = {"path": "path_part"}


@dataclass
class Lane:
    """A session, or all the turns of one kind that have none."""

    first: api.TurnInfo
    # By column, the oldest being 0.
    turns: dict[int, api.TurnInfo] = field(default_factory=dict)

    @property
    def session(self) -> str | None:
        """The value of `log`'s `session` filter that selects this lane."""
        return self.first.session or (self.first.kind if self.first.kind in ("run", "outside") else None)


@route("/")
def timeline(visit: Visit) -> Response:
    page, faults = {"limit": _TURNS, "cursor": visit["cursor"], "session": visit["session"]}, {}
    try:
        log = _matching_turns(visit, visit["q"], page)
    except TurnbackError as error:
        if not (visit["q"] and is_bad_input(error)):
            raise
        log, faults = visit.call(api.LOG, **page), {"q": error}
    lanes: dict[tuple[str | None, ...], Lane] = {}
    for column, turn in enumerate(reversed(log.turns)):
        key = (turn.agent, turn.session) if turn.session else (turn.kind,)
        lanes.setdefault(key, Lane(turn)).turns[column] = turn
    status, listed = visit.call(api.STATUS), {turn.id for turn in log.turns}
    running = running_turns(status)
    return visit.page(
        "timeline.html",
        log=log,
        lanes=list(lanes.values()),
        workspace=status.workspace,
        problems=status.problems,
        # Search results fill the page's width, with no panel of checks.
        verified=None if visit["q"] else check_states(visit, status.workspace),
        running=[turn for turn in running if turn.id not in listed],
        starts=session_starts(visit, log.turns),
        faults=faults,
    )


def running_turns(status: api.StatusResult) -> list[api.TurnInfo]:
    """The open turns that the page always shows, however many came after them."""
    return (
        [turn for turn in status.workspace.open_turns if turn.kind != "outside"] if status.workspace else []
    )


def session_starts(visit: Visit, turns: Sequence[api.TurnInfo]) -> dict[tuple[str | None, ...], api.TurnInfo]:
    """The first turn of each session among these turns, by agent and session."""
    names = sorted({turn.session for turn in turns if turn.session})
    return {
        (first.agent, first.session): first
        for first in visit.call(api.LOG_SESSIONS, sessions=names).first_turns
    }


@route("/turns/{turn}")
def turn(visit: Visit) -> Response:
    path, shown = visit.path(), visit.call(api.SHOW, turn=visit["turn"])
    diffs = visit.call(
        api.DIFF_HUNKS,
        turn=visit["turn"],
        path=path,
        search=visit["search"],
        cursor=visit["cursor"],
        max_lines=LINES_OF_ONE_FILE if path else None,
        reveal=bool(path and visit["reveal"]),
    )
    start = session_starts(visit, [shown.turn]).get((shown.turn.agent, shown.turn.session))
    return visit.page("turn.html", **api.plain(shown), diffs=diffs, path=path, start=start)


@route("/turns/{turn}/pin", "POST")
def pin(visit: Visit) -> Response:
    result = visit.call(api.UNPIN if visit["unpin"] else api.PIN, turn=visit["turn"])
    notice = f"{result.turn} is {'pinned: it never expires' if result.pinned else 'no longer pinned'}."
    path = visit.path()
    return visit.done(notice, "/files" if path else f"/turns/{result.turn}", path=path)


@route("/turns/{turn}/mine", "POST")
def mine(visit: Visit) -> Response:
    if not (path := visit.path()):
        raise TurnbackError(ErrorKind.INVALID_PARAMS, "name the file whose change was yours")
    result = visit.call(api.MINE, turn=visit["turn"], paths=[path], reverse=bool(visit["reverse"]))
    whose = f"{result.turn} again" if visit["reverse"] else f"you, as {result.now_in}"
    return visit.done(f"The change to {readable(path)} is credited to {whose}.", f"/turns/{result.turn}")


def _matching_turns(visit: Visit, query: str, page: dict[str, Any]) -> api.LogResult:
    """Searches the log. If the words match nothing and are a time, they are read as `since:`."""
    terms = {}
    for name, quoted, bare in _TERM.findall(query):
        if not (quoted or bare):
            message = f"`{name}:` needs a value, with no space before it"
            raise TurnbackError(ErrorKind.INVALID_PARAMS, message)
        terms[_PARAMS.get(name, name)] = quoted or bare
    words = " ".join(filter(None, map(str.strip, _TERM.sub("\0", query).split("\0"))))
    words = words[1:-1] if re.fullmatch(r'"[^"]+"', words) else words
    log = visit.call(api.LOG, **page, **terms, search=words)
    if not log.turns and "since" not in terms and _MAY_BE_A_TIME.match(words):
        return visit.attempt(api.LOG, **page, **terms, since=words)[0] or log
    return log
