"""A plan, as the user is told of it. Pure."""

from turnback.protocol.base import WithPath, exact_fields, readable
from turnback.protocol.undo import Action, ChangeOutcome, Detail, Status, Stop
from turnbackd.history.turn_queries import Turn
from turnbackd.paths import WorkspacePath, parent_of
from turnbackd.storage.entries import Directory, same_content
from turnbackd.text.amounts import counted
from turnbackd.undo.plan.model import Item, Outcome, Plan

_UNREMARKABLE = (Outcome.ALREADY, Outcome.DERIVED)
SHOWN_AS: dict[Outcome, tuple[Status, ChangeOutcome]] = {
    Outcome.CONFLICT: ("conflict", "not_back"),
    Outcome.UNSURE: ("conflict", "not_back"),
    Outcome.OPEN: ("conflict", "not_back"),
    Outcome.NOT_BACK: ("skipped", "not_back"),
    Outcome.LEFT: ("skipped", "left"),
    Outcome.DERIVED: ("skipped", "derived"),
    Outcome.ALREADY: ("skipped", "already"),
    Outcome.TAKEN_BACK: ("rewound", "taken_back"),
}


def details_of(plan: Plan) -> list[Detail]:
    """One for each item, but that a rename, a bundle, and a folder with its files each count once."""
    items = {item.path: item for item in plan.items if item.message or item.outcome not in _UNREMARKABLE}
    parents = {parent_of(path) for path in items if path}
    details: dict[WorkspacePath, Detail] = {}
    for item in items.values():
        if item.bundle is not None:
            details[item.bundle] = _detail(item.bundle, item, "none")
        elif item.moves_to is not None:
            details[item.path] = _rename(item, items[item.moves_to])
        elif item.moves_from is None and not (item.path in parents and _only_follows_its_files(item)):
            details.setdefault(item.path, _detail(item.path, item, _action(item)))
    return list(details.values())


def not_back(path: str, why: str) -> Detail:
    """For what never got as far as a plan."""
    return Detail(
        **exact_fields("path", path), action="none", status="skipped", outcome="not_back", message=why
    )


def _detail(path: WorkspacePath, item: Item, action: Action) -> Detail:
    status, outcome = SHOWN_AS[item.outcome]
    return Detail(
        **exact_fields("path", path or "."),
        action=action,
        status=status,
        outcome=outcome,
        message=item.message,
        attribution=item.attribution,
        credit=item.credit,
        unsure=item.outcome == Outcome.UNSURE,
        presumed=item.is_presumed and item.outcome == Outcome.TAKEN_BACK,
        derived=item.derived and item.bundle is None,
    )


def _rename(going: Item, coming: Item) -> Detail:
    detail = _detail(going.path, going, "rename")
    detail.to = WithPath(**exact_fields("path", coming.path))
    remarks = {
        "its edits are taken back": going.now != coming.target,
        "later edits go with it": coming.merged,
    }
    detail.message = "; ".join(filter(None, [going.message, *filter(remarks.get, remarks)]))
    return detail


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
            own = conflicts[0].blocked_turn or first.id
            hints.append(f"see both edits with `turnback diff {own}` and `turnback diff {later}`")
        hints.append(
            f"`--conflicts skip` {rest}; `--conflicts overwrite` also drops every later edit of such a file"
            " (`turnback redo` brings them back)"
        )
        stops.append(Stop(kind="conflict", message=message + _and_more(conflicts), hints=hints))
    if unsure := plan.with_outcome(Outcome.UNSURE):
        first_one = unsure[0]
        why = f" ({first_one.doubt})" if first_one.doubt else ""
        message = f"it is unsure who changed {readable(first_one.path)}{why}{_and_more(unsure)}"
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
