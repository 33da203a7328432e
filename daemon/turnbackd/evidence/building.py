"""From a lineage to the bytes of a pack's files. Pure."""

import hashlib
import platform
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from turnback.protocol import VERSION
from turnback.protocol.audit import SEVERITIES
from turnback.protocol.evidence import LineageSummary
from turnback.protocol.pack import ENVELOPE_FILE, seal
from turnback.protocol.tasks import Routing
from turnbackd.audit.formats import sarif
from turnbackd.evidence import documents
from turnbackd.evidence.lineage import FileChange, Lineage, is_standing
from turnbackd.evidence.markdown import as_markdown
from turnbackd.evidence.scrubbing import scrubbed
from turnbackd.evidence.summary import risks_of, summary_of, verifications_of
from turnbackd.text.secret_rules import Category

LISTED_FILES = 1000
LISTED_FINDINGS = 200
_SCHEMA_EPOCH = "evidence-pack-v2"
_TOOL_PROFILE = "turnback"
_OMITTED = [
    "file contents and diffs",
    "the output of checks and commands",
    "prompts, but for the start of the first, and the agent's replies",
    "secrets, and the hashes of files that hold one",
]
_REASONS = {
    Category.PRIVATE_KEY: "a private key",
    Category.BEARER_TOKEN: "a token in an authorization header",
    Category.NPM_TOKEN: "an npm token",
    Category.CREDENTIAL_ASSIGNMENT: "a value given to a password, token or key",
    Category.KNOWN_TOKEN_FORMAT: "a word in the form of a token",
}


class PackContext(NamedTuple):
    generated_at: str
    # Of the pack's folder, relative to the workspace; "." if it is elsewhere.
    path: str
    # The daemon's methods.
    tools: Sequence[str]
    max_items: int = 12


class Pack(NamedTuple):
    files: dict[str, bytes]
    summary: LineageSummary


def build_pack(raw: Lineage, context: PackContext, key: Ed25519PrivateKey) -> Pack:
    lineage, was_cut = scrubbed(raw)
    gravest = sorted(
        lineage.findings, key=lambda found: SEVERITIES.index(found.finding.severity), reverse=True
    )
    lineage = replace(lineage, findings=sorted(gravest, key=is_standing, reverse=True))
    lists: list[Sequence[object]] = [lineage.rounds, lineage.sessions, lineage.warnings, lineage.errors]
    lists += [
        lineage.unseen,
        *(side for each in lineage.rounds for side in (each.fail_checks, each.warn_checks)),
    ]
    summary = summary_of(lineage, truncated=was_cut or max(map(len, lists)) > context.max_items)
    largest = sorted(lineage.files, key=lambda file: -sum(file.lines or ()))[:LISTED_FILES]
    listed = sorted(largest, key=lambda file: file.path)
    diffstat, evidence = _diffstat(lineage, listed), _evidence(lineage, summary, context)
    contents = {
        "evidence.json": evidence,
        "risk.json": risks_of(lineage),
        "verify.json": verifications_of(lineage),
        "diffstat.json": diffstat,
        "lineage.json": summary,
        "attestation.json": _attestation(lineage, context),
        "redactions.json": _redactions(lineage),
        "findings.sarif": _sarif(lineage),
    }
    files = {name: msgspec.json.format(msgspec.json.encode(each)) + b"\n" for name, each in contents.items()}
    files["EVIDENCE.md"] = as_markdown(lineage, evidence, diffstat).encode()
    predicate = msgspec.to_builtins(_predicate(lineage, listed, context))
    return Pack(files | {ENVELOPE_FILE: seal(files, predicate, key)}, summary)


def _diffstat(lineage: Lineage, listed: Sequence[FileChange]) -> documents.Diffstat:
    counts = [file.lines for file in lineage.files if file.lines]
    return documents.Diffstat(
        files=[
            documents.FileStat(
                path=file.path,
                old_path=file.old_path or msgspec.UNSET,
                status=file.status,
                additions=file.lines[0] if file.lines else 0,
                deletions=file.lines[1] if file.lines else 0,
                binary=file.lines is None,
                task_id=lineage.task_id,
            )
            for file in listed
        ],
        count=len(lineage.files),
        totals=documents.Totals(sum(added for added, _ in counts), sum(deleted for _, deleted in counts)),
        truncated=len(listed) < len(lineage.files),
    )


