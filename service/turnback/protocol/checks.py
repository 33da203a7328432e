"""Messages of `init`, `trust` and `verify`."""

from typing import Any, Literal

from turnback.protocol.base import Name, Problem, Result, WorkspaceParams

CheckState = Literal["passed", "failed", "stale", "missing"]
# `changed`: another version was trusted. `invalid`: it cannot be read.
ManifestState = Literal["absent", "invalid", "untrusted", "changed", "trusted"]


class CheckInfo(Result, kw_only=True):
    id: str
    description: str
    command: str
    # Empty if every change is relevant to it.
    files: list[str]
    timeout_s: float


class InitParams(WorkspaceParams, kw_only=True):
    dry_run: bool = False
    # The user's PATH, on which the tools are looked for. Default: the daemon's.
    search_path: str | None = None


class InitResult(Result, kw_only=True):
    path: str
    checks: list[CheckInfo]
    content: str
    written: bool
    # Why each check that the project seems to have cannot run here, by id.
    left_out: dict[str, str] = {}


class TrustParams(WorkspaceParams, kw_only=True):
    dry_run: bool = False
    # From a dry run. If the files have changed since, nothing is trusted.
    fingerprint: str | None = None
    # The user's environment. Only PATH and toolchain variables are kept, and none that holds a secret.
    environment: dict[str, str] = {}


class ScriptInfo(Result, kw_only=True):
    """A package script, recipe or script file that a check's command leads to."""

    check: str
    path: str
    # The recipe's name, or for a whole file its path.
    name: str
    text: str
    # Set if it has changed since it was trusted: the lines of a unified diff.
    difference: str | None = None


class TrustResult(Result, kw_only=True):
    workspace: str
    # Of the manifest, its scripts and the project's settings together.
    fingerprint: str
    trusted: bool
    manifest: str | None
    checks: list[CheckInfo]
    scripts: list[ScriptInfo] = []
    # What the project's settings file sets, by dotted key.
    settings: dict[str, Any]
    # What checks will run with.
    environment: dict[str, str]
    problems: list[Problem] = []


class VerifyParams(WorkspaceParams, kw_only=True):
    # Ids, or just "all" or "recommended". Never a command.
    checks: list[Name] = []
    # Only report.
    status: bool = False
    # Send `check.begin {id}` and `check.output {id, text}` notifications, unless the caller is an agent.
    progress: bool = False


class CheckRun(Result, kw_only=True):
    at: str
    passed: bool
    # Null if it timed out. Negative if a signal ended it.
    exit_code: int | None
    timed_out: bool
    duration_ms: int
    # Redacted, and cut in the middle to `verification.max_output_chars`.
    output: str
    # Up to 5 of its files that changed while it ran.
    changed_meanwhile: list[str]
    # The agent that ran the command in its own shell. Null if Turnback ran it.
    run_by: str | None = None
    # How many tests passed or failed, if the runner said. With none, the run has not passed.
    tests: int | None = None
    # Set if the run before it, on other files, had more.
    tests_before: int | None = None


class CheckStatus(CheckInfo, kw_only=True):
    state: CheckState
    # Whether a change has touched its files.
    relevant: bool
    # Whether this request ran it.
    ran: bool = False
    # The run that decides its state; for a stale check, the latest.
    last_run: CheckRun | None = None
    # For a stale check, such as "its files have changed since".
    stale_reason: str | None = None


class VerifyResult(Result, kw_only=True):
    workspace: str
    manifest: str | None
    manifest_state: ManifestState
    checks: list[CheckStatus]
    # The checks that were asked for and have not passed. Empty also where there is nothing to check.
    unmet: list[str]
    # Why this answer proves less than it might.
    limitation: str | None = None
    # The id of the check that is running now, for any caller.
    running: str | None = None
    problems: list[Problem] = []
