"""Every setting, with its default. A new key is one field here, and a row in docs/configuration.md.

A project's value for a new key waits for trust, unless `settings.trust` says when it is harmless.
"""

import re
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta

from turnback.protocol.audit import Severity

MIB = 1024**2
GIB = 1024**3
_YEAR_MINUTES = 365 * 24 * 60

# In bytes. The file may also give it as text, such as "100MiB".
Size = Annotated[int, Meta(ge=0, le=2**62, title="size")]
Count = Annotated[int, Meta(ge=0, le=2**31)]
Minutes = Annotated[float, Meta(gt=0, le=_YEAR_MINUTES)]
Seconds = Annotated[float, Meta(gt=0, le=24 * 3600)]
ToolKind = Literal["write", "delete", "shell", "http", "read", "other"]
# Both from the most lenient to the strictest.
RuleAction = Literal["off", "record", "ask", "deny"]
VerificationMode = Literal["off", "warn", "repair", "hold"]
RuleId = Literal[
    "dangerous-shell",
    "exfiltration",
    "remote-irreversible",
    "unsaved-loss",
    "non-compensable-write",
    "sensitive-path-read",
    "sensitive-path-write",
    "secret-in-output",
    "unparsed-command",
    "protected-path",
    "secret-added",
    "delete-whole-dir",
    "tests-weakened",
    "guard-config-changed",
    "dependency-changed",
    "made-executable",
    "head-moved",
    "rule-failed",
]


class Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Retention(Table, frozen=True):
    days: Annotated[int, Meta(ge=0, le=36_500)] = 30
    max_size: Size = 5 * GIB


class Matcher(Table, frozen=True):
    # In gitignore syntax.
    paths: tuple[str, ...] = ()
    # Globs: for the program's name, and for arguments that must all be there.
    command: str | None = None
    args: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.args and not self.command:
            raise ValueError("Each `args` needs a `command`")
        if self.command is not None and len(self.command.split()) != 1:
            raise ValueError("Each `command` is one program's name; put the rest in `args`")


class CustomRule(Matcher, frozen=True, kw_only=True):
    id: str
    # A regular expression, for the lines that a change adds.
    added: Annotated[str, Meta(min_length=1, max_length=1000)] | None = None
    severity: Severity = "medium"
    # Default: as for any other rule.
    action: RuleAction | None = None
    reason: Annotated[str, Meta(max_length=500)] = ""
    advice: Annotated[str, Meta(max_length=500)] = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", self.id):
            raise ValueError(
                "An `id` is a letter or digit, and then up to 63 letters, digits, dots, dashes or underscores"
            )
        if self.id in get_args(RuleId):
            raise ValueError(f"The id {self.id} belongs to a built-in rule")
        if not (self.paths or self.command or self.added):
            raise ValueError(f"The rule {self.id} needs `paths`, `command` or `added`")
        if self.command and self.added:
            raise ValueError(f"The rule {self.id} cannot have both `command` and `added`")
        if self.added:
            import regex  # Few have such a rule, and start-up should not pay for it.

            try:
                regex.compile(self.added)
            except regex.error as error:
                raise ValueError(f"The `added` of {self.id} is no regular expression: {error}") from error


class Allowance(Matcher, frozen=True, kw_only=True):
    rule: Annotated[str, Meta(min_length=1)]
    reason: str = ""


class Audit(Table, frozen=True):
    enabled: bool = True
    advice: bool = True
    custom: tuple[CustomRule, ...] = ()
    allow: tuple[Allowance, ...] = ()
    protected_paths: tuple[str, ...] = ()
    log_path: str | None = None
    # Only what the files set. Each rule has its own default.
    rules: dict[RuleId, RuleAction] = {}


class Verification(Table, frozen=True):
    mode: VerificationMode = "warn"
    max_repairs: Count = 1
    max_holds: Count = 5
    timeout_s: Seconds = 120
    max_output_chars: Annotated[int, Meta(ge=200, le=100_000)] = 6000
    max_agent_checks: Annotated[int, Meta(ge=1, le=100)] = 3


class Mcp(Table, frozen=True):
    max_bytes: Annotated[int, Meta(ge=256, le=8 * MIB)] = 16384


class Agent(Table, frozen=True):
    # A preset's name may go without one.
    command: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    # Patterns for the names of the caller's variables that it gets.
    env: tuple[str, ...] = ()


class Route(Table, frozen=True):
    agent: str
    scope: tuple[str, ...] = ()
    keywords: tuple[Annotated[str, Meta(min_length=1)], ...] = ()


class Tasks(Table, frozen=True):
    max_iterations: Annotated[int, Meta(ge=1, le=20)] = 3
    timeout_s: Seconds = 900
    routes: tuple[Route, ...] = ()


class Settings(Table, frozen=True):
    turn_gap_ms: Count = 5000
    watcher: Literal["auto", "scan"] = "auto"
    max_file_size: Size = 100 * MIB
    max_files: Annotated[int, Meta(ge=1, le=2**31)] = 2_000_000
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    full_scan_minutes: Minutes = 30
    idle_turn_minutes: Minutes = 60
    sleep_after_minutes: Minutes = 120
    retention: Retention = Retention()
    tools: dict[str, ToolKind] = {}
    audit: Audit = msgspec.field(default_factory=Audit)
    verification: Verification = Verification()
    mcp: Mcp = Mcp()
    tasks: Tasks = Tasks()
    agents: dict[str, Agent] = {}
