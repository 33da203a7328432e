"""How tasks are shown."""

import shlex

from turnback import api
from turnback.display.findings import finding_lines
from turnback.display.opinions import opinion_line
from turnback.display.terminal import Lines, Styled, Text, and_more, labelled, table
from turnback.display.turns import shown_path
from turnback.display.words import ago, one_line, plural

_STYLES = {"accepted": "bold green", "needs_fix": "bold yellow", "blocked": "bold red", "failed": "bold red"}
STATES = {
    "running": "running",
    "unchanged": "no changes",
    "in_worktree": "in its worktree",
    "in_workspace": "in your files",
    "partly_undone": "partly undone",
    "undone": "undone",
    "discarded": "discarded",
    "gone": "worktree gone",
    "expired": "expired",
}
_LISTED_FILES = 20
_LISTED_OUTPUT_LINES = 10


def verdict(task: api.TaskInfo) -> Text:
    if task.final_status is None:
        return Styled("running", "cyan")
    reason = "" if task.stop_reason == "success" else f" ({task.stop_reason})"
    return [Styled(task.final_status, _STYLES[task.final_status]), reason]


def list_lines(result: api.TaskListResult) -> Lines:
    yield from table(
        [
            [
                Styled(task.id, "yellow"),
                Styled(ago(task.created_at), "dim"),
                task.agent_routing.selected_agent,
                verdict(task),
                STATES[task.state] if task.final_status else "",
                one_line(task.goal, 50),
            ]
            for task in result.tasks
        ]
    )


def task_lines(task: api.TaskResult, *, with_output: bool = True) -> Lines:
    routing, worktree = task.agent_routing, task.worktree
    yield [Styled(task.id, "bold yellow"), " ", verdict(task), ": ", one_line(task.goal, 200)]
    yield Styled(f"Agent: {routing.selected_agent} ({routing.reason})", "dim")
    if task.result:
        result = task.result
        is_same = (result.final_status, result.stop_reason) == (task.final_status, task.stop_reason)
        ended = "" if is_same else f"; it had ended {result.final_status} ({result.stop_reason})"
        yield Styled(f"Its work: {STATES[task.state]}{ended}", "dim")
    if worktree:
        yield Styled(f"Worktree: {task.root} ({worktree.status})", "dim")
    yield from _section("Rounds", table([_round(each) for each in task.rounds], indent="  "))
    opinions = ([f"  {each.iteration}  ", opinion_line(each.opinion)] for each in task.rounds if each.opinion)
    yield from _section("Judge", opinions)
    yield from _section(f"{plural(task.files_count, 'file')} changed", _files(task))
    notable = [finding for finding in task.findings if finding.severity != "info"]
    yield from _section("Findings", finding_lines(notable, indent="  "))
    rows = [[each.finding, each.outcome or "", each.path or "", each.reason] for each in task.approvals]
    yield from _section("Confirmed findings", table(rows, indent="  "))
    if with_output and task.final_status == "failed":
        said = task.output.splitlines()[-_LISTED_OUTPUT_LINES:]
        yield from _section("The agent's last words", (f"  {line}" for line in said))
    yield ""
    yield from (labelled("warning", "yellow", warning) for warning in task.warnings)
    yield from (labelled("error", "red", error) for error in task.errors)
    turns = [turn for each in task.rounds for turn in each.turns]
    turns = task.undo_turns or turns
    if task.files_count and task.state in ("running", "in_worktree", "in_workspace"):
        where = f" -C {shlex.quote(task.root)}" if worktree and not task.undo_turns else ""
        span = "..".join(dict.fromkeys([turns[0], turns[-1]]))
        yield Styled(f"`turnback{where} diff {span}` shows the change.", "dim")
    if task.obstacle:
        yield f"It cannot be applied: {task.obstacle}."
    if task.next_action:
        yield task.next_action


def _round(each: api.TaskRound) -> list[Text]:
    judged = each.status == "done"
    return [
        str(each.iteration),
        each.role,
        Styled(" ".join(each.turns), "yellow"),
        each.status,
        f"checks {each.verification_status}" if judged else "",
        f"audit {each.audit_verdict}" if judged else "",
        Styled(", ".join(each.fail_checks), "red"),
    ]


def _files(task: api.TaskInfo) -> Lines:
    listed = task.files[:_LISTED_FILES]
    rows: list[list[Text]] = [
        [file.status, shown_path(file), Styled(" ".join(file.allowed_by), "dim")] for file in listed
    ]
    yield from table(rows, indent="  ")
    yield from and_more(task.files_count - len(listed))


def _section(title: str, lines: Lines) -> Lines:
    if body := list(lines):
        yield from ("", Styled(title, "bold"), *body)
