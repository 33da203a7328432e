"""From a workspace's history to a `Lineage`, within one consistent view."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from turnback.protocol.checks import CheckState
from turnback.protocol.evidence import DirectSession, FinalStatus, StopReason
from turnbackd.audit.edits import text_of
from turnbackd.audit.queries import Findings
from turnbackd.audit.unverified import UNVERIFIED
from turnbackd.checks.freshness import changed_inputs
from turnbackd.checks.manifest import Check
from turnbackd.checks.status import AssessedCheck
from turnbackd.checks.tables import CheckLog
from turnbackd.evidence.file_changes import file_changes
from turnbackd.evidence.lineage import CheckOutcome, JournalRange, Lineage, audit_verdict
from turnbackd.evidence.selection import Selection
from turnbackd.history.attribution import attribute
from turnbackd.history.net import NetChange, net_changes, worth_listing
from turnbackd.history.queries import History, PastChange, Turn
from turnbackd.history.tables import Standing
from turnbackd.history.timeline import Timeline
from turnbackd.storage.entries import Reason, Unprotected
from turnbackd.storage.records import format_time
from turnbackd.tasks.check_scripts import check_altered_by
from turnbackd.tasks.review import scripts_before
from turnbackd.workspace.recording.check_results import Survey
from turnbackd.workspace.view import WorkspaceView


def gather(
    workspace: WorkspaceView,
    timeline: Timeline,
    survey: Survey,
    selection: Selection,
    *,
    with_files: bool = True,
) -> Lineage:
    """As a direct session. `survey` was taken before the view. Without files, it compares no content."""
    history, turns = timeline.history, selection.turns
    log, last = CheckLog(history.database), turns[-1]
    changes = history.changes_of(turn.number for turn in turns)
    # Where the undo is not among these turns, what it took back is simply not their work any more.
    has_undo = any(turn.kind == "undo" for turn in turns)
    standing = [past for past in changes if has_undo or past.standing != Standing.UNDONE]
    nets = worth_listing(net_changes(standing))
    paths = changed_inputs(nets)
    relevant = [each for each in survey.checks if any(map(each.check.globs.match, paths))]
    calls = [call for turn in turns for call in history.calls(turn.number)]
    head = (last.ended or last.began).head
    lineage = Lineage(
        id=selection.id,
        goal=next((turn.label for turn in turns if turn.label), "(no prompt or label was recorded)"),
        created_at=turns[0].began_at,
        updated_at=last.ended_at or format_time(workspace.shared.clock()),
        final_status="accepted",
        stop_reason="success",
        next_action="Review the change, and merge it.",
        turns=[turn.id for turn in turns],
        journal=JournalRange(
            turns[0].seq, *history.database.execute("SELECT seq, sha256 FROM progress").fetchone()
        ),
        commit=head.commit if head else None,
        agent=next((turn.began.agent for turn in reversed(turns) if turn.began.agent), None),
        checks=_outcomes(relevant, history, changes, survey.seq) if relevant else [],
        findings=Findings(history.database).of_turns(turn.number for turn in turns),
        warnings=list(_warnings(turns, nets, has_undone=len(standing) < len(changes))),
        errors=[f"the journal is damaged: {damage}" for damage in workspace.journal.damage.copy()],
        unseen=[
            *_unseen(turns, nets),
            *(f"no file shows: {what}" for call in calls for what in call.began.manual),
        ],
        policy_issues=sum(map(bool, (survey.approval.refusal, workspace.settings.error))),
    )
    if survey.approval.limitation or not relevant:
        lineage.warnings.insert(0, survey.approval.limitation or "no check is relevant to what changed")
    lineage.warnings[:0] = _altered_checks(workspace, [each.check for each in relevant], nets)
    if not workspace.settings.current.audit.enabled:
        lineage.unseen.insert(0, "the audit is off, so there may be no findings where there should be")
    if selection.session and history.whole_after():
        lineage.unseen.append("old history has expired, and this session may have had turns in it")
    _judge(lineage, log, last, has_changes=bool(nets), is_trusted=not survey.approval.refusal)
    lineage.sessions = [_direct_session(lineage, selection.session or selection.target or "")]
    if with_files:
        lineage.files, in_files = file_changes(nets, timeline)
        runs = [*log.between(lineage.created_at, lineage.updated_at), *(each.run for each in relevant)]
        in_journal = [record.redactions for turn in turns for record in (turn.began, turn.ended) if record]
        in_journal += [call.began.redactions for call in calls]
        in_output = {run.seq: run.record.redactions for run in runs if run}.values()
        lineage.redactions = {
            "prompts_and_commands": sum(map(Counter, in_journal), Counter()),
            "check_output": sum(map(Counter, in_output), Counter()),
            "files": in_files,
        }
    return lineage


def _outcomes(
    relevant: Sequence[AssessedCheck], history: History, own: Sequence[PastChange], surveyed_at: int
) -> list[CheckOutcome]:
    """A check's result counts for a lineage only if its files are still as the lineage left them."""
    moved: list[str] = []
    # That cannot be known of a turn whose later history has expired.
    is_known = own[-1].seq >= history.whole_after()
    if any(each.is_fresh for each in relevant):
        own_paths = {past.change.path for past in own}
        later = [
            past
            for past in history.changes_since(min(own[-1].seq, surveyed_at))
            if past.seq > surveyed_at
            or past.change.path in own_paths
            # What a check generated is part of verifying the work, not other work on top of it.
            or {owner.turn_kind for owner in past.owners} != {"check"}
        ]
        moved = changed_inputs(worth_listing(net_changes(later)))
    outcomes = []
    for each in relevant:
        holds = is_known and not any(map(each.check.globs.match, moved))
        state: CheckState = "stale" if each.is_fresh and not holds else each.state
        outcomes.append(
            CheckOutcome(each.check.id, each.check.command, state, each.run.at if each.run else None)
        )
    return outcomes


