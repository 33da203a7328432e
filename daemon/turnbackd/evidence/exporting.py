"""Exporting a lineage, and listing lineages with their exports. Never on the worker."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import asdict

from turnback.protocol.base import readable
from turnback.protocol.errors import TurnbackError
from turnback.protocol.evidence import ExportParams, ExportResult, ExportStatus, ListedLineage, ListedRound
from turnback.protocol.pack import key_id
from turnbackd.audit.findings import clean, digest
from turnbackd.evidence.building import PackContext, build_pack
from turnbackd.evidence.commit_lineage import names_commits
from turnbackd.evidence.keys import signing_key
from turnbackd.evidence.lineage import Lineage
from turnbackd.evidence.pack_folder import keep_if_accepted, prepare_packs_folder, write_pack
from turnbackd.evidence.scrubbing import scrubbed
from turnbackd.evidence.selection import PackSubject, recent, select
from turnbackd.evidence.summary import summary_of
from turnbackd.history.queries import History
from turnbackd.history.tasks import names_task
from turnbackd.paths import is_within
from turnbackd.recording.exports import Exported, latest_exports
from turnbackd.storage.records import Logged, format_time
from turnbackd.watching.coverage import PACKS_FOLDER
from turnbackd.workspace.worker import Worker


def export(
    worker: Worker, selection: PackSubject, lineage: Lineage, params: ExportParams, tools: Sequence[str]
) -> ExportResult:
    workspace, root = worker.opened.result(), worker.root
    shared = workspace.shared
    lineage.title = (params.title or "").strip() or lineage.title
    folder = os.path.realpath(params.out) if params.out else os.path.join(root, PACKS_FOLDER, lineage.id)
    relative = clean(os.path.relpath(folder, root)) if is_within(folder, root) else "."
    record = Exported(
        lineage=lineage.id,
        target=selection.target,
        session=selection.session,
        last_turn=_ends(lineage)[1],
        path=folder,
        ok=False,
        title=lineage.title and clean(lineage.title),
        state=_state(lineage),
    )
    try:
        key = signing_key(shared)
        pack = build_pack(
            lineage, PackContext(format_time(shared.clock()), relative, tools, params.max_items), key
        )
        if not params.out:
            prepare_packs_folder(root, shared.disk)
            if lineage.task_id and (lineage.is_superseded or lineage.final_status != "accepted"):
                keep_if_accepted(Path(folder), shared.disk)
        write_pack(pack.files, Path(folder), shared.disk)
        record.ok = True
    finally:
        # A failure to journal the export must not hide the pack, or the error that is being raised.
        worker.submit(lambda workspace: workspace.ledger.commit([record])).exception()
    return ExportResult(
        **asdict(pack.summary),
        path=readable(folder),
        files=sorted(pack.files),
        key_id=key_id(key.public_key()),
        next_action=clean(lineage.next_action),
    )


def listable(history: History, root: str, count: int) -> list[PackSubject]:
    """The latest sessions, wrapped commands and exported ranges. Tasks are listed apart."""
    found = {
        each.id: each
        for each in itertools.chain(_exported(history, root), itertools.islice(recent(history, root), count))
    }
    direct = (each for each in found.values() if not names_task(each.session or ""))
    return sorted(direct, key=lambda each: (-each.turns[-1].number, each.id))[:count]


def find(history: History, root: str, lineage_id: str) -> PackSubject | None:
    """One of those that `listable` gives, by its id."""
    every = itertools.chain(_exported(history, root), recent(history, root))
    return next(
        (each for each in every if each.id == lineage_id and not names_task(each.session or "")), None
    )


def as_listed(selection: PackSubject, raw: Lineage, exported: Logged[Exported] | None) -> ListedLineage:
    raw.title = (exported and exported.record.title) or raw.title
    lineage, was_cut = scrubbed(raw)
    folder, (first, last) = exported.record.path if exported else None, _ends(lineage)
    has_json, has_markdown = (
        bool(folder and os.path.isfile(os.path.join(folder, name)))
        for name in ("evidence.json", "EVIDENCE.md")
    )
    status: ExportStatus = "pending"
    if exported and (exported.record.failed_since or not exported.record.ok):
        status = "failed"
    elif (
        exported
        and has_json
        and has_markdown
        and exported.record.last_turn == last
        and exported.record.state in (None, _state(raw))
    ):
        status = "exported"
    return ListedLineage(
        **asdict(summary_of(lineage, truncated=was_cut)),
        target=selection.target,
        session=selection.session,
        first_turn=first,
        last_turn=last,
        updated_at=lineage.updated_at,
        next_action=lineage.next_action,
        task_state=lineage.task_state,
        direct_verification=lineage.sessions,
        rounds=[
            ListedRound(
                **asdict(each),
                acceptance_status=lineage.final_status if each.terminal else "needs_fix",
                final_recommended_next_action=lineage.next_action if each.terminal else each.next_action,
            )
            for each in lineage.rounds
        ],
        export_status=status,
        evidence_json_exists=has_json,
        evidence_md_exists=has_markdown,
        exported_at=exported.at if exported and exported.record.ok else None,
        path=folder and readable(folder),
    )


def _state(lineage: Lineage) -> str:
    return digest(
        lineage.final_status,
        lineage.stop_reason,
        # Not the commit's id, which changes when the pack itself is committed.
        lineage.base and lineage.content and (lineage.base, lineage.content.sha256),
        lineage.worktree.status,
        [(check.id, check.state) for check in lineage.checks],
        sorted((found.finding.fingerprint, found.is_rejected) for found in lineage.findings),
    )


def _ends(lineage: Lineage) -> tuple[str, str]:
    """The first and last turn, or empty names for a task that ended before its first."""
    return (lineage.turns[0], lineage.turns[-1]) if lineage.turns else ("", "")


def _exported(history: History, root: str) -> Iterator[PackSubject]:
    for _, _, record in latest_exports(history.database).values():
        # Its turns may have expired.
        with suppress(TurnbackError):
            if not names_commits(record.target):
                yield select(history, root, record.target, record.session)
