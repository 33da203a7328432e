"""Findings, and the user's decisions on them."""

from starlette.responses import Response

from turnback import api
from turnback.console.routing import route
from turnback.console.visit import Visit
from turnback.display.words import plural
from turnback.protocol.errors import ErrorKind, TurnbackError

_FILTERS = ("show", "severity", "rule", "turn", "path")
_DECIDED = {"approve": "Approved", "reject": "Rejected", "defer": "Deferred"}


@route("/findings")
def findings(visit: Visit) -> Response:
    show = visit["show"] or "none"
    audit = visit.call(
        api.AUDIT,
        decision=None if show == "all" else show,
        severity=visit["severity"],
        rules=[visit["rule"]] if visit["rule"] else [],
        turns=visit["turn"],
        path=visit.path(),
        cursor=visit["cursor"],
        newest_first=True,
    )
    rules = sorted({finding.rule for finding in audit.findings} | {visit["rule"]} - {""})
    is_narrowed = any(visit[name] for name in _FILTERS[1:])
    return visit.page("findings.html", audit=audit, show=show, rules=rules, is_narrowed=is_narrowed)


@route("/findings", "POST")
def decide(visit: Visit) -> Response:
    # A finding's own button names it. Otherwise those that are ticked are meant.
    decision, _, single = visit["decision"].partition(" ")
    ids = [single] if single else visit.form.get("id", [])
    if not ids:
        raise TurnbackError(ErrorKind.INVALID_PARAMS, "no finding is selected", "tick one or more")
    revision = visit.number("revision")
    visit.call(api.DECIDE, decision=decision, ids=ids, reason=visit["reason"], expected_revision=revision)
    notice = f"{_DECIDED[decision]} {ids[0] if len(ids) == 1 else plural(len(ids), 'finding')}."
    return visit.done(notice, "/findings", **{name: visit[name] for name in _FILTERS})
