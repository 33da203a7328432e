"""Forms for rules and checks. Saving and trusting are separate steps, as they are on the command line."""

import os

from starlette.responses import Response

from turnback import api
from turnback.console import forms
from turnback.console.routing import route
from turnback.console.visit import Visit
from turnback.protocol.errors import ErrorKind, TurnbackError


@route("/settings")
def rules(visit: Visit) -> Response:
    file = visit.call(api.SETTINGS_READ, scope=visit["scope"])
    warnings = [
        forms.in_form_words(TurnbackError(ErrorKind.BAD_CONFIG, warning)).message for warning in file.slips
    ]
    return visit.page("rules.html", file=file, warnings=warnings, forms=forms)


@route("/settings", "POST")
def save_rules(visit: Visit) -> Response:
    _refuse_if_broken(file := visit.call(api.SETTINGS_READ, scope=visit["scope"]))
    values = {}
    for field in (*forms.GENERAL, *(forms.rule_field(rule.id) for rule in file.rules)):
        if field.key in visit.form:
            values[field.key] = field.as_value(visit[field.key], forms.value_at(file.values, field.key))
    for table in (forms.CUSTOM_RULES, forms.EXCEPTIONS):
        values[table.key] = table.entries(visit.form, forms.value_at(file.values, table.key) or []) or None
    changed = {key: value for key, value in values.items() if value != forms.value_at(file.values, key)}
    _save(visit, api.SETTINGS_SAVE, scope=visit["scope"], values=changed)
    return visit.done(f"Saved {file.path}.", "/settings", scope=visit["scope"])


@route("/settings/checks")
def checks(visit: Visit) -> Response:
    return visit.page("checks.html", file=visit.call(api.CHECKS_READ), forms=forms)


@route("/settings/checks", "POST")
def save_checks(visit: Visit) -> Response:
    _refuse_if_broken(file := visit.call(api.CHECKS_READ))
    entries = forms.CHECKS.entries(visit.form, file.checks)
    _save(visit, api.CHECKS_SAVE, checks=entries)
    return visit.done(f"Saved {file.path}.", "/settings/checks")


@route("/settings/checks/propose", "POST")
def propose_checks(visit: Visit) -> Response:
    found = visit.call(api.INIT).checks
    notice = "Proposed these from the project's files." if found else "Found no tests or linters to propose."
    return visit.done(notice, "/settings/checks")


@route("/settings/trust")
def review(visit: Visit) -> Response:
    shown = visit.call_unless(ErrorKind.NOTHING_TO_DO, api.TRUST, dry_run=True, environment=dict(os.environ))
    return visit.page("trust.html", shown=shown)


@route("/settings/trust", "POST")
def trust(visit: Visit) -> Response:
    if not visit["fingerprint"]:
        raise TurnbackError(ErrorKind.INVALID_PARAMS, "only what was shown can be trusted")
    visit.call(api.TRUST, fingerprint=visit["fingerprint"], environment=dict(os.environ))
    return visit.done("Trusted.", "/")


def _save(visit: Visit, method: api.Method[object], **params: object) -> None:
    try:
        visit.call(method, revision=visit["revision"], **params)
    except TurnbackError as error:
        raise forms.in_form_words(error) from error


def _refuse_if_broken(file: api.SettingsResult | api.ChecksResult) -> None:
    """A broken file reads as empty, and saving over that would drop what it holds."""
    for problem in file.problems:
        raise TurnbackError(ErrorKind.BAD_CONFIG, problem.message, "correct it in an editor")
