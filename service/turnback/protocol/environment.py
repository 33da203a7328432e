"""What tells an agent's process from the user's, where its ancestry does not."""

# Agents set these for the commands that their models run. They outlast `nohup` and `setsid`.
AGENT_VARIABLES = frozenset(
    {
        "CLAUDE_CODE_CHILD_SESSION",
        "CODEX_THREAD_ID",
        "COPILOT_AGENT_SESSION_ID",
        "CURSOR_AGENT",
        "GEMINI_CLI",
        "OPENCODE_PID",
        "PI_SESSION_ID",
        "QWEN_CODE",
    }
)
