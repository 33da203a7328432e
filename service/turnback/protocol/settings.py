"""Messages that read and edit the settings files and the checks. Saving never trusts anything."""

from typing import Any, Literal

from turnback.protocol.base import AbsolutePath, Problem, Result, WorkspaceParams
from turnback.protocol.checks import ManifestState

SettingsScope = Literal["user", "project"]


class SettingsReadParams(WorkspaceParams, kw_only=True):
    scope: SettingsScope = "user"


class SettingsSaveParams(SettingsReadParams, kw_only=True):
    # From `settings.read`. Refused as `stale` if the file has changed since.
    revision: str
    # By dotted key. Null removes a key, and those that are not named stay.
    values: dict[str, Any]


class RuleInfo(Result, kw_only=True):
    id: str
    # One for each kind of thing that it finds.
    titles: list[str]


class SettingsResult(Result, kw_only=True):
    path: str
    revision: str
    # What this file sets, as it is written, but for `agents`. Empty if the file is broken.
    values: dict[str, Any]
    # The project's keys that wait for trust, dotted.
    withheld: list[str]
    # Those that `[audit.rules]` takes.
    rules: list[RuleInfo]
    # What is wrong with the file.
    problems: list[Problem] = []
    # What it sets to no effect, such as a pattern that can match nothing.
    slips: list[str] = []


class ChecksSaveParams(WorkspaceParams, kw_only=True):
    revision: str
    # All of them, each with the keys of a `[[checks]]` table.
    checks: list[dict[str, Any]]


class ChecksResult(Result, kw_only=True):
    # Where they are saved.
    path: str
    revision: str
    manifest_state: ManifestState
    # As they are written, and not redacted.
    checks: list[dict[str, Any]]
    # Another tool's file, if they come from that. Once saved, ours takes its place.
    read_from: str | None = None
    problems: list[Problem] = []


class AllowParams(WorkspaceParams, kw_only=True):
    # A command line, or the name of a tool.
    command: str = ""
    # Files or folders that may be destroyed though they cannot be saved.
    lose: list[AbsolutePath] = []
    # Where the command would run. Default: `workspace`.
    cwd: AbsolutePath | None = None


class AllowResult(Result, kw_only=True):
    path: str
    # The entries of `[[audit.allow]]` that were added to that file.
    allowances: list[dict[str, Any]]
