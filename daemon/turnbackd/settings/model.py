"""Every setting, with its default. A new key is one field here, and a row in docs/configuration.md.

A project's value for a new key waits for trust, unless `settings.trust` says when it is harmless.
"""

import re
from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from turnback.protocol.audit import Severity
from turnback.protocol.judge import JudgeVerdict

MIB = 1024**2
GIB = 1024**3
_YEAR_MINUTES = 365 * 24 * 60

# Tables that run programs or send data away. Neither a project nor the socket can set them.
USERS_OWN_TABLES = ("agents", "judge", "telemetry")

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
    "checks-disarmed",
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
    # A glob for a package script, recipe or script file that the command must be in.
    script: str | None = None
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


class JudgeSettings(Table, frozen=True):
    """Only the user's own file may set these."""

    backend: Literal["off", "jev", "openai"] = "off"
    # The defaults of these three depend on the back end.
    url: str = ""
    model: Annotated[str, Meta(max_length=200)] = ""
    timeout_s: Annotated[float, Meta(gt=0, le=600)] | None = None
    key_env: str = ""
    key_file: str = ""
    retries: Annotated[int, Meta(ge=0, le=4)] = 2
    max_chars: Annotated[int, Meta(ge=2000, le=1_000_000)] = 24_000
    # Where the file does not say, it is the user's own `verification.mode`.
    mode: VerificationMode = "warn"
    on_uncertain: Literal["hold", "pass"] = "hold"
    on_unavailable: Literal["hold", "pass"] = "hold"
    pass_at: Annotated[float, Meta(gt=0, le=1)] = 0.7
    block_at: Annotated[float, Meta(ge=0, lt=1)] = 0.2
    classify_failures: bool = True

    def __post_init__(self) -> None:
        # No message quotes a value, which may be a key that was put in the wrong place.
        if self.backend == "openai" and not (self.url and self.model):
            raise ValueError('The back end "openai" needs a `url` and a `model`')
        if self.url and not _is_plain_address(self.url):
            raise ValueError("Its `url` must be like http://localhost:8080/v1, with no password or query")
        if self.key_env and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,127}", self.key_env):
            raise ValueError("Its `key_env` is the name of a variable, with no $, and not the key itself")
        if self.key_file and not re.fullmatch(r"~?/[^\0]+", self.key_file):
            raise ValueError("Its `key_file` must start with / or ~/")
        if self.block_at >= self.pass_at:
            raise ValueError("Its `block_at` must be below `pass_at`")

    @property
    def is_on(self) -> bool:
        return self.backend != "off"

    @property
    def reviews_work(self) -> bool:
        """Whether it reviews without being asked: at an agent's stop, and in tasks."""
        return self.is_on and self.mode != "off"

    def holds(self, verdict: JudgeVerdict | None) -> bool:
        """Whether work with this verdict is kept from being accepted."""
        choices = {"block": "hold", "review": self.on_uncertain, "unavailable": self.on_unavailable}
        return self.mode in ("repair", "hold") and choices.get(verdict or "") == "hold"


def _is_plain_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(re.fullmatch(r"https?://[!-~]+", url) and parts.hostname and parts.port != 0) and set(
            "@?#"
        ).isdisjoint(url)
    except ValueError:
        return False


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


class Telemetry(Table, frozen=True):
    enabled: bool = False
    endpoint: str | None = None
    headers: dict[str, str] = {}
    prompts: bool = False
    commands: bool = False
    # Variables for the exporter, over those that the daemon was started with.
    env: dict[str, str] = {}


class Settings(Table, frozen=True):
    turn_gap_ms: Count = 5000
    watcher: Literal["auto", "scan"] = "auto"
    observe: bool = True
    notify: bool = True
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
    judge: JudgeSettings = JudgeSettings()
    mcp: Mcp = Mcp()
    tasks: Tasks = Tasks()
    agents: dict[str, Agent] = {}
    telemetry: Telemetry = msgspec.field(default_factory=Telemetry)