def _evidence(lineage: Lineage, summary: LineageSummary, context: PackContext) -> documents.Evidence:
    most = context.max_items
    rounds = [
        msgspec.structs.replace(
            each, fail_checks=each.fail_checks[:most], warn_checks=each.warn_checks[:most]
        )
        for each in lineage.rounds[-most:]
    ]
    detail = documents.LineageDetail(
        lineage_id=lineage.id,
        goal=lineage.goal,
        repo_path=".",
        created_at=lineage.created_at,
        updated_at=lineage.updated_at,
        final_status=lineage.final_status,
        stop_reason=lineage.stop_reason,
        next_action=lineage.next_action,
        tasks=documents.Tasks(
            main=lineage.task_id,
            fix=[each.task_id for each in rounds if each.role == "fix_tests"],
            cleanup=[each.task_id for each in rounds if each.role == "cleanup"],
            direct_sessions=lineage.sessions[-most:],
        ),
        worktree=lineage.worktree,
        agent_routing=lineage.routing or _chosen_by_user(lineage.agent),
        verification=summary.verification,
        rounds=rounds,
        warnings=lineage.warnings[:most],
        errors=lineage.errors[:most],
        truncated=summary.truncated,
    )
    names = {name: f"{name}.json" for name in documents.FileNames.__struct_fields__}
    return documents.Evidence(
        evidence_pack_id=f"evidence_{lineage.id}",
        lineage_id=lineage.id,
        generated_at=context.generated_at,
        path=context.path,
        files=documents.FileNames(**names | {"json": "evidence.json", "markdown": "EVIDENCE.md"}),
        lineage=detail,
        policy=documents.PackPolicy(
            valid=not lineage.policy_issues, issue_count=lineage.policy_issues, release_readiness=None
        ),
        catalog=documents.Catalog(
            server_version=VERSION,
            schema_epoch=_SCHEMA_EPOCH,
            tool_profile=_TOOL_PROFILE,
            tool_count=len(context.tools),
            tool_manifest_sha256=hashlib.sha256("\n".join(sorted(context.tools)).encode()).hexdigest(),
        ),
        not_seen=lineage.unseen[:most],
        review=documents.ReviewShare(kept_lines=lineage.kept_lines, unreviewed_lines=lineage.unreviewed_lines)
        if lineage.kept_lines or lineage.unreviewed_lines
        else msgspec.UNSET,
        omitted=_OMITTED,
        next_action=lineage.next_action,
        bounded=True,
    )


def _attestation(lineage: Lineage, context: PackContext) -> documents.Attestation:
    return documents.Attestation(
        patchwarden_version=None,
        node_version=None,
        package_version=VERSION,
        turnback_version=VERSION,
        python_version=platform.python_version(),
        commit=lineage.commit[:7] if lineage.commit else "unknown",
        os=documents.System(sys.platform, platform.machine()),
        tool_profile=_TOOL_PROFILE,
        schema_epoch=_SCHEMA_EPOCH,
        generated_at=context.generated_at,
    )


def _redactions(lineage: Lineage) -> documents.Redactions:
    entries = []
    for category, reason in _REASONS.items():
        sources = {
            str(source): counts[category] for source, counts in lineage.redactions.items() if counts[category]
        }
        if count := sum(sources.values()):
            entries.append(
                documents.Redaction(category=category, reason=reason, count=count, by_source=sources)
            )
    return documents.Redactions(
        redactions=entries,
        total_redacted=sum(entry.count for entry in entries),
        bounded=True,
        note="Only kinds and counts are given. A secret counts once for each place in which it was met.",
    )


def _sarif(lineage: Lineage) -> dict[str, Any]:
    """GitHub ignores `suppressions`, so rejected findings are left out. EVIDENCE.md has them."""
    standing = list(filter(is_standing, lineage.findings))
    document = sarif(standing[:LISTED_FINDINGS], None, lineage.prefix)
    document["runs"][0]["properties"] = {"count": len(standing), "truncated": len(standing) > LISTED_FINDINGS}
    return document


def _predicate(lineage: Lineage, listed: Sequence[FileChange], context: PackContext) -> documents.Predicate:
    turns = lineage.turns
    return documents.Predicate(
        lineage_id=lineage.id,
        final_status=lineage.final_status,
        generated_at=context.generated_at,
        journal=documents.Span(
            first_turn=turns[0] if turns else None,
            last_turn=turns[-1] if turns else None,
            turns=len(turns),
            **lineage.journal._asdict(),
        ),
        changes=[
            documents.FileHashes(
                path=file.path, before=file.before, after=file.after, withheld=file.is_sensitive
            )
            for file in listed
        ],
        title=lineage.title,
        commit=lineage.commit,
        agents=lineage.agents,
        content=lineage.content,
        change_count=len(lineage.files),
        truncated=len(listed) < len(lineage.files),
    )


def _chosen_by_user(agent: str | None) -> Routing | None:
    if agent is None:
        return None
    return Routing(requested_agent=agent, selected_agent=agent, reason="chosen by the user", fallback=False)
