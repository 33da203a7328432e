"""Evidence packs: exporting and reading one, and the JSON routes."""

from contextlib import suppress

from starlette.responses import Response

from turnback import api, json_bytes
from turnback.client import Message
from turnback.console.routing import route
from turnback.console.visit import Visit
from turnback.protocol.errors import ErrorKind, TurnbackError


@route("/lineages/{id}/export", "POST")
def export(visit: Visit) -> Response:
    pack = export_lineage(visit)
    return visit.done(f"Exported to {pack.path}.", f"/lineages/{pack.lineage_id}")


@route("/lineages/{id}/EVIDENCE.md")
def evidence(visit: Visit) -> Response:
    pack = visit.call(api.EXPORT_READ, lineage=visit["id"])
    listed = visit.call(api.EXPORT_LIST, lineage=visit["id"]).lineages
    return visit.page(
        "evidence.html", pack=pack, is_outdated=any(each.export_status != "exported" for each in listed)
    )


@route("/api/lineages")
def lineages_as_json(visit: Visit) -> Response:
    return visit.json(_listing(visit))


@route("/api/lineages/{id}")
def lineage_as_json(visit: Visit) -> Response:
    return visit.json(listed_lineage(visit))


@route("/api/evidence-packs")
def packs_as_json(visit: Visit) -> Response:
    listing = _listing(visit)
    packs = list(map(_as_pack, listing.lineages))
    return visit.json({"evidence_packs": packs, "next_cursor": listing.next_cursor})


@route("/api/evidence-packs/{id}")
def pack_as_json(visit: Visit) -> Response:
    listed = listed_lineage(visit)
    pack: Message = _as_pack(listed) | {"ok": None, "faults": [], "evidence": None, "markdown": None}
    if listed.evidence_json_exists or listed.evidence_md_exists:
        read = visit.call(api.EXPORT_READ, lineage=listed.lineage_id)
        pack |= {"ok": read.ok, "faults": read.faults, "markdown": read.files.get("EVIDENCE.md")}
        with suppress(ValueError):  # It was altered, and `faults` says so.
            pack["evidence"] = json_bytes.loads(read.files.get("evidence.json", "").encode())
    return visit.json(pack)


@route("/api/evidence-packs/{id}/export", "POST")
def export_as_json(visit: Visit) -> Response:
    return visit.json(api.plain(export_lineage(visit)) | _as_pack(listed_lineage(visit)))


def _listing(visit: Visit) -> api.ExportListResult:
    return visit.call(api.EXPORT_LIST, limit=visit.number("limit"), cursor=visit["cursor"])


def listed_lineage(visit: Visit, lineage_id: str = "") -> api.ListedLineage:
    """The lineage with this id, or by default the one in the URL."""
    named = lineage_id or visit["id"].removeprefix("evidence_")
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


def export_lineage(visit: Visit) -> api.ExportResult:
    listed = listed_lineage(visit)
    return visit.call(api.EXPORT, target=listed.target, session=listed.session, title=listed.title)
