"""`settings.read`, `settings.save`, `allow`, `checks.read` and `checks.save`."""

import os
from collections.abc import Iterable
from typing import Any, get_args

import msgspec

from turnback.protocol.base import WorkspaceParams, readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.settings import (
    AllowParams,
    AllowResult,
    ChecksResult,
    ChecksSaveParams,
    RuleInfo,
    SettingsReadParams,
    SettingsResult,
    SettingsSaveParams,
    SettingsScope,
)
from turnbackd.audit.calls.verdict import allowances_for
from turnbackd.audit.catalogue import RULES
from turnbackd.audit.own_rules import allowance_to_lose
from turnbackd.checks.manifest import MANIFEST_FILES, checks_in
from turnbackd.server.request import Request
from turnbackd.server.table import method
from turnbackd.settings.document import Key, bad_config, read_toml, values_in
from turnbackd.settings.model import USERS_OWN_TABLES, RuleId
from turnbackd.settings.warnings import warnings_about
from turnbackd.shell.effects import effects_of
from turnbackd.shell.places import real_spellings
from turnbackd.workspace.access import do
from turnbackd.workspace.editable_file import EditableFile
from turnbackd.workspace.health import as_problem
from turnbackd.workspace.writer import WorkspaceWriter


@method("settings.read")
async def read_settings(request: Request, params: SettingsReadParams) -> SettingsResult:
    worker = await request.ready_worker(params.workspace)
    return await do(worker, lambda workspace: _settings(workspace, params.scope))


@method("settings.save", user_only="change settings")
async def save_settings(request: Request, params: SettingsSaveParams) -> SettingsResult:
    def save(workspace: WorkspaceWriter) -> SettingsResult:
        def check(document: dict[str, Any]) -> None:
            values = values_in(document, file.path)
            saved = {key: values[key] for key in values if _is_among(key, params.values)}
            for warning in warnings_about(saved, workspace.settings.custom_rules):
                raise bad_config(file.path, warning)

        file = _settings_file(workspace, params.scope)
        file.save(params.revision, params.values, check)
        return _settings(workspace, params.scope)

    for table in USERS_OWN_TABLES:
        # These tables take effect at once, with no `trust` step that would show them first.
        if any(key.partition(".")[0] == table for key in params.values):
            message = f"`{table}` cannot be saved from here"
            raise TurnbackError(ErrorKind.REFUSED, message, "edit your config.toml")
    return await do(await request.ready_worker(params.workspace), save)


@method("allow", user_only="allow what the audit stops")
async def allow(request: Request, params: AllowParams) -> AllowResult:
    worker = await request.on_disk(params.workspace, request.registry.watch_project)
    await request.until_ready(worker)

    def save(workspace: WorkspaceWriter) -> AllowResult:
        workspace.catch_up()
        settings, policy = workspace.settings, workspace.auditing.policy()
        if settings.error:
            raise settings.error
        if settings.withheld:
            message = "the project has settings that are not trusted, and this would trust them too"
            raise TurnbackError(ErrorKind.REFUSED, message, "run `turnback trust` first")
        script = effects_of(
            params.command, params.cwd or params.workspace, policy.places, request.environment
        ).script
        wanted = allowances_for(script, policy) if script else []
        wanted += [allowance_to_lose(real_spellings(path)[0]) for path in params.lose]
        if not wanted:
            message = "nothing to allow: no rule stops one of its commands"
            raise TurnbackError(ErrorKind.NOTHING_TO_DO, message, "`turnback explain` shows the verdict")
        entries = msgspec.json.decode(msgspec.json.encode(wanted))
        added = [{key: value for key, value in each.items() if value} for each in entries]
        file = _settings_file(workspace, "project")
        revision, earlier = file.revision, read_toml(file.path).get("audit", {}).get("allow", [])
        file.save(
            revision, {"audit.allow": [*earlier, *added]}, lambda document: values_in(document, file.path)
        )
        workspace.checks.trust(
            msgspec.structs.replace(workspace.trusted, settings=settings.project_fingerprint)
        )
        return AllowResult(path=readable(str(file.path)), allowances=added)

    return await do(worker, save)


@method("checks.read", user_only="read the checks unredacted")
async def read_checks(request: Request, params: WorkspaceParams) -> ChecksResult:
    return await do(await request.ready_worker(params.workspace), _checks)


@method("checks.save", user_only="write the checks that verify its own work")
async def save_checks(request: Request, params: ChecksSaveParams) -> ChecksResult:
    def save(workspace: WorkspaceWriter) -> ChecksResult:
        def check(document: dict[str, Any]) -> None:
            try:
                checks_in(document, is_foreign=False)
            except ValueError as error:
                raise bad_config(file.path.relative_to(workspace.root), str(error)) from error

        file = EditableFile(workspace, MANIFEST_FILES[0], read_from=MANIFEST_FILES[1])
        checks = [{key: value for key, value in each.items() if value is not None} for each in params.checks]
        values: dict[str, Any] = {"checks": checks or None}
        if not checks and os.path.lexists(os.path.join(workspace.root, MANIFEST_FILES[1])):
            # With nothing to write there would be no file, and the other tool's checks would stay.
            values["version"] = 1
        file.save(params.revision, values, check)
        return _checks(workspace)

    return await do(await request.ready_worker(params.workspace), save)


def _is_among(key: Key, dotted: Iterable[str]) -> bool:
    return any(f"{'.'.join(key)}.".startswith(f"{name}.") for name in dotted)


def _settings_file(workspace: WorkspaceWriter, scope: SettingsScope) -> EditableFile:
    return EditableFile(workspace, ".turnback/config.toml" if scope == "project" else None)


def _settings(workspace: WorkspaceWriter, scope: SettingsScope) -> SettingsResult:
    workspace.catch_up()
    # The revision is taken first, so an edit in between makes it stale rather than wrong.
    file = _settings_file(workspace, scope)
    result = SettingsResult(
        path=readable(str(file.path)),
        revision=file.revision,
        values={},
        withheld=workspace.settings.withheld,
        rules=[RuleInfo(id=name, titles=[side.title for side in RULES[name]]) for name in get_args(RuleId)],
    )
    try:
        document = read_toml(file.path)
        result.slips = list(warnings_about(values_in(document, file.path), workspace.settings.custom_rules))
        result.values = {key: value for key, value in document.items() if key not in USERS_OWN_TABLES}
    except TurnbackError as error:
        result.problems.append(as_problem(error))
    return result


def _checks(workspace: WorkspaceWriter) -> ChecksResult:
    file = EditableFile(workspace, MANIFEST_FILES[0], read_from=MANIFEST_FILES[1])
    manifest = workspace.manifest()
    if manifest.path == MANIFEST_FILES[0] and manifest.state != "invalid":
        checks = read_toml(file.path).get("checks", [])
    else:
        checks = msgspec.to_builtins(manifest.checks)
    return ChecksResult(
        path=readable(str(file.path)),
        revision=file.revision,
        manifest_state=manifest.state,
        checks=list(checks),
        read_from=manifest.path if manifest.path != MANIFEST_FILES[0] else None,
        problems=[as_problem(manifest.refusal)] if manifest.refusal and manifest.state == "invalid" else [],
    )
