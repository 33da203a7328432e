"""Runs an agent once, as one turn. It blocks."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from turnback.protocol.base import TurnId
from turnback.protocol.tasks import RoundStatus, TaskInfo
from turnbackd.checks.output import Output
from turnbackd.checks.runner import end_marked, run_command
from turnbackd.history.open_turns import Run
from turnbackd.history.queries import History
from turnbackd.history.turn_ids import turn_number
from turnbackd.recording.processes import process_of
from turnbackd.recording.view import WorkspaceView
from turnbackd.storage.disk import trying_to
from turnbackd.tasks.agents import Agent, secret_values
from turnbackd.workspace.worker import Worker
from turnbackd.workspace.writer import WorkspaceWriter

_KEPT_OUTPUT_CHARS = 4000


class Launch(NamedTuple):
    agent: Agent
    environment: Mapping[str, str]
    timeout_s: float
    # The commands of the checks that the user has trusted.
    checks: Sequence[str]
    on_start: Callable[[int, list[TurnId]], None]
    on_output: Callable[[str], None]
    is_cancelled: Callable[[], bool]


class Ran(NamedTuple):
    status: RoundStatus
    exit_code: int | None
    turns: list[TurnId]
    output: str


def run_round(site: Worker, task: TaskInfo, prompt: str, launch: Launch) -> Ran:
    agent, workspace = launch.agent, site.opened.result()
    output = Output(_KEPT_OUTPUT_CHARS, launch.on_output, secret_values(launch.environment))
    label = task.goal if len(task.rounds) == 1 else f"round {len(task.rounds)}: {task.goal}"
    # The daemon is the wrapper, so a hooked session below it is seen to belong to the round.
    run = site.run(
        lambda writer: writer.runs.begin(
            agent.command,
            label,
            kind="agent",
            process=process_of(os.getpid()),
            agent=agent.name,
            session=task.id,
        )
    )
    exit_code, path = None, prompt_file(workspace, task)
    try:
        with trying_to("write the prompt"):
            workspace.shared.disk.create(path, [prompt.encode()])
        with open(path, "rb") as file:
            arguments = agent.arguments(launch.checks, prompt=prompt, prompt_file=str(path), repo=site.root)
            ending = run_command(
                [*_observer(workspace, run, arguments[0], launch.environment), *arguments],
                cwd=site.root,
                environment=launch.environment,
                timeout_s=launch.timeout_s,
                on_output=output.feed,
                is_cancelled=launch.is_cancelled,
                mark=task.lineage_id,
                stdin=file.fileno() if agent.reads_stdin else None,
                on_start=lambda pid: launch.on_start(pid, list(run.turns)),
            )
        exit_code = ending.exit_code
    finally:
        path.unlink(missing_ok=True)
        # End the agent's leftover processes before the turn, so that all they write is the round's.
        end_marked(task.lineage_id)
        turns = site.run(lambda writer: _end(writer, run, exit_code))
    status: RoundStatus = "done" if exit_code == 0 else "failed"
    if exit_code is None:
        status = "cancelled" if ending.cancelled else "timeout"
    return Ran(status, exit_code, turns, output.finish())


def _observer(workspace: WorkspaceView, run: Run, program: str, environment: Mapping[str, str]) -> list[str]:
    """A program that is missing is started without it, so that the failure is reported as such."""
    is_there = shutil.which(
        os.path.join(workspace.root, program) if "/" in program else program, path=environment.get("PATH")
    )
    is_wanted = is_there and workspace.may_observe(run.command or "")
    return workspace.shared.locations.observer_command(run.id) if is_wanted else []


def prompt_file(workspace: WorkspaceView, task: TaskInfo) -> Path:
    """The prompt's file. It holds the goal unredacted, so it exists only while the agent runs."""
    return workspace.shared.locations.state_dir / f"{task.lineage_id}.prompt"


def _end(workspace: WorkspaceWriter, run: Run, exit_code: int | None) -> list[TurnId]:
    for session in run.sessions:
        workspace.sessions.end_turn(session, "session-ended")
    workspace.runs.end(run.id, "interrupted" if exit_code is None else "done", exit_code)
    with workspace.reading_index() as database:
        history, first = History(database), turn_number(run.turns[0])
        hooked = [turn.id for session in run.sessions for turn in history.turns(since=first, session=session)]
    return sorted({*run.turns, *hooked}, key=turn_number)
