"""`init`, `trust` and `verify`."""

import asyncio
import hashlib
import os
from pathlib import Path

import msgspec

from turnback.protocol.base import Problem
from turnback.protocol.checks import (
    InitParams,
    InitResult,
    TrustParams,
    TrustResult,
    VerifyParams,
    VerifyResult,
)
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.checks.manifest import MANIFEST_FILES, SELECTIONS, Check, find_manifest, read_manifest
from turnbackd.checks.proposal import as_toml, propose
from turnbackd.checks.records import Trusted
from turnbackd.checks.script_trust import changed_scripts, pinned, script_infos
from turnbackd.checks.scripts import scripts_of
from turnbackd.checks.trust import toolchain_variables
from turnbackd.git.repository import project_root
from turnbackd.recording.check_results import Survey
from turnbackd.server.request import Request
from turnbackd.server.table import method
from turnbackd.sessions.check_calls import for_client
from turnbackd.storage.disk import trying_to
from turnbackd.verify.running import run_checks
from turnbackd.workspace.access import do
from turnbackd.workspace.health import as_problem
from turnbackd.workspace.writer import WorkspaceWriter


@method("init", user_only="write the checks that verify its own work")
async def init(request: Request, params: InitParams) -> InitResult:
    worker, shared = await request.find(params.workspace), request.services.shared

    def write() -> InitResult:
        root = worker.root if worker else project_root(os.path.realpath(params.workspace))
        if (existing := find_manifest(root)) and not params.dry_run:
            hint = "edit it, or see what would be proposed with `turnback init --dry-run`"
            raise TurnbackError(ErrorKind.REFUSED, f"{existing} exists already, and is left as it is", hint)
        checks, left_out = propose(Path(root), params.search_path or os.environ.get("PATH", os.defpath))
        content, file = as_toml(checks, left_out), Path(root, MANIFEST_FILES[0])
        if not params.dry_run:
            with trying_to(f"write {file}"):
                file.parent.mkdir(exist_ok=True)
                shared.disk.create(file, [content.encode()], 0o644)
        limits = shared.settings().current.verification
        infos = [check.info(limits) for check in checks]
        return InitResult(
            path=str(file), checks=infos, content=content, written=not params.dry_run, left_out=left_out
        )

    return await asyncio.to_thread(write)


@method("trust", user_only="trust a project's checks or settings")
async def trust(request: Request, params: TrustParams) -> TrustResult:
    worker = await request.on_disk(params.workspace, request.registry.watch_project)
    await request.until_ready(worker)
    return await do(worker, lambda workspace: _trust(workspace, params))


def _trust(workspace: WorkspaceWriter, params: TrustParams) -> TrustResult:
    workspace.catch_up()
    manifest, settings, checking = read_manifest(workspace.root), workspace.settings, workspace.checks
    if settings.error:
        raise settings.error
    environment, refused = toolchain_variables(params.environment or os.environ)
    values, earlier = settings.project_values, workspace.trusted
    checks, places = manifest.checks if manifest else (), workspace.auditing.policy().places
    scripts = scripts_of(checks, places)
    trusted = Trusted(
        manifest=manifest.fingerprint if manifest else None,
        settings=settings.project_fingerprint,
        environment=environment,
        scripts=pinned(scripts, workspace.root),
    )
    if not (manifest or values):
        message = f"there is nothing to trust: {workspace.root} has neither checks nor settings of its own"
        raise TurnbackError(ErrorKind.NOTHING_TO_DO, message, "`turnback init` proposes checks")
    parts = (trusted.manifest, trusted.settings, *(script.digest for script in scripts))
    fingerprint = hashlib.sha256(ascii(parts).encode()).hexdigest()
    if params.fingerprint not in (None, fingerprint):
        message = "the files changed after they were shown; nothing was trusted"
        raise TurnbackError(ErrorKind.STALE, message, "run `turnback trust` again")
    if not params.dry_run:
        checking.trust(trusted)
    now, limits = workspace.trusted, settings.current.verification
    warnings = [f"checks run without {name}, which seems to hold a secret" for name in refused]
    warnings += [
        f"`files` of the check {check.id} matches no file, so no edit makes it stale"
        for check in checks
        if check.files and not checking.inputs.matches_any(check)
    ]
    return TrustResult(
        workspace=workspace.root,
        fingerprint=fingerprint,
        trusted=(now.manifest, now.settings) == parts[:2] and not changed_scripts(scripts, now.scripts),
        manifest=manifest.path if manifest else None,
        # Unmasked: nothing that will run may be hidden from the one who accepts it.
        checks=[msgspec.structs.replace(check.info(limits), command=check.command) for check in checks],
        scripts=list(script_infos(checks, scripts, earlier.scripts, places, workspace.store.read)),
        settings=msgspec.to_builtins(values),
        environment=environment,
        problems=[Problem(kind=ErrorKind.BAD_CONFIG, message=warning) for warning in warnings],
    )


