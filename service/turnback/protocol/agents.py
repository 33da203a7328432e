"""The table of coding agents: where each takes our hooks, and how a task runs it.

Each row has an adapter of the same name in `turnbackd/agents/`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class MissingNotice(NamedTuple):
    """How a hook says that Turnback is not installed."""

    event: str
    # The reply to that event, as JSON with `$notice` for the text.
    reply: str


@dataclass(frozen=True)
class HookFile:
    """The JSON settings of an agent that runs commands as hooks."""

    file: str
    # The events that we listen to, by the agent's names. `stop` and `leaving` (the events at its exit) are
    # listed apart, since they have other timeouts.
    events: str
    if_missing: MissingNotice
    stop: str = "Stop"
    leaving: str = "SessionEnd"
    timeout_fields: tuple[str, ...] = ("timeout",)
    timeout_units_per_s: int = 1
    project_file: str | None = None
    allows_comments: bool = False
    # Cursor lists handlers directly under an event. The others put them in groups.
    grouped: bool = True
    # Cursor runs this agent's hooks, and may take silence for a refusal.
    never_silent: bool = False
    handler_fields: Mapping[str, str] = field(default_factory=lambda: {"type": "command"})
    stop_fields: Mapping[str, None] = field(default_factory=dict)
    required_settings: Mapping[str, int] = field(default_factory=dict)
    command_field: str = "command"
    # The agent runs both the user's and the project's hooks, so the project's command says which it is.
    names_scope: bool = False
    # The hooks belong to a plugin, which this file in the agent's folder declares.
    manifest: str | None = None


@dataclass(frozen=True)
class HookList:
    """The `[[hooks]]` in an agent's TOML settings."""

    file: str
    events: str
    if_missing: MissingNotice
    longest_timeout_s: int


@dataclass(frozen=True)
class HookFolder:
    """A folder of programs, each named for its event."""

    folder: str
    events: str
    if_missing: MissingNotice


@dataclass(frozen=True)
class KnownAgent:
    name: str
    # Where its hooks go, or the path of our copy of `plugins/shims/NAME.js`. Relative to its folder.
    hooks: HookFile | HookList | HookFolder | str
    # Its folder, below the home directory. If one of `folder_variables` is set, its folder is instead that
    # variable's value joined with the path given for it.
    user_folder: str
    folder_variables: Mapping[str, str]
    project_folder: str | None
    # What a task runs, followed by the prompt. No flag may lift its sandbox or approve every command.
    task_command: str = ""
    # Patterns for the names of the variables that a task passes on to it.
    task_variables: str = ""
    # Further patterns, each passed only if its key is set, since cloud credentials give access to far more
    # than models.
    task_variables_if: Mapping[str, str] = field(default_factory=dict)
    # Patterns for other paths below the home directory that show that it is in use.
    traces: str = ""
    # A variable that it sets for its model's commands. That marks them even after `nohup` or `setsid`.
    shell_variable: str = ""
    # Its maker, by OpenTelemetry's name for it, if that also makes its models.
    provider: str = ""

    @property
    def hooks_path(self) -> str:
        """The file or folder that holds our hooks, relative to the agent's folder."""
        if isinstance(self.hooks, str):
            return self.hooks
        return self.hooks.folder if isinstance(self.hooks, HookFolder) else self.hooks.file


# The model is told too, since a client with no screen shows no message.
_AT_A_PROMPT = MissingNotice(
    "UserPromptSubmit",
    '{"systemMessage": $notice, '
    '"hookSpecificOutput": {"hookEventName": "UserPromptSubmit", "additionalContext": $notice}}',
)
_PROVIDERS = "ANTHROPIC_* OPENAI_* GEMINI_* GOOGLE_* OPENROUTER_API_KEY"

