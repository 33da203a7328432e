"""Makes one report of those of several workspaces. Pure."""

from collections.abc import Mapping

from msgspec.structs import replace

from turnback.protocol.base import WithPath, exact_fields, readable
from turnback.protocol.undo import Detail, Report
from turnbackd.paths import AbsolutePath, WorkspacePath, disk_path
from turnbackd.undo.report.account import command_line, with_totals
from turnbackd.undo.report.details import not_back


def joined(own: Report, others: Mapping[AbsolutePath, Report]) -> Report:
    for root, report in others.items():
        other, name = _located(report, root), readable(root)
        recorded = f", recorded there as {other.turn}" if other.turn else ""
        note = f"this includes {', '.join(other.turns)} of {name}{recorded}"
        own = replace(
            own,
            plan_id=f"{own.plan_id}-{other.plan_id}",
            details=[*own.details, *other.details],
            git=[*own.git, *(replace(each, subject=f"{each.subject} in {name}") for each in other.git)],
            git_left=[*own.git_left, *(f"{each} in {name}" for each in other.git_left)],
            stops=[
                *own.stops,
                *(replace(stop, message=f"in {name}: {stop.message}") for stop in other.stops),
            ],
            notes=[*own.notes, note, *(f"in {name}: {each}" for each in other.notes)],
            hints=[*own.hints, *other.hints],
        )
    return with_totals(own)


def seen_from_elsewhere(report: Report, root: AbsolutePath) -> Report:
    """The report of a linked worktree, for a user who is in the main checkout."""
    located = _located(report, root)
    note = f"this is in the worktree {readable(root)}, whose {', '.join(report.turns)} is later than any here"
    return replace(located, worktree=readable(root), notes=[note, *located.notes])


def with_missing_part(report: Report, root: AbsolutePath, why: str, hint: str | None) -> Report:
    hints = [*report.hints, hint or f"`turnback show {report.turns[0]}` lists the commands that ran"]
    return with_totals(replace(report, details=[*report.details, not_back(root, why)], hints=hints))


def _located(report: Report, root: AbsolutePath) -> Report:
    """Makes its paths absolute, and its commands good in any folder."""

    def absolute(named: WithPath) -> dict[str, str]:
        path = WorkspacePath("" if named.path == "." else named.exact_path)
        return exact_fields("path", disk_path(root, path))

    def located(detail: Detail) -> Detail:
        return replace(detail, **absolute(detail), to=detail.to and WithPath(**absolute(detail.to)))

    def anywhere(texts: list[str]) -> list[str]:
        return [text.replace("`turnback ", f"`{command_line('-C', root)} ") for text in texts]

    return replace(
        report,
        details=list(map(located, report.details)),
        stops=[replace(stop, hints=anywhere(stop.hints)) for stop in report.stops],
        notes=anywhere(report.notes),
        hints=anywhere(report.hints),
    )
