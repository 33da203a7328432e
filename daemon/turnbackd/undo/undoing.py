"""`undo`, `rewind`, `redo` and `restore`: checkpoint, select the changes, and propose their reversal."""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import filterfalse

from turnback.protocol.base import TurnId
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.undo import PlanParams, Report, Stop, UndoParams
from turnbackd.history.net import net_changes
from turnbackd.history.open_turns import SessionKey
from turnbackd.history.records import Crossing, Takeback, TurnBegan, as_ranges
from turnbackd.history.timeline import prompt_of
from turnbackd.paths import AbsolutePath, WorkspacePath, disk_path
from turnbackd.recording.calls import Calls
from turnbackd.recording.hook_trail import drops_in
from turnbackd.recording.recorder import Recorder
from turnbackd.recording.turns import redact_label
from turnbackd.recording.view import PlanProgress, WorkspaceView
from turnbackd.shell.places import Places
from turnbackd.undo.chosen_call import position_of
from turnbackd.undo.git.part import GitPart
from turnbackd.undo.plan.model import Choices, Outcome, Plan, Remedy, Staying
from turnbackd.undo.plan.narrowing import narrow_to_hunks
from turnbackd.undo.plan.planner import make_plan, spare_open_files
from turnbackd.undo.present import WorkspacePresent
from turnbackd.undo.proposal import Proposal, carry_out
from turnbackd.undo.report.account import ways_on
from turnbackd.undo.report.damage_guard import DAMAGE_HINTS, describe_damage
from turnbackd.undo.report.details import plan_stops
from turnbackd.undo.report.diffs import add_diffs
from turnbackd.undo.report.git import git_notes, git_stops
from turnbackd.undo.report.head_guard import head_notes, head_stops
from turnbackd.undo.report.later_edits import name_later_edits, name_later_moves
from turnbackd.undo.report.manual import manual_effects
from turnbackd.undo.report.missed import as_stop, missed_work
from turnbackd.undo.report.remarks import install_notes, passed_over, stops_for_passing, what_stays
from turnbackd.undo.selection import Selection, Selector
from turnbackd.watching.dirty import Boundary
from turnbackd.watching.scan import Unstored

Choose = Callable[[Selector], Selection]

_DESCRIBED_TURNS = 5


class Undoing:
    def __init__(self, recorder: Recorder, calls: Calls) -> None:
        self._recorder = recorder
        self._view = recorder.view
        self._calls = calls

    def run(
        self,
        choose: Choose,
        params: PlanParams,
        agent: SessionKey | None = None,
        elsewhere: Collection[TurnId] = (),
        crossing: Crossing | None = None,
        staying: Sequence[Staying] = (),
    ) -> Report:
        """Plans the undo, applies it unless it is a dry run or has `stops`, and returns the report.

        `elsewhere` are the turns that have changes left to take back in other workspaces.
        """
        self._view.plan_progress = PlanProgress()
        selection, unstored = self.select(choose, params, agent, elsewhere)
        refusal = _refusal(selection, params, agent) if agent else None
        if refusal and not params.dry_run:
            raise TurnbackError(ErrorKind.FORBIDDEN, refusal, "ask the user to run this command")
        with ExitStack() as cleanup:
            cleanup.callback(self._recorder.holds.end_loans)
            proposal = self._propose(selection, unstored, params, agent, staying, cleanup)
            proposal.began.crossing = crossing
            proposal.notes.extend([f"only the user can apply this plan: {refusal}"] if refusal else [])
            with self._calls.keeping_open(agent):
                report = carry_out(self._recorder, proposal, params.plan_id, dry_run=params.dry_run)
            if params.diffs:
                add_diffs(
                    report.details[: params.diffed_files],
                    proposal.plan,
                    self._view,
                    reveal=params.reveal and not agent,
                )
            if report.turn or report.dry_run:
                report.notes += install_notes(proposal.plan, self._view.root, self._view.store.read)
        report.prompts = [prompt_of(turn) for turn in selection.turns[:_DESCRIBED_TURNS]]
        return report

    def select(
        self, choose: Choose, params: PlanParams, agent: SessionKey | None, elsewhere: Collection[TurnId]
    ) -> tuple[Selection, Unstored]:
        """Brings the record up to date, and chooses. Also gives the changes that found no room."""
        paths, ledger = self._view.locate(params.paths), self._recorder.ledger

        rules = self._recorder.capture.names.rules_for(paths)

        def select() -> Selection:
            ledger.flush()
            ledger.index.catch_up()
            with self._view.reading() as timeline:
                is_behind = bool(unstored.paths)
                return choose(
                    Selector(
                        timeline.history,
                        self._view.store.read,
                        paths,
                        agent,
                        ledger.clock(),
                        is_behind=is_behind,
                        name_rules=rules,
                        with_git=params.git,
                        elsewhere=elsewhere,
                        by_hunks=_hunk_lines(params, self._view),
                    )
                )

        _, unstored = self._recorder.record_what_fits(Boundary.TURN)
        self._recorder.capture.require_online()
        try:
            selection = select()
        except TurnbackError as error:
            if lost := self._view.lost_history:
                error.hints = (lost.message, *error.hints)
            raise
        # Look at the selected paths themselves: a write through a hard link from outside gives no event.
        touched = {past.change.path for past in selection.changes}
        changed, unstored = self._recorder.record_what_fits(Boundary.TURN, touched, sweep=False)
        return select() if changed else selection, unstored

    def _propose(
        self,
        selection: Selection,
        unstored: Unstored,
        params: PlanParams,
        agent: SessionKey | None,
        staying: Sequence[Staying],
        cleanup: ExitStack,
    ) -> Proposal:
        view, turns = self._view, selection.turns
        choices = Choices(
            selection.merges,
            params.conflicts,
            params.unsure,
            {turn.number for turn in turns},
            selection.since_seq,
            staying,
            view.locate(params.keep),
        )
        git = GitPart(self._recorder, selection, choices, cleanup)
        covered = list(filter(git.covers, selection.changes))
        changes = list(filterfalse(git.covers, selection.changes))
        present = WorkspacePresent(self._recorder, [past.change for past in changes])
        present.going = git.going()
        plan = make_plan(changes, present, choices, selection.renames)
        if lines := _hunk_lines(params, view):
            if len(turns) > 1:
                raise TurnbackError(ErrorKind.INVALID_PARAMS, "hunks are taken back from one turn at a time")
            narrow_to_hunks(plan, net_changes(changes), lines, present.read, selection.renames)
            spare_open_files(plan, present, choices)
        stops = [] if params.ignore_head else head_stops(selection, view.repository, git.plan, view.root)
        stops += git_stops(git.plan)
        notes = [*filter(None, [selection.note]), *head_notes(selection, view.repository, git.plan)]
        notes += [*git_notes(git.plan, _with_git(selection)), *git.pushed_notes(), *git.reflog_notes()]
        with view.reading() as timeline:
            history, places = timeline.history, Places(view.root, str(view.shared.home))
            # `restore` takes back files, not turns, so their other effects are not listed.
            manual = manual_effects(
                history, () if selection.command == "restore" else turns, places, selection.call
            )
            call = selection.call and position_of(history, selection.call)
            damage = describe_damage(selection, history)
            if damage and params.conflicts == "stop":
                stops.append(Stop(kind="damaged", message=damage, hints=DAMAGE_HINTS))
            elif damage:
                notes.append(damage)
            if selection.merges:
                later, at_work = passed_over(history, selection), self._recorder.activity.sessions
                stops += stops_for_passing(history, () if params.paths else later, turns[0], at_work, places)
                notes += () if selection.call else what_stays(history, turns, later, at_work)
            for missed in missed_work(history, drops_in(view.root, view.shared.locations)):
                if missed.turn.number > turns[0].number and selection.is_default:
                    stops.append(as_stop(missed, turns[0]))
                elif missed.turn not in turns and missed.turn.number >= turns[-1].number - 1:
                    notes.append(f"{missed.message}; {missed.hint}")
            name_later_edits(plan, changes, history, present.read)
            name_later_moves(git.plan, history)
            stops += plan_stops(plan, turns[-1])
        began = TurnBegan(
            turn="",
            kind="undo",
            via=selection.command,
            label=redact_label(f"undo part of {turns[0].id}" if lines else selection.label).text,
            part_of=turns[0].id if lines else None,
            agent=agent and agent.agent,
            session=agent and agent.session,
        )
        ids = [turn.id for turn in turns]
        return Proposal(
            plan,
            present,
            unstored,
            began,
            lambda turn: _takeback(plan, git.dealt_with(covered), turn, ids),
            stops,
            notes,
            ids,
            manual,
            git,
            partial(ways_on, again=_again(selection, call, view.root), first=turns[-1].id, root=view.root),
            ends_turns=selection.call is None,
        )


