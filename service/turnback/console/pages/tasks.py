"""Tasks, lineages and their evidence packs: the pages, and the same as JSON."""

import os
from contextlib import suppress

from starlette.responses import Response

from turnback import api, json_bytes
from turnback.client import Message
from turnback.console.routing import route
from turnback.console.visit import Visit
from turnback.protocol.errors import ErrorKind, TurnbackError

_CARDS = 12


@route("/tasks")
def tasks(visit: Visit) -> Response:
    running = [task for task in visit.call(api.TASK_LIST).tasks if not task.final_status]
    return visit.page(
        "tasks.html",
        running=running,
        listing=visit.call(api.EXPORT_LIST, limit=_CARDS, cursor=visit["cursor"]),
        agents=visit.call(api.TASK_AGENTS, environment=dict(os.environ)).agents,
    )


@route("/tasks", "POST")
def start(visit: Visit) -> Response:
    task = visit.call(
        api.TASK_RUN,
        goal=visit["goal"].replace("\r\n", "\n").strip(),
        agent=visit["agent"],
        scope=[line.strip() for line in visit["scope"].splitlines() if line.strip()],
        worktree=bool(visit["worktree"]),
        findings=bool(visit["findings"]),
        max_iterations=visit.number("rounds"),
        environment=dict(os.environ),
        wait=False,
    )
    return visit.done(f"Started {task.id}.", f"/lineages/{task.lineage_id}")


@route("/lineages/{id}")
def lineage(visit: Visit) -> Response:
    # A task has no lineage in the listing until it has ended.
    task = visit.call_unless(ErrorKind.NOT_FOUND, api.TASK_SHOW, task=visit["id"])
    listed = None if task and not task.final_status else _listed(visit)
    return visit.page("lineage.html", lineage=listed, task=task, subject=task or listed)


@route("/lineages/{id}/cancel", "POST")
def cancel(visit: Visit) -> Response:
    task = visit.call(api.TASK_CANCEL, task=visit["id"])
    return visit.done("Cancelled. What it has written stays.", f"/lineages/{task.lineage_id}")


@route("/lineages/{id}/discard", "POST")
def discard(visit: Visit) -> Response:
    task = visit.call(api.TASK_DISCARD, task=visit["id"])
    return visit.done("Discarded its worktree.", f"/lineages/{task.lineage_id}")


@route("/lineages/{id}/export", "POST")
def export(visit: Visit) -> Response:
    pack = _export(visit)
    return visit.done(f"Exported to {pack.path}.", f"/lineages/{pack.lineage_id}")


@route("/lineages/{id}/EVIDENCE.md")
def evidence(visit: Visit) -> Response:
    return visit.page("evidence.html", pack=visit.call(api.EXPORT_READ, lineage=visit["id"]))


@route("/api/lineages")
def lineages_as_json(visit: Visit) -> Response:
    return visit.json(_listing(visit))


@route("/api/lineages/{id}")
def lineage_as_json(visit: Visit) -> Response:
    return visit.json(_listed(visit))


@route("/api/evidence-packs")
def packs_as_json(visit: Visit) -> Response:
    listing = _listing(visit)
    packs = list(map(_as_pack, listing.lineages))
    return visit.json({"evidence_packs": packs, "next_cursor": listing.next_cursor})


@route("/api/evidence-packs/{id}")
def pack_as_json(visit: Visit) -> Response:
    listed = _listed(visit)
    pack: Message = _as_pack(listed) | {"ok": None, "faults": [], "evidence": None, "markdown": None}
    if listed.evidence_json_exists or listed.evidence_md_exists:
        read = visit.call(api.EXPORT_READ, lineage=listed.lineage_id)
        pack |= {"ok": read.ok, "faults": read.faults, "markdown": read.files.get("EVIDENCE.md")}
        with suppress(ValueError):  # It was altered, and `faults` says so.
            pack["evidence"] = json_bytes.loads(read.files.get("evidence.json", "").encode())
    return visit.json(pack)


@route("/api/evidence-packs/{id}/export", "POST")
def export_as_json(visit: Visit) -> Response:
    return visit.json(api.plain(_export(visit)) | _as_pack(_listed(visit)))


def _listing(visit: Visit) -> api.ExportListResult:
    return visit.call(api.EXPORT_LIST, limit=visit.number("limit"), cursor=visit["cursor"])


def _listed(visit: Visit) -> api.ListedLineage:
    named = visit["id"].removeprefix("evidence_")
    found = visit.call(api.EXPORT_LIST, lineage=named).lineages if named else []
    if not found:
        message = f"there is no lineage {visit['id'][:64]!r}"
        raise TurnbackError(ErrorKind.NOT_FOUND, message, "`turnback export --list` lists them")
    return found[0]


def _as_pack(listed: api.ListedLineage) -> Message:
    return {
        "evidence_pack_id": f"evidence_{listed.lineage_id}",
        "lineage_id": listed.lineage_id,
        "goal": listed.goal,
        "final_status": listed.final_status,
        "stop_reason": listed.stop_reason,
        "export_status": listed.export_status,
        "evidence_json_exists": listed.evidence_json_exists,
        "evidence_md_exists": listed.evidence_md_exists,
        "exported_at": listed.exported_at,
        "path": listed.path,
    }


def _export(visit: Visit) -> api.ExportResult:
    listed = _listed(visit)
    return visit.call(api.EXPORT, target=listed.target, session=listed.session)