# fmt: off
KNOWN_AGENTS = (
    KnownAgent(
        "claude",
        HookFile(
            "settings.json",
            "SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure PostToolBatch "
            "PermissionRequest PermissionDenied PreSkillShellCommand SubagentStart SubagentStop StopFailure",
            leaving="Interrupt SessionEnd",
            # The command holds a path of this machine, so it stays out of the file that a team shares.
            project_file="settings.local.json", never_silent=True, if_missing=_AT_A_PROMPT,
        ),
        ".claude", {"CLAUDE_CONFIG_DIR": ""}, ".claude",
        "claude --permission-mode acceptEdits -p",
        "ANTHROPIC_* CLAUDE_CONFIG_DIR CLAUDE_CODE_OAUTH_TOKEN CLAUDE_CODE_USE_* CLAUDE_CODE_SKIP_*_AUTH "
        "CLAUDE_CODE_DISABLE_* DISABLE_TELEMETRY DISABLE_ERROR_REPORTING",
        {
            "CLAUDE_CODE_USE_BEDROCK": "AWS_*",
            "CLAUDE_CODE_USE_VERTEX": "CLOUD_ML_REGION VERTEX_REGION_* GOOGLE_* GCLOUD_PROJECT CLOUDSDK_*",
        },
        shell_variable="CLAUDE_CODE_CHILD_SESSION", provider="anthropic",
    ),
    KnownAgent(
        "codex",
        HookFile(
            "hooks.json", "SessionStart UserPromptSubmit PreToolUse PostToolUse SubagentStop",
            leaving="Interrupt SessionEnd", if_missing=_AT_A_PROMPT,
        ),
        ".codex", {"CODEX_HOME": ""}, ".codex",
        "codex exec --sandbox workspace-write --skip-git-repo-check", "OPENAI_* CODEX_HOME CODEX_API_KEY",
        shell_variable="CODEX_THREAD_ID", provider="openai",
    ),
    KnownAgent(
        "gemini",
        HookFile(
            "settings.json", "SessionStart BeforeAgent BeforeTool AfterTool", stop="AfterAgent",
            timeout_units_per_s=1000, allows_comments=True,
            handler_fields={"name": "turnback", "type": "command"},
            if_missing=MissingNotice("BeforeAgent", '{"systemMessage": $notice}'),
        ),
        ".gemini", {"GEMINI_CLI_HOME": ".gemini"}, ".gemini",
        "gemini --approval-mode auto_edit -p", "GEMINI_* GOOGLE_*",
        shell_variable="GEMINI_CLI", provider="gcp.gemini",
    ),
    KnownAgent(
        "cursor",
        HookFile(
            "hooks.json",
            "sessionStart beforeSubmitPrompt preToolUse postToolUse postToolUseFailure afterAgentResponse",
            stop="stop", leaving="sessionEnd", allows_comments=True, grouped=False, never_silent=True,
            handler_fields={}, required_settings={"version": 1},
            # The daemon counts how often it sends the agent back. Cursor would stop listening after five.
            stop_fields={"loop_limit": None},
            if_missing=MissingNotice("beforeSubmitPrompt", '{"additional_context": $notice}'),
        ),
        ".cursor", {}, ".cursor",
        "cursor-agent --sandbox enabled --trust -p", "CURSOR_API_KEY", shell_variable="CURSOR_AGENT",
    ),
    KnownAgent(
        "opencode", "plugins/turnback.js", ".config/opencode", {"XDG_CONFIG_HOME": "opencode"}, ".opencode",
        "opencode run", f"{_PROVIDERS} OPENCODE_*", shell_variable="OPENCODE_PID",
    ),
    KnownAgent(
        "pi", "extensions/turnback.js", ".pi/agent", {"PI_CODING_AGENT_DIR": ""}, ".pi",
        "pi -p", f"{_PROVIDERS} PI_*", shell_variable="PI_SESSION_ID",
    ),
    KnownAgent("dsh", "turnback.mjs", ".dsh", {"DSH_HOME": ""}, None, shell_variable="DSH_SESSION_ID"),
    KnownAgent(
        "copilot",
        HookFile(
            "hooks/turnback.json",
            "SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure SubagentStop",
            grouped=False, required_settings={"version": 1}, names_scope=True,
            # PowerShell would fail on a `command`, and so deny every call of a teammate on Windows.
            command_field="bash",
            # The CLI's name for it, and VS Code's.
            timeout_fields=("timeoutSec", "timeout"),
            # The CLI shows a progress line, and VS Code a system message.
            if_missing=MissingNotice(
                "UserPromptSubmit", '{"type": "progress", "message": $notice, "systemMessage": $notice}'
            ),
        ),
        ".copilot", {"COPILOT_HOME": ""}, ".github",
        "copilot --allow-tool write -p", "COPILOT_* GH_TOKEN GH_HOST GITHUB_TOKEN",
        traces=".vscode*/extensions/github.copilot*", shell_variable="COPILOT_AGENT_SESSION_ID",
    ),
    KnownAgent(
        "qwen",
        HookFile(
            "settings.json",
            "SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure PostToolBatch "
            "SubagentStart SubagentStop StopFailure",
            # It reads 1000 and more as milliseconds, and older versions read every number so.
            timeout_units_per_s=1000, allows_comments=True,
            handler_fields={"name": "turnback", "type": "command"}, if_missing=_AT_A_PROMPT,
        ),
        ".qwen", {"QWEN_HOME": ""}, ".qwen",
        "qwen --approval-mode auto-edit -p", f"{_PROVIDERS} QWEN_* DASHSCOPE_*", shell_variable="QWEN_CODE",
    ),
    KnownAgent(
        "kimi",
        HookList(
            "config.toml",
            "SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure SubagentStart "
            "SubagentStop Notification Stop StopFailure Interrupt SessionEnd",
            longest_timeout_s=600, if_missing=MissingNotice("UserPromptSubmit", '{"message": $notice}'),
        ),
        ".kimi-code", {"KIMI_CODE_HOME": ""}, None,
    ),
    KnownAgent(
        "cline",
        HookFolder(
            "Hooks",
            "TaskStart UserPromptSubmit PreToolUse PostToolUse TaskComplete TaskCancel TaskError "
            "SessionShutdown",
            MissingNotice("PostToolUse", '{"cancel": false, "contextModification": $notice}'),
        ),
        # Its CLI and its editor extension both read these.
        "Documents/Cline", {}, ".clinerules",
        traces=".cline .vscode*/extensions/saoudrizwan.claude-dev*",
    ),
    KnownAgent(
        "goose",
        HookFile(
            "hooks/hooks.json", "SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure",
            manifest="plugin.json", if_missing=MissingNotice("SessionStart", '{"banner": $notice}'),
        ),
        ".agents/plugins/turnback", {"GOOSE_PATH_ROOT": ".agents/plugins/turnback"},
        ".agents/plugins/turnback", traces=".config/goose",
    ),
)
# fmt: on

SHELL_VARIABLES = frozenset(agent.shell_variable for agent in KNOWN_AGENTS if agent.shell_variable)
