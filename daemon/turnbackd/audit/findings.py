"""From a hit to a finding, and from a finding to what clients see. No secret gets past here."""

import hashlib
import os
from typing import Any, NamedTuple

from turnback.protocol.audit import Action, FindingInfo, Judgement
from turnback.protocol.base import TurnId, exact_fields
from turnbackd.audit.records import Decided, Finding
from turnbackd.audit.rule import Hit, Rule
from turnbackd.text.secrets import redact

MESSAGE_LENGTH = 500
_PATH_LENGTH = 4096

FLAGGED = Rule(
    id="flagged",
    title="Flagged by the user",
    severity="medium",
    reason="The user raised it with `turnback flag`.",
    advice="Do what the user's note asks.",
)


class FindingTurn(NamedTuple):
    """The turn that a finding belongs to."""

    turn: TurnId | None
    agent: str | None = None
    session: str | None = None


class RecordedFinding(NamedTuple):
    """A finding as it stands now."""

    finding: Finding
    at: str
    decided: Decided | None = None
    # Why it blocks nothing, if it is known to have done no harm. Only `Harm.weigh` sets this.
    harmless: str | None = None

    @property
    def is_rejected(self) -> bool:
        return bool(self.decided and self.decided.decision == "reject")

    @property
    def info(self) -> FindingInfo:
        finding, call = self.finding, self.finding.found_in
        return FindingInfo(
            id=finding.id,
            at=self.at,
            turn=finding.turn,
            rule=finding.rule,
            severity=finding.severity,
            message=finding.message,
            advice=_naming(finding.turn, finding.advice),
            action=finding.action,
            line=finding.line,
            fingerprint=finding.fingerprint,
            decision=self.decided.decision if self.decided else None,
            decision_reason=self.decided.reason if self.decided else None,
            harmless=self.harmless,
            call=call.call if call else None,
            tool=call.tool if call else None,
            command=call.command if call else None,
            agent=finding.agent,
            session=finding.session,
            **_path_fields(finding.path),
        )


def _naming(turn: TurnId | None, advice: str) -> str:
    """Names the turn in the advice, since a bare `undo` may mean another turn by the time it is read."""
    return advice.replace("`turnback undo`", f"`turnback undo {turn}`") if turn else advice


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def path_key(hit: Hit, turn: TurnId | None) -> str:
    """One finding for each rule and path in a turn, however often the path is written."""
    return digest(hit.rule.id, turn, hit.path, None if hit.path else hit.message.split()[:1])


def make_finding(
    hit: Hit, key: str, subject: FindingTurn, action: Action = "record", **fields: Any
) -> Finding:
    """The finding for a hit, redacted, and with no id yet."""
    return Finding(
        id="",
        key=key,
        fingerprint=digest(hit.rule.id, hit.severity, hit.path, hit.message, hit.content),
        rule=hit.rule.id,
        severity=hit.severity,
        message=clean(hit.message),
        advice=clean(hit.rule.advice),
        action=action,
        path=_clean_path(hit.path),
        line=hit.line,
        is_loss_recorded=hit.is_loss_recorded,
        **subject._asdict(),
        **fields,
    )


def judgement_of(hit: Hit, action: Action) -> Judgement:
    return Judgement(
        rule=hit.rule.id,
        severity=hit.severity,
        message=clean(hit.message),
        advice=clean(hit.rule.advice),
        action=action,
        line=hit.line,
        **_path_fields(_clean_path(hit.path)),
    )


def clean(text: str, limit: int = MESSAGE_LENGTH) -> str:
    return redact(text, limit).text.encode(errors="replace").decode()


def _clean_path(path: str | None) -> str | None:
    """A path that comes from a command may hold anything."""
    if path is None:
        return None
    path = redact(path, _PATH_LENGTH).text
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        return clean(path, _PATH_LENGTH)
    return path


def _path_fields(path: str | None) -> dict[str, Any]:
    return {"path": None} if path is None else exact_fields("path", path)
