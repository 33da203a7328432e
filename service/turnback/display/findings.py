"""How findings are shown."""

from collections.abc import Sequence

from turnback import api
from turnback.display.terminal import Lines, Styled, Text, table
from turnback.display.turns import SEVERITY_STYLES, shown_path
from turnback.display.words import one_line

# As in the protocol, whose module is too slow to import for `--help`.
SEVERITIES = tuple(SEVERITY_STYLES)
DECIDED = {"approve": "confirmed", "reject": "dismissed", "defer": "deferred"}
# The command's words for the protocol's. People would take `approve` to mean the change, where it means the
# finding.
DECISIONS = {"confirm": "approve", "dismiss": "reject", "defer": "defer"}
_STOPPED = {"ask": "asked", "deny": "denied"}


def finding_lines(
    findings: Sequence[api.FindingInfo], *, indent: str = "", verbose: bool = False, with_turn: bool = True
) -> Lines:
    rows = [
        [
            Styled(finding.id, "bold"),
            Styled((with_turn and finding.turn) or "", "yellow"),
            severity_of(finding, is_dismissed=finding.decision == "reject"),
            finding.rule,
            [described(finding), _tags(finding)],
        ]
        for finding in findings
    ]
    for finding, line in zip(findings, table(rows, indent=indent), strict=True):
        yield line
        if verbose:
            details = [
                finding.command and f"$ {one_line(finding.command)}",
                finding.advice,
                finding.decision
                and finding.decision_reason
                and f"{DECIDED[finding.decision]}: {finding.decision_reason}",
            ]
            yield from (Styled(f"{indent}    {detail}", "dim") for detail in details if detail)


def severity_of(finding: api.Judgement, *, is_dismissed: bool = False) -> Text:
    return Styled(finding.severity, "dim" if is_dismissed else SEVERITY_STYLES[finding.severity])


def described(finding: api.Judgement) -> str:
    message = finding.message
    # A message about a command starts with its name, and says itself what it is about.
    if finding.path in (None, ".") or message.startswith("`"):
        return message
    line = f":{finding.line}" if finding.line else ""
    return f"{shown_path(finding)}{line}: {message}"


def _tags(finding: api.FindingInfo) -> Text:
    tags = [_STOPPED.get(finding.action), DECIDED.get(finding.decision or ""), finding.harmless]
    return [[" ", Styled(f"({tag})", "blue")] for tag in tags if tag]
