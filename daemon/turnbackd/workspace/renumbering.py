"""Rewrites a journal's records so that they can follow those of another journal."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from turnback.protocol.base import TurnId
from turnback.protocol.judge import Opinion
from turnback.protocol.tasks import TaskInfo
from turnbackd.audit.findings import digest
from turnbackd.audit.records import (
    Decided,
    Finding,
    FindingWithdrawn,
    GitControlsSeen,
    Reopened,
    TurnScanned,
)
from turnbackd.checks.opinions import AgentSaid, OpinionGiven
from turnbackd.checks.records import CheckRan, GateDecided, Trusted
from turnbackd.git_state.records import GitChange, GitCopiesForgotten, GitObjects, GitSnapshot
from turnbackd.history.records import (
    CallBegan,
    CallEnded,
    CallHeld,
    Credited,
    Forgotten,
    JobBegan,
    JobEnded,
    Labelled,
    Observed,
    Pinned,
    Repaired,
    Takeback,
    TurnBegan,
    TurnEnded,
    TurnResumed,
)
from turnbackd.history.tasks import Task, task_id
from turnbackd.history.turn_ids import turn_id, turn_number
from turnbackd.recording.exports import Exported
from turnbackd.review.records import Reviewed
from turnbackd.storage.records import Record
from turnbackd.undo.apply.records import PlanBegan, PlanEnded, PlanStep
from turnbackd.watching.records import Change, Snapshot

# These refer to no other record, turn, finding or task.
_UNNUMBERED = (
    *(Snapshot, GitSnapshot, GitObjects, GitCopiesForgotten, GitControlsSeen),
    *(PlanBegan, PlanStep, PlanEnded, Labelled, Trusted, CheckRan),
)
_OF_A_TURN = (TurnEnded, TurnResumed, CallBegan, JobEnded, Pinned, GateDecided, AgentSaid)
_TURN_IN_TEXT = re.compile(r"(?<![\w/-])T[0-9]+(?![\w/-])")
_TASK = re.compile(r"task-([0-9]+)")


class Shift(NamedTuple):
    """What is added to each kind of number: the highest one of the journal that comes first."""

    seqs: int
    turns: int
    findings: int
    # The `seq` from which the first journal has yet to be reviewed.
    unreviewed_from: int

    def applied_to(self, record: Record) -> Record:
        match record:
            case Change() | GitChange():
                return replace(
                    record,
                    open=self._seqs(record.open),
                    behind=self._seqs(record.behind),
                    guessed=self._seqs(record.guessed),
                )
            case TurnBegan():
                return replace(
                    record,
                    turn=self._turn(record.turn),
                    part_of=record.part_of and self._turn(record.part_of),
                    label=self._in_text(record.label) if record.kind == "undo" else record.label,
                    session=record.session and self._task(record.session),
                )
            case CallHeld() | CallEnded() | Observed():
                begin = record.begin and record.begin + self.seqs
                return replace(record, turn=self._turn(record.turn), begin=begin)
            case JobBegan():
                return replace(
                    record, turn=self._turn(record.turn), call=record.call and record.call + self.seqs
                )
            case Takeback():
                return replace(
                    record,
                    turn=record.turn and self._turn(record.turn),
                    turns=self._turns(record.turns),
                    undone=self._ranges(record.undone),
                    passed=self._ranges(record.passed),
                )
            case Credited():
                return replace(
                    record,
                    turn=self._turn(record.turn),
                    changes=self._ranges(record.changes),
                    open=self._seqs(record.open),
                    guessed=self._seqs(record.guessed),
                )
            case Reviewed():
                marks = [(seq + self.seqs, *rest) for seq, *rest in record.marks]
                undo = record.undo and self._turn(record.undo)
                # That review never showed the first journal's changes, so the next one must.
                return replace(record, marks=marks, undo=undo, since=self.unreviewed_from, is_finished=False)
            case Finding():
                return self._of_finding(record)
            case FindingWithdrawn():
                return replace(record, id=self._finding(record.id))
            case Decided() | Reopened():
                return replace(record, finding=self._finding(record.finding))
            case TurnScanned():
                return replace(record, turn=self._turn(record.turn), through=record.through + self.seqs)
            case OpinionGiven():
                return replace(record, turn=self._turn(record.turn), opinion=self._of_opinion(record.opinion))
            case Exported():
                target = record.target and self._task(self._in_text(record.target))
                return replace(record, last_turn=self._turn(record.last_turn), target=target)
            case Task():
                return replace(record, info=self._of_task(record.info))
            case Forgotten():
                return replace(record, before=record.before and self._turn(record.before))
            case Repaired():
                return replace(record, damage=self._seqs(record.damage))
        if isinstance(record, _OF_A_TURN):
            return replace(record, turn=self._turn(record.turn))
        if isinstance(record, _UNNUMBERED):
            return record
        raise ValueError(f"a `{record.TYPE}` record cannot be renumbered")

    def _of_finding(self, finding: Finding) -> Finding:
        found_in = finding.found_in
        return replace(
            finding,
            id=self._finding(finding.id),
            # A key is made from a turn's id or a call's `seq`, so the other journal may have the same one.
            key=digest(finding.key, self.seqs),
            turn=finding.turn and self._turn(finding.turn),
            session=finding.session and self._task(finding.session),
            found_in=found_in and replace(found_in, begin=found_in.begin + self.seqs),
        )

    def _of_opinion(self, opinion: Opinion) -> Opinion:
        return replace(opinion, turns=self._turns(opinion.turns))

    def _of_task(self, task: TaskInfo) -> TaskInfo:
        task = replace(
            task,
            id=self._task(task.id),
            undo_turns=self._turns(task.undo_turns),
            approvals=[replace(each, finding=self._finding(each.finding)) for each in task.approvals],
            files=[replace(each, allowed_by=[*map(self._finding, each.allowed_by)]) for each in task.files],
        )
        if worktree := task.worktree:
            # Its rounds' turns are in the worktree's own journal, which keeps its numbers.
            applied = worktree.applied_turn and self._turn(worktree.applied_turn)
            earlier = self._turns(worktree.earlier_turns)
            return replace(task, worktree=replace(worktree, applied_turn=applied, earlier_turns=earlier))
        rounds = [
            replace(
                each, turns=self._turns(each.turns), opinion=each.opinion and self._of_opinion(each.opinion)
            )
            for each in task.rounds
        ]
        return replace(task, rounds=rounds)

    def _seqs(self, seqs: list[int]) -> list[int]:
        return [seq + self.seqs for seq in seqs]

    def _ranges(self, ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
        return [(first + self.seqs, last + self.seqs) for first, last in ranges]

    def _turn(self, turn: TurnId) -> TurnId:
        return turn_id(turn_number(turn) + self.turns)

    def _turns(self, turns: list[TurnId]) -> list[TurnId]:
        return [*map(self._turn, turns)]

    def _in_text(self, text: str) -> str:
        return _TURN_IN_TEXT.sub(lambda found: self._turn(found[0]), text)

    def _finding(self, finding: str) -> str:
        return f"F{int(finding[1:]) + self.findings}"

    def _task(self, name: str) -> str:
        """Any other name than a task's stays as it is."""
        found = _TASK.fullmatch(name)
        return task_id(int(found[1]) + self.seqs) if found else name
