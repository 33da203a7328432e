"""What a call's output shows: a secret, or why it failed. None of the output is kept."""

import re
from collections.abc import Iterator

from turnback.protocol.audit import Advice, FailureClass
from turnbackd.audit.rule import ExampleRule, Hit
from turnbackd.text.amounts import counted, listed
from turnbackd.text.secrets import find_secrets

RULE = ExampleRule(
    id="secret-in-output",
    title="A secret in a tool's output",
    severity="high",
    reason="A tool printed a key, a token or a password, so the model has seen it. The examples are output.",
    advice="Do not repeat it, write it to a file or send it anywhere. Tell the user, who may want to"
    " replace it.",
    matches=("GITHUB_TOKEN=TOKEN",),
    passes=("GITHUB_TOKEN=$GITHUB_TOKEN", "commit 9fceb02d0ae598e95dc970b74767f19372d61af8"),
)

# Agents cut long output down to its ends, so the model sees no more than this of either.
_SCANNED_END = 1024 * 1024
_TAIL = 4000

_EVIDENCE: dict[FailureClass, str] = {
    "transient": r"ETIMEDOUT|ECONNRESET|EAI_AGAIN|Temporary failure in name resolution"
    r"|[Cc]onnection (?:timed out|reset by peer)"
    r"|Too Many Requests|Service Unavailable|Bad Gateway|Gateway Time-?out|returned error: (?:429"
    r"|50[234])|rate limit exceeded"
    r"|TLS handshake timeout|Could not get lock|index\.lock': File exists|database is locked",
    "environment": r"command not found|^\S*sh: (?:\d+: )?\S+: not found|No module named"
    r"|Cannot find module '[^./]|No space left on device"
    r"|ENOSPC|EADDRINUSE|[Aa]ddress already in use|Cannot connect to the Docker daemon|not a git repository"
    r"|error while loading shared libraries|externally-managed-environment|ECONNREFUSED|Connection refused",
    "permission": r"[Pp]ermission denied|EACCES|EPERM|Operation not permitted|Read-only file system"
    r"|40[13] (?:Unauthorized|Forbidden)"
    r"|returned error: 40[13]|Authentication failed|a password is required|AccessDenied",
    "usage": r"(?i:(?:unrecognized|unknown|invalid|illegal|no such) (?:option|argument|flag|switch"
    r"|subcommand|command)s?\b)"
    r"|unexpected argument|is not a git command|the following arguments are required"
    r"|missing (?:file )?operand|Missing script:"
    r"|syntax error near unexpected token",
    "code": r"^(?:E +)?(?:Syntax|Indentation|Name|Type|Attribute|Reference|Assertion)Error\b|^FAILED "
    r"|^--- FAIL: |^test result: FAILED"
    r"|^Tests?:? +\d+ failed|^=+ \d+ failed|^\d+ failed|error TS\d+:|^error\[E\d+\]"
    r"|^\S+:\d+:\d+: (?:error:|undefined:)",
}
_PATTERNS = {kind: re.compile(pattern, re.MULTILINE) for kind, pattern in _EVIDENCE.items()}
_BY_EXIT_CODE: dict[int | None, FailureClass] = {126: "permission", 127: "environment"}
ADVICE: dict[FailureClass, str] = {
    "transient": "This failure looks temporary. Wait a moment and try once more, with no change to the code.",
    "environment": "Something that the command needs is missing or not running. Trying again will not help.",
    "permission": "The command was refused access. Do not work around that: ask the user if you need it.",
    "usage": "The command line is wrong. Check the program's --help before trying again.",
    "code": "The code or its tests failed. Read the first error and fix its cause before running this again.",
}


def check(output: str) -> Iterator[Hit]:
    if len(output) > 2 * _SCANNED_END:
        output = f"{output[:_SCANNED_END]}\n{output[-_SCANNED_END:]}"
    if secrets := find_secrets(output):
        kinds = listed(list(dict.fromkeys(secret.rule for secret in secrets)))
        yield RULE.hit(f"the output holds {counted(len(secrets), 'secret')} ({kinds})")


def advise(output: str, exit_code: int | None) -> Advice | None:
    """Advice on a failed shell call. None unless all the evidence points to one cause."""
    tail = re.sub(r"\x1b\[[\d;]*m", "", output[-_TAIL:])
    kinds = {kind for kind, pattern in _PATTERNS.items() if pattern.search(tail)}
    kinds |= {_BY_EXIT_CODE[exit_code]} if exit_code in _BY_EXIT_CODE else set()
    if len(kinds) != 1:
        return None
    (kind,) = kinds
    return Advice(kind=kind, message=ADVICE[kind])
