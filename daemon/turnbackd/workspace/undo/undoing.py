"""`undo`, `rewind`, `redo` and `restore`: checkpoint, select, plan, and apply the plan as a turn."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from turnback.protocol.base import TurnId, readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.undo import PlanParams, Report, Stop
from turnbackd.history.activity import SessionKey
from turnbackd.history.queries import History, Turn
from turnbackd.history.records import Takeback, TurnBegan, TurnEnded, as_ranges
from turnbackd.rewind.apply import Found, apply_steps
from turnbackd.rewind.damage_guard import DAMAGE_HINTS, describe_damage
from turnbackd.rewind.head_guard import head_notes, head_stops
from turnbackd.rewind.plan import Item, Plan, Policy, Verdict
from turnbackd.rewind.planner import make_plan
from turnbackd.rewind.report import details_of, plan_stops
from turnbackd.rewind.selection import Selection, Selector
from turnbackd.shell.places import Places
from turnbackd.storage.disk import Disk
from turnbackd.storage.entries import Directory
from turnbackd.storage.objects import ObjectWriter
from turnbackd.storage.records import Record
from turnbackd.watching.dirty import Boundary
from turnbackd.watching.records import Change
from turnbackd.watching.scan import Shortfall
from turnbackd.watching.tree import ancestors
from turnbackd.workspace.recording.command_effects import manual_effects
from turnbackd.workspace.recording.recorder import Recorder
from turnbackd.workspace.recording.sessions import Sessions
from turnbackd.workspace.recording.turns import redact_label
from turnbackd.workspace.undo.present import WorkspacePresent

Choose = Callable[[Selector], Selection]


class Undoing:
    def __init__(self, recorder: Recorder, sessions: Sessions, disk: Disk, home: Path) -> None:
        self._recorder = recorder
        self._ledger = recorder.ledger
        self._capture = recorder.capture
        self._sessions = sessions
        self._disk = disk
        self._places = Places(recorder.capture.root, str(home))

    def run(self, choose: Choose, params: PlanParams, agent: SessionKey | None = None) -> Report:
        """Returns the report, with `stops` if nothing was written because of them."""
        selection, shortfall = self._select(choose, params, agent)
        refusal = _refusal(selection, params, agent) if agent else None
        if refusal and not params.dry_run:
            raise TurnbackError(ErrorKind.FORBIDDEN, refusal, "ask the user to run this command")
        present = WorkspacePresent(
            self._recorder, {past.change.path for past in selection.changes if past.change.guest}
        )
        policy = Policy(
            selection.merges, params.conflicts, params.unsure, {turn.number for turn in selection.turns}
        )
        plan = make_plan(selection.changes, present, policy)
        _require_stored(plan, shortfall)
        if params.plan_id not in (None, plan.id):
            raise TurnbackError(
                ErrorKind.STALE,
                "the workspace has changed since that plan was made; nothing was changed",
                "look at the new plan, then try again",
            )
        report = self._report(selection, plan, params)
        if shortfall.paths:
            unstored = _some_of(shortfall.paths)
            report.notes.append(f"left as it is, since the store has no room for its changes: {unstored}")
        report.notes += [f"only the user can apply this plan: {refusal}"] if refusal else []
        if not params.dry_run and not report.stops:
            with self._sessions.keeping_calls_open(agent):
                report.turn = self._take_back(selection, plan, present, agent)
        return report

    def write(
        self, plan: Plan, present: WorkspacePresent, began: TurnBegan, also: Sequence[Record] = ()
    ) -> None:
        """Carries out a plan as one whole turn. `began` is from `Turns.next_record`."""
        # The cap must not be what keeps a user from their files.
        merges = ObjectWriter(self._ledger.store, past_the_cap=True)
        for content in plan.merged.values():
            merges.put(content)
        merges.flush()
        items = [item for item in plan.items if item.target != item.now]

        def describe(found: Found) -> list[Record]:
            owner = [self._ledger.next_seq]
            changes = [
                Change(
                    path=item.path,
                    open=owner,
                    before=item.now,
                    after=known.entry if (known := found[item.path]) else None,
                    ignored=item.ignored,
                    guest=item.path in present.guests,
                )
                for item in items
            ]
            return [began, *changes, *also, TurnEnded(turn=began.turn, reason="done", head=began.head)]

        in_tree = [item.path for item in items if item.path not in present.guests]
        try:
            found = apply_steps(plan.id, plan.steps, describe, self._capture.root, self._ledger, self._disk)
        finally:
            # New directories need watches, and a restored ignore file has to be read.
            self._capture.mark(in_tree)
        merges.release()
        self._recorder.turns.last_number += 1
        for path in in_tree:
            self._capture.tree.put(path, found[path])
        self._recorder.guests.overwritten({item.path: found[item.path] for item in items})

    def _select(
        self, choose: Choose, params: PlanParams, agent: SessionKey | None
    ) -> tuple[Selection, Shortfall]:
        paths = self._sessions.locate(params.paths, follow=False)

        def select() -> Selection:
            self._ledger.flush()
            self._ledger.index.catch_up()
            with self._ledger.index.reading() as database:
                now, is_behind = self._ledger.clock(), bool(shortfall.paths)
                return choose(Selector(History(database), paths, agent, now, is_behind=is_behind))

        _, shortfall = self._recorder.record_what_fits(Boundary.TURN)
        self._capture.require_online()
        selection = select()
        # Some writes give no event, such as one through a hard link from outside.
        touched = {past.change.path for past in selection.changes}
        changed, shortfall = self._recorder.record_what_fits(Boundary.TURN, touched, sweep=False)
        return select() if changed else selection, shortfall

    def _report(self, selection: Selection, plan: Plan, params: PlanParams) -> Report:
        repository = self._capture.coverage.repository
        stops: list[Stop] = [] if params.ignore_head else head_stops(selection, repository)
        with self._ledger.index.reading() as database:
            history = History(database)
            # `restore` takes back no turn as a whole.
            turns = () if selection.command == "restore" else selection.turns
            manual = manual_effects(history, turns, self._places)
            damage = describe_damage(selection, history)
        notes = head_notes(selection, repository)
        if damage and params.conflicts == "stop":
            stops.append(Stop(kind="damaged", message=damage, hints=DAMAGE_HINTS))
        elif damage:
            notes.append(damage)
        stops += plan_stops(plan, selection.turns[-1], lambda item: self._last_to_change(item, selection))
        details = details_of(plan)
        counts = Counter(detail.status for detail in details)
        return Report(
            plan_id=plan.id,
            dry_run=params.dry_run,
            turn=None,
            turns=[turn.id for turn in selection.turns],
            rewound=0 if stops and not params.dry_run else counts["rewound"],
            skipped=counts["skipped"],
            failed=counts["failed"],
            conflicts=counts["conflict"],
            details=details,
            manual=manual,
            stops=stops,
            notes=notes,
        )

    def _last_to_change(self, item: Item, selection: Selection) -> Turn | None:
        chosen = {turn.number for turn in selection.turns}
        with self._ledger.index.reading() as database:
            history = History(database)
            later = history.changes_since(min(item.changes, default=0), [item.path])
            others = [owner.turn for past in later for owner in past.owners if owner.turn not in chosen]
            return history.turn(others[-1]) if others else None

    def _take_back(
        self, selection: Selection, plan: Plan, present: WorkspacePresent, agent: SessionKey | None
    ) -> TurnId | None:
        self._recorder.end_outside("done")
        self._recorder.end_turns({turn.id for turn in selection.turns}, "undone")
        began = self._recorder.turns.next_record(
            "undo",
            via=selection.command,
            label=redact_label(selection.label).text,
            agent=agent and agent.agent,
            session=agent and agent.session,
        )
        takeback = Takeback(
            turn=began.turn if plan.steps else None,
            turns=[turn.id for turn in selection.turns],
            undone=_changes_of(plan.with_verdict(Verdict.WRITE, Verdict.DONE)),
            passed=_changes_of(plan.with_verdict(Verdict.PASS)),
        )
        if plan.steps:
            self.write(plan, present, began, [takeback])
        elif takeback.undone or takeback.passed:
            self._ledger.commit([takeback])
        return takeback.turn


def _require_stored(plan: Plan, shortfall: Shortfall) -> None:
    """Such a plan was made from what those files held earlier, and would overwrite their only copy."""
    if refusal := shortfall.refusal:
        planned = {item.path for item in plan.items}
        cleared = {item.path for item in plan.items if not isinstance(item.target, Directory)}
        if at_risk := [
            path for path in shortfall.paths if path in planned or not cleared.isdisjoint(ancestors(path))
        ]:
            message = (
                f"nothing was changed, since {_some_of(at_risk)} cannot be stored first. {refusal.message}"
            )
            raise TurnbackError(
                refusal.kind, message, *refusal.hints, "or take back other files with `--path`"
            )


def _some_of(paths: Collection[str]) -> str:
    return readable(min(paths)) + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")


def _changes_of(items: list[Item]) -> list[tuple[int, int]]:
    return as_ranges(seq for item in items for seq in item.changes)


def _refusal(selection: Selection, params: PlanParams, agent: SessionKey) -> str | None:
    if not selection.merges or params.conflicts == "overwrite" or params.unsure == "include":
        return "an agent may not overwrite what someone else may have written"
    if others := [turn.id for turn in selection.turns if turn.session_key != agent]:
        return f"an agent may take back only its own session's turns, and {others[0]} is not one"
    return None
