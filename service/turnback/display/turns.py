"""How turns and their changes are shown."""

import base64
import os
from collections.abc import Sequence

from turnback import api
from turnback.display.terminal import Lines, Styled, Text, screen_size, table, width
from turnback.display.words import ago, one_line, plural

_KIND_STYLES = {"agent": "magenta", "run": "cyan", "undo": "blue", "outside": "dim"}
_STATUS_MARKS = {
    "added": Styled("A", "green"),
    "modified": Styled("M", "yellow"),
    "deleted": Styled("D", "red"),
}
SEVERITY_STYLES = {"info": "dim", "low": "", "medium": "yellow", "high": "red", "critical": "bold red"}
_LONGEST_LOSS = 100
_SHORTEST_LABEL = 20
_SHORTEST_SESSION = 8


def timeline(turns: Sequence[api.TurnInfo], *, indent: str = "") -> Lines:
    """A line for each turn. On a terminal, labels are cut to fit."""
    sessions = _short_ids({turn.session for turn in turns if turn.session})
    rows = [_cells(turn, sessions.get(turn.session or "", "")) for turn in turns]
    screen = screen_size()
    taken = max(map(width, table(rows, indent=indent)), default=0)
    for turn, row in zip(turns, rows, strict=True):
        tags = turn_tags(turn)
        room = max(screen.columns - taken - width(tags) - 2, _SHORTEST_LABEL) if screen else None
        label = one_line(turn.label, room)
        if turn.workspace:
            row[0] = [Styled(f"{os.path.basename(turn.workspace)}:", "green"), Styled(turn.id, "bold yellow")]
        row.append([Styled(label, "dim" if turn.undone else ""), tags if label else tags[1:]])
    return table(rows, right=(0, 1, 3), indent=indent)


def _short_ids(ids: set[str]) -> dict[str, str]:
    """The start of each, long enough to tell them apart. Some agents' ids start with the time."""
    length = _SHORTEST_SESSION
    while len({each[:length] for each in ids}) < len(ids):
        length += 1
    # The start of a task's id is another task's.
    return {each: one_line(each if each.startswith("task-") else each[:length]) for each in ids}


def shown_author(by: str) -> str:
    """`by` is an agent's name or a kind of turn."""
    return "not by an agent" if by == "outside" else by


def _cells(turn: api.TurnInfo, session: str) -> list[Text]:
    return [
        Styled(turn.id, "bold yellow"),
        Styled(ago(turn.began_at), "dim"),
        [
            Styled(
                shown_author((turn.kind == "agent" and turn.agent) or turn.kind),
                _KIND_STYLES.get(turn.kind, ""),
            ),
            Styled(session and f" {session}", "dim"),
        ],
        f"{turn.files:,} {'file ' if turn.files == 1 else 'files'}",
        line_counts(turn),
    ]


def turn_tags(turn: api.TurnInfo, *, in_brief: bool = True) -> list[Text]:
    """`in_brief` adds what `show` has lines of its own for: what was lost, and what was done in git."""
    more = f" and {rest:,} more" if (rest := turn.git_changes - len(turn.git)) else ""
    severity = turn.severity or "info"
    tags = [
        (turn.lost and in_brief, one_line(turn.lost, _LONGEST_LOSS), "bold red"),
        (turn.ended_at is None, "open", "green"),
        (turn.exit_code, f"exit {turn.exit_code}", "red"),
        (severity != "info", f"{plural(turn.findings, 'finding')}, {severity}", SEVERITY_STYLES[severity]),
        (turn.git and in_brief, f"git: {one_line(', '.join(turn.git), 60)}{more}", "cyan"),
        (turn.pinned, "pinned", "cyan"),
        (turn.undone, "undone, but not in git" if turn.stays_in_git else "undone", "blue"),
        (turn.partly_undone and not turn.undone, "partly undone", "blue"),
        (turn.partly_covered, "began before the first snapshot", "yellow"),
    ]
    return [part for holds, tag, style in tags if holds for part in (" ", Styled(f"({tag})", style))]


def line_counts(counted: api.TurnInfo | api.ChangeInfo) -> Text:
    """The lines added and removed, as in `+3 -1`."""
    added, removed = counted.additions, counted.deletions
    return [
        Styled(f"+{added:,}" if added else "", "green"),
        " " if added and removed else "",
        Styled(f"-{removed:,}" if removed else "", "red"),
    ]


def changed_files(turn: api.TurnInfo) -> Text:
    counts = line_counts(turn)
    return [plural(turn.files, "file"), ", " if width(counts) else "", counts]


def change_lines(changes: Sequence[api.ChangeInfo], *, attributed: bool = False) -> Lines:
    """`attributed` says of every change why it is credited to the turn, not only of an unsure one."""
    rows = [
        [
            _STATUS_MARKS[change.status],
            shown_path(change) + ("/" if change.kind == "dir" else ""),
            line_counts(change),
            Styled(", ".join(_remarks(change, attributed)), "dim"),
        ]
        for change in changes
    ]
    return table(rows, indent="  ")


def git_lines(changes: Sequence[api.GitChangeInfo], *, attributed: bool) -> Lines:
    rows: list[list[Text]] = []
    for change in changes:
        is_credited = attributed or change.attribution == "unsure"
        remarks = [is_credited and change.credit, change.undone and "undone"]
        said = ", ".join(str(remark) for remark in remarks if remark)
        rows.append([_STATUS_MARKS[change.status], change.summary, Styled(said, "dim")])
    return table(rows, indent="  ")


def _remarks(change: api.ChangeInfo, attributed: bool) -> list[str]:
    remarks = [
        change.note,
        change.kind == "symlink" and "symlink",
        change.ignored and "git-ignored",
        change.credit if attributed or change.attribution == "unsure" else "",
        change.undone and "undone",
    ]
    return [str(remark) for remark in remarks if remark]


def shown_path(named: api.WithPath | api.Judgement) -> str:
    """The exact path, so that the terminal shows which of its bytes are not UTF-8."""
    return os.fsdecode(base64.b64decode(named.path_b64)) if named.path_b64 else named.path or "."
