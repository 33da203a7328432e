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
_LOG_SEVERITIES = {
    "info": "info",
    "low": "info",
    "medium": "warn",
    "high": "critical",
    "critical": "critical",
}
_LOG_KINDS = {"write": "fs-write", "delete": "fs-delete", "http": "http"}


def sarif(root: str, findings: Sequence[RecordedFinding]) -> dict[str, Any]:
    described = [
        {
            "id": rule_id,
            "shortDescription": {"text": "; ".join(rule.title for rule in sides)},
            "fullDescription": {"text": " ".join(rule.reason for rule in sides)},
            "help": {"text": " ".join(rule.advice for rule in sides)},
        }
        for rule_id, sides in RULES.items()
    ]
    run = {
        "tool": {"driver": {"name": "Turnback", "version": VERSION, "rules": described}},
        "originalUriBaseIds": {"WORKSPACE": {"uri": Path(root).as_uri() + "/"}},
        "results": [_sarif_result(found) for found in findings],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _sarif_result(found: RecordedFinding) -> dict[str, Any]:
    finding, _, decided = found
    path = finding.path or "."
    # Code scanning services refuse a result with no location, so one about a command is put at the root.
    artifact = {"uri": quote(os.fsencode(path)), "uriBaseId": "WORKSPACE"}
    location: dict[str, Any] = {
        "artifactLocation": {"uri": Path(path).as_uri()} if path[0] == "/" else artifact
    }
    if finding.line:
        location["region"] = {"startLine": finding.line}
    result = {
        "ruleId": finding.rule,
        "level": _SARIF_LEVELS[finding.severity],
        "message": {"text": finding.message},
        "locations": [{"physicalLocation": location}],
        "partialFingerprints": {"turnback/v1": finding.fingerprint},
        "properties": {
            "id": finding.id,
            "severity": finding.severity,
            "turn": finding.turn,
            "decision": decided and decided.decision,
        },
    }
    if decided and decided.decision == "reject":
        result["suppressions"] = [{"kind": "external", "status": "accepted", "justification": decided.reason}]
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
