"""A plan, as the user is told of it. Pure."""

from turnback.protocol.base import exact_fields, readable
from turnback.protocol.undo import Action, Detail, Status, Stop
from turnbackd.history.turn_queries import Turn
from turnbackd.paths import parent_of
from turnbackd.storage.entries import Directory, same_content
from turnbackd.text.amounts import counted
from turnbackd.undo.plan.model import Item, Outcome, Plan

STATUS: dict[Outcome, Status] = {
    Outcome.CONFLICT: "conflict",
    Outcome.UNSURE: "conflict",
    Outcome.OPEN: "conflict",
    Outcome.LEFT: "skipped",
    Outcome.NOT_BACK: "skipped",
    Outcome.DERIVED: "skipped",
    Outcome.ALREADY: "skipped",
    Outcome.TAKEN_BACK: "rewound",
}


def details_of(plan: Plan) -> list[Detail]:
    """Conflicts first, then what is skipped. A folder that only follows its files is not listed."""
    items = [item for item in plan.items if item.outcome != Outcome.ALREADY or item.message]
    parents = {parent_of(item.path) for item in items if item.path}
    order = list(STATUS)
    return [
        Detail(
            **exact_fields("path", item.path or "."),
            action=_action(item),
            status=STATUS[item.outcome],
            message=item.message,
            attribution=item.attribution,
            credit=item.credit,
            derived=item.derived,
        )
        for item in sorted(items, key=lambda item: order.index(item.outcome))
        if not (item.path in parents and _only_follows_its_files(item))
    ]


def plan_stops(plan: Plan, first: Turn) -> list[Stop]:
    """`first` is the oldest turn being taken back."""
    if not plan.with_outcome(Outcome.CONFLICT, Outcome.UNSURE, Outcome.OPEN):
        return []
    stops = []
    others = sum(detail.status == "rewound" for detail in details_of(plan))
    rest = f"undoes the other {counted(others, 'file')}" if others else "leaves it as it is"
    if conflicts := plan.with_outcome(Outcome.CONFLICT):
        message, hints = f"{readable(conflicts[0].path)} {conflicts[0].message}", []
        if later := conflicts[0].clashes_with:
            hints.append(f"see both edits with `turnback diff {first.id}` and `turnback diff {later}`")
        hints.append(
            f"`--conflicts skip` {rest}; `--conflicts overwrite` also drops every later edit of such a file"
            " (`turnback redo` brings them back)"
        )
        stops.append(Stop(kind="conflict", message=message + _and_more(conflicts), hints=hints))
    if unsure := plan.with_outcome(Outcome.UNSURE):
        message = (
            f"it is unsure who changed {readable(unsure[0].path)}{_and_more(unsure)}:"
            " someone else was at work too, or the call never reported its end"
        )
        hints = [f"`--unsure skip` {rest}; `--unsure include` takes the unsure changes back too"]
        stops.append(Stop(kind="unsure", message=message, hints=hints))
    return stops + open_file_stops(plan, f"`--conflicts skip` {rest}")


def open_file_stops(plan: Plan, *other_ways: str) -> list[Stop]:
    if not (held := plan.with_outcome(Outcome.OPEN)):
        return []
    message = f"{readable(held[0].path)} {held[0].message}{_and_more(held)}"
    hint = "end that process, then try again: what it wrote after its file was replaced would be lost"
    return [Stop(kind="open", message=message, hints=[hint, *other_ways])]


def _and_more(items: list[Item]) -> str:
    return f", and {len(items) - 1} more" if len(items) > 1 else ""


def _only_follows_its_files(item: Item) -> bool:
    comes_or_goes = {type(item.now), type(item.target)} == {Directory, type(None)}
    return comes_or_goes or (item.outcome == Outcome.ALREADY and isinstance(item.now, Directory | None))


def _action(item: Item) -> Action:
    now, target = item.now, item.target
    if now == target:
        return "restore" if item.new_name else "none"
    if target is None:
        return "delete"
    if now is None:
        return "recreate"
    if item.overwrites:
        return "overwrite"
    if item.merged:
        return "merge"
    return (
        "chmod"
        if same_content(now, target) or (isinstance(now, Directory) and isinstance(target, Directory))
        else "restore"
    )