def _judge(lineage: Lineage, log: CheckLog, last: Turn, *, has_changes: bool, is_trusted: bool) -> None:
    # A call that was denied did no harm, and the checks themselves say whether the work is verified now.
    harmful = [
        found
        for found in lineage.findings
        if found.finding.action != "deny" and found.finding.rule != UNVERIFIED.id
    ]
    gave_up = next((gate.outcome for gate in log.gates(last.number)[-1:]), None)
    verdict: tuple[FinalStatus, StopReason, str]
    if not has_changes:
        verdict = "needs_fix", "no_changes", "Nothing changed, so there is nothing to accept."
    elif not is_trusted:
        verdict = "blocked", "policy_blocked", "Review the checks with `turnback trust`, then verify."
    elif lineage.verification == "failed":
        reason = gave_up if gave_up == "no_progress" or gave_up == "max_iterations_reached" else None
        verdict = "needs_fix", reason or "verification_failed", "Fix what fails, then run `turnback verify`."
    elif audit_verdict(harmful) == "fail":
        verdict = "blocked", "high_risk_blocked", "Decide on the high findings with `turnback decide`."
    elif lineage.verification == "absent":
        verdict = "blocked", "user_confirmation_required", "No check covers this change: review it yourself."
    elif lineage.verification != "passed":
        action = "Run `turnback verify`, and export a range that includes any later turns."
        verdict = "needs_fix", "verification_failed", action
    else:
        return
    lineage.final_status, lineage.stop_reason, lineage.next_action = verdict


def _direct_session(lineage: Lineage, name: str) -> DirectSession:
    states = Counter(check.state for check in lineage.checks)
    return DirectSession(
        session_id=name,
        verification_status=lineage.verification,
        audit_verdict=audit_verdict(lineage.findings),
        passed=lineage.verification == "passed",
        command_count=len(lineage.checks),
        passed_commands=states["passed"],
        failed_commands=states["failed"],
    )


def _altered_checks(
    workspace: WorkspaceView, checks: Sequence[Check], nets: Sequence[NetChange]
) -> Iterator[str]:
    """A pass means little if the work has changed what the check runs."""
    scripts = scripts_before(workspace, checks, nets)

    def texts(net: NetChange) -> list[str]:
        return [text_of(entry, workspace.store.read) for entry in (net.before, net.after)]

    for net in nets:
        if check := check_altered_by(net.path, scripts, partial(texts, net)):
            yield f"this work changes {net.path}, which decides what the check {check} runs"


def _warnings(turns: Sequence[Turn], nets: Sequence[NetChange], *, has_undone: bool) -> Iterator[str]:
    if has_undone:
        yield "changes that have been undone since are left out"
    if unsure := sum(any(attribute(past.owners) == "unsure" for past in net.changes) for net in nets):
        yield f"someone else may have made the change to {unsure:,} of the files"
    for turn in turns:
        if turn.ended is None:
            yield f"{turn.id} had not ended"
        elif turn.ended.exit_code:
            yield f"the command of {turn.id} exited with {turn.ended.exit_code}"
        elif turn.ended.reason in ("interrupted", "gone"):
            yield f"{turn.id} was cut short"


def _unseen(turns: Sequence[Turn], nets: Sequence[NetChange]) -> Iterator[str]:
    for turn in turns:
        if turn.began.partly_covered:
            yield f"{turn.id} began before the first snapshot was done, so changes may be missing"
    if ignored := sum(net.ignored and not net.is_directory for net in nets):
        yield f"git-ignored paths that changed, and are not listed: {ignored:,}"
    if outside := sum(os.path.isabs(net.path) for net in nets):
        yield f"paths outside the workspace that changed, and are not listed: {outside:,}"
    for net in nets:
        reasons = {entry.reason for entry in (net.before, net.after) if isinstance(entry, Unprotected)}
        for reason in reasons - {Reason.DERIVED, Reason.GIT, Reason.TURNBACK}:
            if not (net.ignored or os.path.isabs(net.path)):
                yield f"the content of {net.path} is unknown: {reason.explanation}"