def _hunk_lines(params: PlanParams, view: WorkspaceView) -> dict[WorkspacePath, set[int]]:
    lines: dict[WorkspacePath, set[int]] = {}
    if not isinstance(params, UndoParams):
        return lines
    for hunk in params.hunks:
        path, _, line = hunk.rpartition(":")
        lines.setdefault(view.locate_on_disk([path])[0], set()).add(int(line))
    return lines


def _with_git(selection: Selection) -> str | None:
    """The command that takes back what this one leaves in git."""
    ids = " ".join(turn.id for turn in reversed(selection.turns))
    if selection.call:
        return "--git"
    if selection.command == "undo":
        return f"turnback undo {ids} --git"
    return "--git" if selection.command == "rewind" else None


def _again(selection: Selection, call: str | None, root: AbsolutePath) -> list[str]:
    """The arguments of a command that takes back whatever this one leaves of the selection."""
    ids, paths = (
        [turn.id for turn in reversed(selection.turns)],
        [disk_path(root, path) for path in sorted(selection.paths)],
    )
    if selection.command == "restore":
        return ["restore", *paths, *([] if selection.is_last_content else ["--before", ids[0]])]
    command = ["undo", *ids] if selection.merges else ["rewind", ids[0], "--scope", "everyone"]
    command = ["undo", "--call", call] if call else command
    return [*command, *(word for path in paths for word in ("--path", path)), *["--git"] * selection.with_git]


def _takeback(
    plan: Plan, in_git: tuple[list[int], list[int]], undo_turn: TurnId | None, turns: list[TurnId]
) -> list[Takeback]:
    """What the user left, or what only waits for a process to end, is still there for a bare `undo`."""
    undone, passed = map(list, in_git)
    for item in plan.items:
        if item.outcome in (Outcome.TAKEN_BACK, Outcome.ALREADY):
            undone += item.changes
        elif item.outcome in (Outcome.NOT_BACK, Outcome.DERIVED) and item.remedy != Remedy.RETRY:
            passed += item.changes
    takeback = Takeback(turn=undo_turn, turns=turns, undone=as_ranges(undone), passed=as_ranges(passed))
    return [takeback] if undo_turn or undone or passed else []


def _refusal(selection: Selection, params: PlanParams, agent: SessionKey) -> str | None:
    if not selection.merges or params.conflicts == "overwrite" or params.unsure == "include":
        return "an agent may not overwrite what someone else may have written"
    if others := [turn.id for turn in selection.turns if turn.session_key != agent]:
        return f"an agent may take back only its own session's turns, and {others[0]} is not one"
    return None
