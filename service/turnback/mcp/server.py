"""The tools. Each leaves out what the daemon's answer holds of file content or of a program's output."""

import os
from collections.abc import Callable
from typing import Annotated, Any, Literal

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import CallToolResult, ToolAnnotations
from pydantic import Field

from turnback import api
from turnback.client import Message
from turnback.mcp.calling import CallMethod, answer
from turnback.protocol import VERSION
from turnback.protocol.audit import Severity, at_least

_INSTRUCTIONS = (
    "Turnback records every change to this workspace as turns, audits them, runs the checks that the user has"
    " trusted, and can drive another agent until they pass. Applying a task, deciding on findings and"
    " trusting checks are the user's acts: ask them."
)
_QUESTIONS = (
    'By name. Each has `instructions` and a `type`: "noul" gives the probability of yes, "choice" needs'
    ' `criteria` as {option: description or null}, and "score" needs `criteria` as a list of levels.'
)
# Most clients give up on a call after a minute.
_WAIT_S = 50
_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_ADDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)

Ctx = Context[Any, Any]
AgentName = Annotated[str, Field(description="A name from list_agents, or auto.")]
Files = Annotated[
    list[str] | None, Field(description="Paths or globs in the workspace. A change elsewhere is a finding.")
]
Wait = Annotated[
    float, Field(ge=0, le=86_400, description="If it is still running by then, poll get_task_lineage.")
]
Time = Annotated[str | None, Field(description="Such as 2h, 14:30, yesterday or 2026-12-24 14:30:00.")]
When = Annotated[str | None, Field(description="A turn such as T3, a checkpoint's label, or a time.")]
LineageId = Annotated[str, Field(description="A task's id or lineage_id.")]
Isolation = Annotated[
    Literal["current_repo", "worktree"],
    Field(description="A worktree's result waits for the user to apply it."),
]


def build_server(workspace: str) -> MCPServer[Any]:
    server: MCPServer[Any] = MCPServer(
        "turnback", instructions=_INSTRUCTIONS, version=VERSION, log_level="WARNING"
    )
    _add_task_tools(server, workspace)
    _add_history_tools(server, workspace)
    _add_judge_tools(server, workspace)
    return server


