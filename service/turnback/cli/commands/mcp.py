from turnback.cli.command import command
from turnback.cli.invocation import Invocation


@command(examples={"codex mcp add turnback -- turnback mcp": "offer the tools to an agent"})
def mcp(app: Invocation) -> None:
    """Serve tasks, checks and history to an agent, over MCP on stdio."""
    from turnback.launch import drop_telemetry_variables
    from turnback.mcp.server import build_server

    drop_telemetry_variables()
    build_server(app.directory).run()
