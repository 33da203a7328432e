"""How the checks stand, with their output, and running them."""

from collections import Counter
from collections.abc import Sequence

from starlette.responses import Response

from turnback import api
from turnback.client import Message
from turnback.console.routing import route
from turnback.console.visit import Notice, Visit
from turnback.display.words import plural
from turnback.protocol.errors import ErrorKind, TurnbackError


@route("/checks")
def results(visit: Visit) -> Response:
    return visit.page("results.html", verified=check_states(visit, visit.call(api.STATUS).workspace))


@route("/verify", "POST")
def verify(visit: Visit) -> Response:
    return visit.done(notice_of(visit.call(api.VERIFY, checks=["all"]).checks), "/checks")


def notice_of(checks: Sequence[api.CheckStatus]) -> Notice:
    counts = Counter(check.state for check in checks)
    states = ", ".join(f"{count} {state}" for state, count in counts.items())
    return Notice(
        f"Ran {plural(len(checks), 'check')}: {states or 'there are none'}.",
        "bad" if counts["failed"] else "good" if set(counts) == {"passed"} else "warn",
    )


def check_states(visit: Visit, workspace: api.WorkspaceStatus | None) -> api.VerifyResult | Message:
    """The checks' states. A failure becomes a note, so that the rest of the page still shows."""
    try:
        if workspace and workspace.state not in ("watching", "sleeping"):
            raise TurnbackError(ErrorKind.NOT_READY, f"the workspace is {workspace.state}")
        return visit.call(api.VERIFY, status=True)
    except TurnbackError as error:
        return {"manifest_state": "invalid", "checks": [], "limitation": error.message}
