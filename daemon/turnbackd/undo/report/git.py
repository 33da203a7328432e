"""A plan for git, as the user is told of it. Pure."""

from turnback.protocol.base import readable
from turnback.protocol.undo import Action, ChangeOutcome, GitDetail, Status, Stop
from turnbackd.git_state.pieces import Kind
from turnbackd.history.git_net import in_repository, position, worth_telling
from turnbackd.history.net import describe_paths
from turnbackd.undo.git.plan import GitItem, GitPlan
from turnbackd.undo.plan.model import Outcome
from turnbackd.undo.report.details import SHOWN_AS

_LISTED = 1000


def git_details(plan: GitPlan) -> list[GitDetail]:
    """Conflicts first. A repository that comes or goes whole is one line."""
    wholes = {
        item.net.git_dir
        for item in plan.items
        if item.net.kind == Kind.WHOLE and (item.outcome != Outcome.ALREADY or item.net.is_replacement)
    }
    lost_wholes = {
        item.net.git_dir
        for item in plan.items
        if item.net.kind == Kind.WHOLE and item.outcome == Outcome.NOT_BACK
    }
    written = {item.net.git_dir for item in plan.writes}

    def is_listed(item: GitItem) -> bool:
        if item.outcome in (Outcome.CONFLICT, Outcome.UNSURE):
            return True
        if item.outcome == Outcome.NOT_BACK and item.net.git_dir not in lost_wholes:
            return True
        if item.net.git_dir in wholes:
            return item.net.kind == Kind.WHOLE and (
                item.outcome != Outcome.ALREADY or item.net.git_dir in written
            )
        return item.outcome != Outcome.ALREADY and bool(item.net.subject)

    order = list(Outcome)
    return [
        GitDetail(
            git_dir=readable(item.net.git_dir),
            name=readable(item.net.name),
            subject=_subject(item),
            unsure=item.outcome == Outcome.UNSURE,
            action=_action(item),
            status=_shown_as(item)[0],
            outcome=_shown_as(item)[1],
            message=item.message or _destination(item),
            attribution=item.attribution,
            credit=item.credit,
        )
        for item in sorted(filter(is_listed, plan.items), key=lambda item: order.index(item.outcome))[
            :_LISTED
        ]
    ]


def git_stops(plan: GitPlan) -> list[Stop]:
    stops = []
    if conflicts := [item for item in plan.items if item.outcome == Outcome.CONFLICT]:
        more = f", and {len(conflicts) - 1} more in git" if conflicts[1:] else ""
        hint = (
            "`--conflicts skip` leaves that as it is; `--conflicts overwrite` sets it back all the same"
            " (`turnback redo` reverses that)"
        )
        message = f"{_subject(conflicts[0])} {conflicts[0].message}{more}"
        stops.append(Stop(kind="conflict", message=message, hints=[hint]))
    if unsure := [item for item in plan.items if item.outcome == Outcome.UNSURE]:
        hint = "`--unsure skip` leaves that as it is; `--unsure include` takes it back too"
        stops.append(
            Stop(kind="unsure", message=f"it is unsure who changed {_subject(unsure[0])}", hints=[hint])
        )
    return stops


def left_in_git(plan: GitPlan) -> list[str]:
    return [net.words for net in worth_telling(plan.left)[:_LISTED]]


def git_notes(plan: GitPlan, command: str | None) -> list[str]:
    """`command` is the one that takes back the rest."""
    if command and (left := left_in_git(plan)):
        return [f"left as it is in git: {describe_paths(left)}; `{command}` takes that back too"]
    return []


def _shown_as(item: GitItem) -> tuple[Status, ChangeOutcome]:
    # One that is listed although it is as it was stands for a repository whose other pieces are written.
    return SHOWN_AS[Outcome.TAKEN_BACK if item.outcome == Outcome.ALREADY else item.outcome]


def _subject(item: GitItem) -> str:
    net = item.net
    return readable((net.subject or net.name.partition(":")[2] or net.name) + in_repository(net.git_dir))


def _action(item: GitItem) -> Action:
    if item.outcome == Outcome.NOT_BACK:
        return "none"
    if not item.writes:
        return "restore" if item.outcome == Outcome.ALREADY else "none"
    return "delete" if item.target is None else "restore" if item.now else "recreate"


def _destination(item: GitItem) -> str:
    if item.writes and item.target and item.net.kind in (Kind.HEAD, Kind.REF):
        return readable(f"{'to' if item.now else 'at'} {position(item.target)}")
    return ""