@method("verify")
async def verify(request: Request, params: VerifyParams) -> VerifyResult:
    def look(workspace: WorkspaceWriter) -> tuple[Survey, list[str]]:
        found = workspace.checks.survey()
        return found, [each.check.id for each in found.checks if workspace.checks.is_relevant(each)]

    worker = await request.ready_worker(params.workspace)
    workspace = worker.opened.result()
    survey, relevant = await do(worker, look)
    manifest, limits = survey.manifest, workspace.settings.current.verification
    if manifest.refusal and (manifest.state == "invalid" or not params.status):
        raise manifest.refusal
    names = list(dict.fromkeys(params.checks)) or ["recommended"]
    wanted = _wanted(names, manifest.checks, relevant)
    fresh = {each.check.id for each in survey.checks if each.is_fresh and names == ["recommended"]}
    due = [] if params.status else [check_id for check_id in wanted if check_id not in fresh]
    limitation = manifest.limitation or (None if wanted else "no check is relevant to what has changed")
    is_agent = request.calling_agent() is not None
    if is_agent and len(due) > limits.max_agent_checks:
        limitation = f"an agent may run {limits.max_agent_checks} checks in one request"
        if names[0] not in SELECTIONS:
            raise TurnbackError(ErrorKind.LIMIT, f"{limitation}; nothing was run", "name fewer")
        due.sort(key={each.check.id: each.is_fresh for each in survey.checks}.__getitem__)
        due, left = due[: limits.max_agent_checks], due[limits.max_agent_checks :]
        limitation += f"; not run: {', '.join(left)}"
    if due:
        survey = await for_client(
            request, lambda caller: run_checks(worker, due, caller), live=params.progress and not is_agent
        )

    def describe() -> VerifyResult:
        checks = [
            each.status(workspace.store, limits, relevant=each.check.id in relevant, ran=each.check.id in due)
            for each in survey.checks
            if names[0] in SELECTIONS or each.check.id in wanted
        ]
        passed = {check.id for check in checks if check.state == "passed"}
        return VerifyResult(
            workspace=workspace.root,
            manifest=survey.manifest.path,
            manifest_state=survey.manifest.state,
            checks=checks,
            unmet=[check_id for check_id in wanted if check_id not in passed],
            running=workspace.running_check,
            limitation=survey.manifest.limitation or limitation,
            problems=[as_problem(error)] if (error := workspace.settings.error) else [],
        )

    return await asyncio.to_thread(describe)


def _wanted(names: list[str], checks: tuple[Check, ...], relevant: list[str]) -> list[str]:
    known = [check.id for check in checks]
    if names in (["all"], ["recommended"]):
        return known if names == ["all"] else relevant
    for name in names:
        if name in SELECTIONS:
            raise TurnbackError(ErrorKind.INVALID_PARAMS, f"`{name}` cannot be combined with other names")
        if name not in known:
            hint = f"name checks by id: {', '.join(known)}" if known else "`turnback init` proposes checks"
            raise TurnbackError(ErrorKind.NOT_FOUND, f"there is no check {name[:64]!r}", hint)
    return names
