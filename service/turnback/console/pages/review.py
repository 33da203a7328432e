"""The review. A hunk is kept at once, and those to take back are gathered into one plan."""

from starlette.responses import Response

from turnback import api
from turnback.console.routing import route
from turnback.console.visit import Visit
from turnback.display.review import what_happened
from turnback.display.words import plural

_HUNKS = 50
_LINES, _LINES_OF_ONE_HUNK = 200, 5000


@route("/review")
def review(visit: Visit) -> Response:
    path = visit.path()
    found = visit.call(
        api.REVIEW,
        since=visit["since"],
        session=visit["session"],
        paths=[path] if path else [],
        cursor=visit["cursor"],
        limit=_HUNKS,
        diffs=True,
        max_lines=_LINES_OF_ONE_HUNK if path else _LINES,
        reveal=bool(path and visit["reveal"]),
    )
    return visit.page(
        "review.html",
        review=found,
        path=path,
        prompts={turn.id: turn for turn in found.turns},
        taken=[each for each in visit["take"].split(",") if each],
        what_happened=what_happened,
    )


@route("/review/keep", "POST")
def keep(visit: Visit) -> Response:
    result = visit.call(api.REVIEW_KEEP, ids=visit["ids"].split(","), since=visit["since"])
    return visit.done(f"Kept {plural(result.kept, 'hunk')}.", "/review", since=visit["since"])
