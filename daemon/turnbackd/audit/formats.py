"""Findings for other tools: SARIF 2.1.0, and the lines of dsh-time-travel's `audit-log.jsonl`."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from turnback.protocol import VERSION
from turnback.protocol.base import readable
from turnbackd.audit.catalogue import RULES
from turnbackd.audit.findings import RecordedFinding

_SARIF_LEVELS = {"info": "note", "low": "note", "medium": "warning", "high": "error", "critical": "error"}
_SARIF_TEXT_LENGTH = 1024
_LOG_SEVERITIES = {
    "info": "info",
    "low": "info",
    "medium": "warn",
    "high": "critical",
    "critical": "critical",
}
_LOG_KINDS = {"write": "fs-write", "delete": "fs-delete", "http": "http"}


def sarif(findings: Sequence[RecordedFinding], root: str | None, prefix: str = "") -> dict[str, Any]:
    """With all that GitHub requires. `prefix` leads from the repository's top to the workspace.

    Without the workspace's `root`, nothing in it tells of this machine.
    """
    rules = {
        rule_id: _sarif_rule(
            rule_id,
            "; ".join(rule.title for rule in variants),
            " ".join(rule.reason for rule in variants),
            " ".join(rule.advice for rule in variants),
        )
        for rule_id, variants in RULES.items()
    }
    for finding, *_ in findings:
        rules.setdefault(
            finding.rule, _sarif_rule(finding.rule, finding.rule, finding.message, finding.advice)
        )
    run: dict[str, Any] = {
        "tool": {"driver": {"name": "Turnback", "version": VERSION, "rules": list(rules.values())}},
        "results": [_sarif_result(found, prefix, is_local=root is not None) for found in findings],
    }
    if root is not None:
        top = Path(f"{root}/".removesuffix(prefix))
        run["originalUriBaseIds"] = {"WORKSPACE": {"uri": top.as_uri().rstrip("/") + "/"}}
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _sarif_rule(rule_id: str, title: str, reason: str, advice: str) -> dict[str, Any]:
    texts = {"shortDescription": title, "fullDescription": reason, "help": advice}
    return {"id": rule_id} | {
        name: {"text": text[:_SARIF_TEXT_LENGTH] or title} for name, text in texts.items()
    }


def _sarif_result(found: RecordedFinding, prefix: str, *, is_local: bool) -> dict[str, Any]:
    finding, decided = found.finding, found.decided
    path, line = finding.path or "", finding.line or 1
    # Code scanning services refuse a result with no location, so one about a command is put at the root.
    artifact = {"uri": quote(os.fsencode(prefix + path)) if path[:1] not in ("", "/") else "."}
    if is_local:
        artifact = {"uri": Path(path).as_uri()} if path[:1] == "/" else artifact | {"uriBaseId": "WORKSPACE"}
    region = {"startLine": line, "startColumn": 1, "endLine": line, "endColumn": 1}
    result = {
        "ruleId": finding.rule,
        "level": _SARIF_LEVELS[finding.severity],
        "message": {"text": finding.message},
        "locations": [{"physicalLocation": {"artifactLocation": artifact, "region": region}}],
        "partialFingerprints": {
            # The only one that GitHub reads. It holds no line number or turn, so an alert outlasts both.
            "primaryLocationLineHash": f"{finding.fingerprint}:1",
            "turnback/v1": finding.fingerprint,
        },
        "properties": {
            "id": finding.id,
            "severity": finding.severity,
            "turn": finding.turn,
            "decision": decided and decided.decision,
        },
    }
    if decided and decided.decision == "reject":
        result["suppressions"] = [
            {"kind": "external", "status": "accepted", "justification": decided.reason or ""}
        ]
    return result


def log_lines(
    findings: Iterable[RecordedFinding], failed: Callable[[RecordedFinding], bool | None]
) -> list[dict[str, Any]]:
    """One line for each call, and one for each path of a turn that changed with no call naming it."""
    lines: dict[object, dict[str, Any]] = {}
    for found in findings:
        finding, call = found.finding, found.finding.found_in
        group = call.begin if call else (finding.turn, finding.path)
        if group not in lines:
            kind = call.kind if call else "delete" if finding.deleted else "write"
            lines[group] = {
                "at": found.at,
                "turnId": finding.turn or "",
                "sessionId": finding.session or "",
                "callId": call.call if call else "",
                "toolName": call.tool if call else "turnback",
                "kind": _LOG_KINDS.get(kind, "bash"),
                "isError": bool(failed(found)),
                "hits": [],
                **({"command": call.command} if call and call.command else {}),
            }
        if finding.path:
            lines[group].setdefault("path", readable(finding.path))
        hit = {
            "ruleId": finding.rule,
            "severity": _LOG_SEVERITIES[finding.severity],
            "message": finding.message,
        }
        lines[group]["hits"].append(hit)
    return list(lines.values())