def _add_task_tools(server: MCPServer[Any], workspace: str) -> None:
    @server.tool(annotations=_READS)
    async def list_agents(context: Ctx) -> CallToolResult:
        """List the coding agents that a task can drive, and whether each is installed."""

        def look(call: CallMethod) -> api.AgentsResult:
            result = call(api.TASK_AGENTS, environment={"PATH": os.environ.get("PATH", "")})
            for agent in result.agents:
                del agent.command
            return result

        return await answer(workspace, context, look)

    @server.tool()
    async def run_task_loop(
        context: Ctx,
        goal: str,
        agent: AgentName = "auto",
        scope_files: Files = None,
        isolation_mode: Isolation = "current_repo",
        max_iterations: Annotated[int | None, Field(ge=1, le=20)] = None,
        wait_seconds: Wait = _WAIT_S,
    ) -> CallToolResult:
        """Run an agent on a goal, check its work, and send it back with the failures until it is accepted."""
        params = {"goal": goal, "agent": agent, "scope": scope_files, "max_iterations": max_iterations}
        return await answer(workspace, context, _running(params, isolation_mode, wait_seconds))

    @server.tool()
    async def run_safe_task(
        context: Ctx,
        task: str,
        agent: AgentName = "auto",
        declaredFiles: Files = None,  # noqa: N803 (the name that PatchWarden's clients use)
        isolation_mode: Isolation = "current_repo",
        wait_seconds: Wait = _WAIT_S,
    ) -> CallToolResult:
        """Run an agent for one round, and report what it changed and whether that passes, as safe_result."""
        params = {"goal": task, "agent": agent, "scope": declaredFiles, "max_iterations": 1}
        run = _running(params, isolation_mode, wait_seconds)
        return await answer(workspace, context, lambda call: {"safe_result": run(call)})

    @server.tool(annotations=_READS)
    async def get_task_lineage(context: Ctx, lineage_id: LineageId, wait_seconds: Wait = 0) -> CallToolResult:
        """Get a task's rounds, changed files, findings and verdict, as they stand."""
        return await answer(workspace, context, lambda call: _task(call, lineage_id, wait_seconds))

    @server.tool(annotations=_ADDS)
    async def export_task_evidence_pack(
        context: Ctx, lineage_id: LineageId, max_items: Annotated[int, Field(ge=1, le=50)] = 12
    ) -> CallToolResult:
        """Write a signed evidence pack for a task that has ended, into .turnback/evidence-packs/."""
        return await answer(
            workspace, context, lambda call: call(api.EXPORT, target=lineage_id, max_items=max_items)
        )

    @server.tool(annotations=_READS)
    async def get_safe_audit(
        context: Ctx,
        task_id: Annotated[
            str | None, Field(description="Only this task's. Default: the workspace's.")
        ] = None,
        turns: Annotated[str | None, Field(description="Only these, such as T3 or T3..T7.")] = None,
        severity: Severity = "low",
    ) -> CallToolResult:
        """List the audit's findings that are at least this grave."""

        def look(call: CallMethod) -> Message:
            if task_id is None:
                audit = call(api.AUDIT, turns=turns, severity=severity)
                del audit.next_cursor
                return api.plain(audit)
            task = call(api.TASK_SHOW, task=task_id)
            found = [each for each in task.findings if at_least(each.severity, severity)]
            verdict = task.rounds[-1].audit_verdict if task.rounds else None
            return {"id": task.id, "audit_verdict": verdict, "findings": found}

        return await answer(workspace, context, look)


