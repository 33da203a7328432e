"""Findings, and the user's decisions on them."""

import re
from typing import Any

from starlette.responses import Response

from turnback import api
from turnback.console import forms
from turnback.console.routing import route
from turnback.console.visit import Visit, is_bad_input, status_of
from turnback.display.findings import DECIDED
from turnback.display.words import plural
from turnback.protocol.errors import ErrorKind, TurnbackError

_FILTERS = ("show", "severity", "rule", "turn", "path", "cursor")
_SHOWN = ("none", "all", *DECIDED)


@route("/findings")
def findings(visit: Visit) -> Response:
    show = visit["show"] if visit["show"] in _SHOWN else "none"
    filters, faults = _filters(visit)
    audit = visit.call(
        api.AUDIT,
        decision=None if show == "all" else show,
        cursor=visit["cursor"],
        newest_first=True,
        **filters,
    )
    return visit.page(
        "findings.html",
        status=max(map(status_of, faults.values()), default=200),
        audit=audit,
        show=show,
        rules=sorted({*audit.rules, visit["rule"]} - {""}),
        turned_off_in=None if audit.enabled else _scope_that_turned_it_off(visit),
        is_narrowed=bool(filters),
        faults=faults,
    )


@route("/findings/{finding}")
def finding(visit: Visit) -> Response:
    name, cursor = visit["finding"], None
    # A finding's number is the revision that made it.
    while re.fullmatch(r"F[1-9][0-9]{0,14}", name):
        audit = visit.call(api.AUDIT, since=int(name[1:]) - 1, cursor=cursor)
        for found in audit.findings:
            if found.id == name:
                return visit.page("finding.html", finding=found, revision=audit.revision)
        if not (cursor := audit.next_cursor):
            break
    raise TurnbackError(ErrorKind.NOT_FOUND, f"there is no finding {name[:64]!r}")


@route("/findings", "POST")
def decide(visit: Visit) -> Response:
    # A finding's own button names it. Otherwise those that are ticked are meant.
    decision, _, single = visit["decision"].partition(" ")
    ids = [single] if single else visit.form.get("id", [])
    if not ids:
        raise TurnbackError(ErrorKind.INVALID_PARAMS, "no finding is selected", "tick one or more")
    revision = visit.number("revision")
    visit.call(api.DECIDE, decision=decision, ids=ids, reason=visit["reason"], seen_revision=revision)
    which = ids[0] if len(ids) == 1 else plural(len(ids), "finding")
    notice = f"{DECIDED.get(decision, 'reopened').capitalize()} {which}."
    return visit.done(notice, "/findings", **{name: visit[name] for name in _FILTERS})


def _scope_that_turned_it_off(visit: Visit) -> str:
    project = visit.call(api.SETTINGS_READ, scope="project")
    is_off = forms.value_at(project.values, "audit.enabled") is False
    return "project" if is_off and "audit.enabled" not in project.withheld else "user"


def _filters(visit: Visit) -> tuple[dict[str, Any], dict[str, TurnbackError]]:
    """The params of the filters that the daemon accepts, and the error of each other one, by field."""
    filters: dict[str, Any] = {}
    faults = {}
    for field, param in {"severity": "severity", "rule": "rules", "turn": "turns", "path": "path"}.items():
        if not visit[field].strip():
            continue
        try:
            value = visit.path() if field == "path" else visit[field].strip()
            given = {param: [value] if field == "rule" else value}
            # No finding is newer than this revision, so this only validates the filter.
            visit.call(api.AUDIT, since=2**62, **given)
            filters |= given
        except TurnbackError as error:
            if not is_bad_input(error):
                raise
            faults[field] = error
    return filters, faults
