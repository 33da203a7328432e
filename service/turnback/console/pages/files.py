"""One file's history, and erasing it."""

from starlette.responses import Response

from turnback import api
from turnback.console.routing import route
from turnback.console.visit import Visit
from turnback.display.turns import shown_path
from turnback.display.words import plural
from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError

_VERSIONS = 20
_RECENT_TURNS = 12
_RECENT_FILES = 40


@route("/files")
def history(visit: Visit) -> Response:
    if not (path := visit.path()):
        return visit.page("files.html", recent=_recently_changed(visit))
    log = visit.call(
        api.LOG_FILE, path=path, limit=_VERSIONS, cursor=visit["cursor"], reveal=bool(visit["reveal"])
    )
    return visit.page("history.html", log=log, path=path)


@route("/files/forget")
def ask_to_forget(visit: Visit) -> Response:
    return visit.page(
        "forget.html", path=visit.path(), result=visit.call(api.FORGET, path=visit.path(), dry_run=True)
    )


@route("/files/forget", "POST")
def forget(visit: Visit) -> Response:
    if not visit["understood"]:
        raise TurnbackError(ErrorKind.INVALID_PARAMS, "nothing was deleted", "tick the box first")
    path = visit.path()
    versions = plural(visit.call(api.FORGET, path=path).versions, "stored version")
    return visit.done(f"Deleted {versions} of {readable(path)}.", "/files", path=path)


def _recently_changed(visit: Visit) -> list[tuple[api.FileDiff, api.TurnInfo]]:
    """Each file with its latest change and that change's turn."""
    recent: dict[str, tuple[api.FileDiff, api.TurnInfo]] = {}
    for turn in visit.call(api.LOG, limit=_RECENT_TURNS).turns:
        if turn.files and len(recent) < _RECENT_FILES:
            for file in visit.call(api.DIFF_HUNKS, turn=turn.id, limit=_RECENT_FILES, max_lines=1).files:
                recent.setdefault(shown_path(file), (file, turn))
    return list(recent.values())[:_RECENT_FILES]