def _add_history_tools(server: MCPServer[Any], workspace: str) -> None:
    @server.tool()
    async def verify(
        context: Ctx,
        checks: Annotated[
            list[str] | None, Field(description="Ids. Default: those relevant and not fresh.")
        ] = None,
        status_only: bool = False,
    ) -> CallToolResult:
        """Run checks that the user has trusted, and report each as passed, failed, stale or missing."""

        def run(call: CallMethod) -> api.VerifyResult:
            result = call(api.VERIFY, checks=checks, status=status_only, progress=True)
            for check in result.checks:
                if check.last_run:
                    del check.last_run.output
            return result

        return await answer(workspace, context, run)

    @server.tool(annotations=_READS)
    async def list_turns(
        context: Ctx,
        limit: Annotated[int, Field(ge=1, le=200)] = 20,
        session: str | None = None,
        path: str | None = None,
        since: Time = None,
        until: Time = None,
        grep: Annotated[str | None, Field(description="Text in a prompt or a command, in any case.")] = None,
        changed_text: Annotated[str | None, Field(description="Text that it added or removed.")] = None,
        agent: str | None = None,
    ) -> CallToolResult:
        """List or search the recorded turns, newest first."""
        filters = {"session": session, "path": path, "since": since, "until": until, "grep": grep}
        return await answer(
            workspace,
            context,
            lambda call: call(api.LOG, limit=limit, pickaxe=changed_text, agent=agent, **filters),
        )

    @server.tool(annotations=_READS)
    async def blame(
        context: Ctx, path: str, first_line: Annotated[int, Field(ge=1)] = 1, last_line: int | None = None
    ) -> CallToolResult:
        """Give the turn, agent and prompt that wrote each line of a file."""

        def look(call: CallMethod) -> api.BlameResult:
            result = call(api.BLAME, path=path)
            result.lines = result.lines[first_line - 1 : last_line]
            named = {line.turn for line in result.lines}
            result.turns = [turn for turn in result.turns if turn.id in named]
            return result

        return await answer(workspace, context, look)

    @server.tool(annotations=_READS)
    async def read_old_file(
        context: Ctx, path: str, before: When = None, after: When = None
    ) -> CallToolResult:
        """Read what a text file held before or after a turn, or at a time. Secrets are masked."""
        return await answer(
            workspace, context, lambda call: call(api.CAT, path=path, before=before, after=after, text=True)
        )

    @server.tool(annotations=_READS)
    async def show_turn(context: Ctx, turn: str | None = None) -> CallToolResult:
        """Show which files a turn changed, with its calls and findings. Default: the latest."""

        def look(call: CallMethod) -> api.ShowResult:
            shown = call(api.SHOW, turn=turn)
            for each in shown.calls:
                del each.command  # It can hold a whole file, as a heredoc.
            return shown

        return await answer(workspace, context, look)

    @server.tool(annotations=_ADDS)
    async def checkpoint(context: Ctx, label: str | None = None) -> CallToolResult:
        """Record the workspace now, so that what follows can be undone apart from what came before."""
        return await answer(workspace, context, lambda call: call(api.CHECKPOINT, label=label))

    @server.tool(annotations=ToolAnnotations(destructive_hint=True, open_world_hint=False))
    async def undo_turn(
        context: Ctx,
        turn: str,
        dry_run: Annotated[
            bool, Field(description="False applies it. Only for your own session's turns.")
        ] = True,
        plan_id: Annotated[str | None, Field(description="From the preview: apply exactly that.")] = None,
    ) -> CallToolResult:
        """Preview taking a turn back, or take it back. Others' work is kept, and never overwritten.

        If `complete` is false, something is not back: `details` says what and why, and `hints` how to go on.
        """
        return await answer(
            workspace, context, lambda call: call(api.UNDO, turns=[turn], dry_run=dry_run, plan_id=plan_id)
        )

    @server.tool(annotations=ToolAnnotations(destructive_hint=True, open_world_hint=False))
    async def undo_call(
        context: Ctx,
        call: Annotated[str, Field(description="What follows `--call` in Turnback's notice.")],
        dry_run: Annotated[bool, Field(description="False applies it. Only for your own calls.")] = True,
        plan_id: Annotated[str | None, Field(description="From the preview: apply exactly that.")] = None,
    ) -> CallToolResult:
        """Preview taking back what one tool call changed, or take it back. The rest of its turn stays."""
        return await answer(
            workspace, context, lambda ask: ask(api.UNDO, call=call, dry_run=dry_run, plan_id=plan_id)
        )


def _add_judge_tools(server: MCPServer[Any], workspace: str) -> None:
    @server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=True))
    async def judge_ask(
        context: Ctx,
        state: Annotated[
            str | dict[str, Any] | list[Any], Field(description="What the questions are about.")
        ],
        questions: Annotated[dict[str, Any], Field(description=_QUESTIONS)],
        dry_run: Annotated[bool, Field(description="Only show what would be sent.")] = False,
    ) -> CallToolResult:
        """Ask the user's model judge typed questions, if they have turned it on. Its answers are opinions."""
        params = {"state": state, "questions": questions, "dry_run": dry_run}
        return await answer(workspace, context, lambda call: call(api.JUDGE_ASK, **params))


def _running(params: Message, isolation_mode: str, wait_s: float) -> Callable[[CallMethod], Message]:
    def run(call: CallMethod) -> Message:
        worktree = isolation_mode == "worktree"
        started = call(api.TASK_RUN, **params, worktree=worktree, environment=dict(os.environ), wait=False)
        return _task(call, started.id, wait_s)

    return run


def _task(call: CallMethod, name: str, wait_s: float) -> Message:
    task = call(api.TASK_SHOW, task=name, wait_s=wait_s, progress=True)
    del task.output, task.check_output, task.outputs, task.whole_goal
    if task.final_status is None:
        task.next_action = "It is still running: call get_task_lineage with this lineage_id."
    return {"status": "ended" if task.final_status else "running", **api.plain(task)}
