"""`doctor`: the daemon's half of the diagnosis."""

import asyncio

from turnback.protocol.doctor import Diagnosis, DoctorParams, DoctorResult
from turnbackd.recording.hook_trail import drop_problems
from turnbackd.server.request import Request, Services
from turnbackd.server.table import method
from turnbackd.workspace.access import catch_up, do
from turnbackd.workspace.health import failures_of, summary_of
from turnbackd.workspace.registry import MAX_WORKSPACES
from turnbackd.workspace.worker import Worker


@method("doctor")
async def doctor(request: Request, params: DoctorParams) -> DoctorResult:
    from turnbackd.maintenance import diagnosis  # Start-up need not pay for it.

    worker = await request.find(params.workspace)
    if worker:
        await catch_up(worker)
    if worker and worker.workspace and worker.workspace.captured.has_tree:
        found = await do(worker, diagnosis.of_checks)
    else:
        message = "checks are looked at only in a folder that is protected"
        found = [diagnosis.diagnosis("checks", "warning", message, "run `turnback watch` in your project")]
    found += await asyncio.to_thread(_of_the_rest, request.services, worker, params.workspace)
    return DoctorResult(ok=all(each.status != "problem" for each in found), diagnoses=found)


def _of_the_rest(services: Services, worker: Worker | None, folder: str | None) -> list[Diagnosis]:
    from turnbackd.maintenance import diagnosis

    locations, workers = services.shared.locations, services.registry.workers()
    workspace = worker.workspace if worker else None
    settings = workspace.settings if workspace else services.shared.settings(folder)
    found = [
        *(
            diagnosis.diagnosis("agents", "warning", each.message, each.hint)
            for each in drop_problems(locations)
        ),
        *diagnosis.of_settings(settings, locations),
        *diagnosis.of_store(services.maintenance, locations.state_dir),
        *diagnosis.of_inotify([each.workspace for each in workers if each.workspace]),
        *([diagnosis.of_watching(workspace), diagnosis.of_observing(workspace)] if workspace else []),
    ]
    telemetry, unsent = services.telemetry.status()
    found += [diagnosis.diagnosis("environment", "problem", each.message, each.hint) for each in unsent]
    if telemetry and not unsent:
        found.append(diagnosis.diagnosis("environment", "ok", f"telemetry goes to {telemetry.endpoint}"))
    if len(workers) >= MAX_WORKSPACES:
        message = f"{len(workers)} workspaces are awake, which is the limit, so no new project is protected"
        hint = "`turnback status --all` lists them, and `turnback unwatch DIR` lets one go"
        found.append(diagnosis.diagnosis("environment", "problem", message, hint))
    for each in workers:
        # That some other worktree has just been removed is no fault.
        if (each is worker or summary_of(each).state != "deleted") and (errors := failures_of(each)):
            found.append(diagnosis.failure("environment", errors[0]))
            found[-1].message = f"{each.root} is not being recorded: {errors[0]}"
        if each.workspace and each.workspace.journal.damage:
            message = f"the journal of {each.root} is damaged"
            found.append(diagnosis.diagnosis("environment", "problem", message, "run `turnback fsck --all`"))
    return found
