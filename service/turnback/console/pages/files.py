"""Finding a file, its history, its versions and blame, and erasing its history."""

import os

from starlette.responses import Response

from turnback import api
from turnback.console.routing import route
from turnback.console.visit import Visit
from turnback.display.forgetting import git_lines
from turnback.display.words import plural
from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError

_VERSIONS = 20


@route("/files")
def history(visit: Visit) -> Response:
    if not (path := visit.path()):
        part = visit["q"].strip().removeprefix(f"{visit.root}/").removeprefix("./")
        found = visit.call(api.LOG_PATHS, search=part, deleted=bool(visit["deleted"]), cursor=visit["cursor"])
        return visit.page("files.html", found=found)
    log = visit.call(
        api.LOG_FILE, path=path, limit=_VERSIONS, cursor=visit["cursor"], reveal=bool(visit["reveal"])
    )
    absolute = os.path.join(visit.root, path)
    is_file = os.path.isfile(absolute) and not os.path.islink(absolute)
    has_content = any(not each.change or each.change.kind in ("file", "dir") for each in log.versions)
    return visit.page("history.html", log=log, path=path, is_file=is_file, has_content=has_content)


@route("/files/version")
def version(visit: Visit) -> Response:
    """A file as it was before a turn or, with no turn named, as it is now, with blame."""
    path, before = visit.path(), visit["before"]
    text, failure = visit.attempt(
        api.CAT_TEXT, path=path, before=before, cursor=visit["cursor"], reveal=bool(visit["reveal"])
    )
    blame = visit.attempt(api.BLAME, path=path)[0] if text and text.hunk.lines and not before else None
    return visit.page(
        "version.html",
        status=200 if text else 404,
        path=path,
        text=text,
        failure=failure,
        blamed={line.line: line.turn for line in blame.lines} if blame else None,
        turns={turn.id: turn for turn in blame.turns} if blame else {},
    )


@route("/files/forget")
def ask_to_forget(visit: Visit) -> Response:
    result = visit.call(api.FORGET, path=visit.path(), dry_run=True)
    git = [line for each in result.git for line in git_lines(each)]
    return visit.page("forget.html", path=visit.path(), result=result, git=git, stays=_stays(result))


@route("/files/forget", "POST")
def forget(visit: Visit) -> Response:
    if not visit["understood"]:
        raise TurnbackError(ErrorKind.INVALID_PARAMS, "nothing was deleted", "tick the box first")
    path = visit.path()
    result = visit.call(api.FORGET, path=path)
    deleted = f"Deleted {plural(result.versions, 'stored version')} of {readable(path)}."
    return visit.done(f"{deleted} {_stays(result)}".strip(), "/files", path=path)


def _stays(result: api.ForgetResult) -> str:
    """Where some of the content is left, if anywhere."""
    live = any(each.live for each in result.still_held)
    places = [
        *(["in a file as it is now"] if live else []),
        *(["in other history"] if any(not each.live for each in result.still_held) else []),
        *(["in the repository itself"] if any(each.is_in_repository for each in result.git) else []),
    ]
    return f"Some of its content stays {' and '.join(places)}." if places else ""
