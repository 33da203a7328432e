"""From a workspace's history to a `Lineage`, within one consistent view."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence

from turnback.protocol.checks import CheckState
from turnback.protocol.evidence import DirectSession
from turnbackd.audit.queries import Findings
from turnbackd.checks.freshness import changed_inputs
from turnbackd.checks.manifest import Check
from turnbackd.checks.opinions import OpinionLog
from turnbackd.checks.status import AssessedCheck
from turnbackd.checks.tables import CheckLog
from turnbackd.evidence.file_changes import file_changes
from turnbackd.evidence.lineage import CheckOutcome, JournalRange, Lineage, audit_verdict
from turnbackd.evidence.selection import PackSubject
from turnbackd.evidence.verdict import verdict_on_work
from turnbackd.history.attribution import attribute
from turnbackd.history.net import NetChange, describe_paths, net_changes, worth_listing
from turnbackd.history.queries import History, PastChange
from turnbackd.history.tables import Standing
from turnbackd.history.timeline import Timeline
from turnbackd.history.turn_queries import Turn
from turnbackd.recording.check_results import Survey
from turnbackd.recording.view import WorkspaceView
from turnbackd.shell.model import WriteScope
from turnbackd.storage.entries import Reason, Unprotected
from turnbackd.storage.records import format_time
from turnbackd.tasks.altered_checks import altered_checks


def gather(
    workspace: WorkspaceView,
    timeline: Timeline,
    survey: Survey,
    selection: PackSubject,
    *,
    with_files: bool = True,
) -> Lineage:
    """The lineage of work outside a task. `survey` must have been taken before `timeline`."""
    history, turns = timeline.history, selection.turns
    log, last = CheckLog(history.database), turns[-1]
    changes = history.changes_of(turn.number for turn in turns)
    # Undone changes are left out, unless an undo is itself among these turns.
    has_undo = any(turn.kind == "undo" for turn in turns)
    standing = [past for past in changes if has_undo or past.standing != Standing.UNDONE]
    nets = worth_listing(net_changes(standing))
    paths = changed_inputs(nets)
    relevant = [each for each in survey.checks if any(map(each.check.globs.match, paths))]
    head = (last.ended or last.began).head
    lineage = blank_lineage(workspace, history, selection.id)
    lineage.goal = next((turn.label for turn in turns if turn.label), "(no prompt or label was recorded)")
    lineage.created_at = turns[0].began_at
    lineage.updated_at = last.ended_at or format_time(workspace.shared.clock())
    lineage.turns, lineage.commit = [turn.id for turn in turns], head.commit if head else None
    lineage.journal = lineage.journal._replace(first_seq=turns[0].seq)
    lineage.agent = next((turn.began.agent for turn in reversed(turns) if turn.began.agent), None)
    lineage.agents = sorted({turn.began.agent for turn in turns if turn.began.agent})
    lineage.checks = _outcomes(relevant, history, changes, survey.seq) if relevant else []
    lineage.findings = workspace.weigh(
        Findings(history.database).of_turns(turn.number for turn in turns), history
    )
    # A task's result outlasts later turns, and later runs of its checks.
    ran_at = [] if selection.is_task else [each.at for each in lineage.checks]
    lineage.findings += workspace.disarming_beneath(
        history, [turn.number for turn in turns], max([last.began_at, *filter(None, ran_at)])
    )
    lineage.policy_issues = sum(map(bool, (survey.manifest.refusal, workspace.settings.error)))
    if survey.manifest.limitation or not relevant:
        lineage.warnings.append(survey.manifest.limitation or "no check is relevant to what changed")
    if len(standing) < len(changes):
        lineage.warnings.append("changes that have been undone since are left out")
    add_remarks(lineage, workspace, history, turns, nets, [each.check for each in relevant])
    if selection.session and history.whole_after():
        lineage.unseen.append("old history has expired, and this session may have had turns in it")
    gate = next((gate.outcome for gate in log.gates(last.number)[-1:]), None)
    is_trusted = not survey.manifest.refusal
    lineage.verdict = verdict_on_work(lineage, has_changes=bool(nets), is_trusted=is_trusted, gate=gate)
    lineage.sessions = [direct_session(lineage, selection.session or selection.target or "")]
    if with_files:
        add_review(lineage, workspace, history, turns)
        lineage.files, lineage.redactions["files"] = file_changes(nets, timeline)
        runs = [*log.between(lineage.created_at, lineage.updated_at), *(each.run for each in relevant)]
        in_output = {run.seq: run.record.redactions for run in runs if run}.values()
        lineage.redactions["check_output"] = sum(map(Counter, in_output), Counter())
    return lineage


def blank_lineage(workspace: WorkspaceView, history: History, lineage_id: str) -> Lineage:
    """With what is known of the workspace, and nothing yet of any work."""
    seq, sha256 = history.database.execute("SELECT seq, sha256 FROM progress").fetchone()
    is_audited = workspace.settings.current.audit.enabled
    return Lineage(
        id=lineage_id,
        goal="",
        created_at="",
        updated_at="",
        final_status="blocked",
        stop_reason="user_confirmation_required",
        next_action="",
        turns=[],
        journal=JournalRange(seq, seq, sha256),
        root=workspace.root,
        prefix=workspace.repository.prefix if workspace.repository else "",
        errors=[f"the journal is damaged: {damage}" for damage in workspace.journal.damage.copy()],
        unseen=[] if is_audited else ["the audit is off, so there may be no findings where there should be"],
    )


def add_remarks(
    lineage: Lineage,
    workspace: WorkspaceView,
    history: History,
    turns: Sequence[Turn],
    nets: Sequence[NetChange],
    checks: Sequence[Check],
) -> None:
    """What a reviewer should know of these turns: warnings, opinions, gaps, and secrets left out."""
    calls = [call for turn in turns for call in history.calls(turn.number)]
    lineage.warnings[:0] = [
        f"this work changes {path}, which decides what the check {check} runs"
        for path, check in altered_checks(workspace, checks, nets).items()
    ]
    lineage.warnings += _fewer_tests(checks, CheckLog(history.database), turns[0])
    lineage.warnings += [*_warnings(turns, nets), *_corrected_credits(history, turns)]
    lineage.opinions += filter(None, (OpinionLog(history.database).latest(turn.number) for turn in turns))
    lineage.unseen += [*_unseen(turns, nets), *_unobserved(history, turns)]
    lineage.unseen += [f"no file shows: {what}" for call in calls for what in call.began.manual]
    in_journal = [record.redactions for turn in turns for record in (turn.began, turn.ended) if record]
    for found in (*in_journal, *(call.began.redactions for call in calls)):
        lineage.redactions.setdefault("prompts_and_commands", Counter()).update(found)


def add_review(lineage: Lineage, workspace: WorkspaceView, history: History, turns: Sequence[Turn]) -> None:
    """Counts the lines of these turns that the user has kept in a review, and those that wait for one."""
    if not turns:
        return
    review = workspace.reviews.unreviewed(history, min(turn.seq for turn in turns))
    own = {past.seq for past in history.changes_of(turn.number for turn in turns)}
    waiting = {mark for each in review.hunks for mark in each.hunk.marks}
    lineage.kept_lines += sum(seq in own and part == "line" for seq, part, _ in review.kept)
    lineage.unreviewed_lines += sum(seq in own and part == "line" for seq, part, _ in waiting)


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
        outcomes.append(CheckOutcome.of(each, state))
    return outcomes


def direct_session(lineage: Lineage, name: str) -> DirectSession:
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


def _fewer_tests(checks: Sequence[Check], log: CheckLog, first: Turn) -> Iterator[str]:
    for check in checks:
        if (latest := log.latest(check.id)) and latest.record.tests is not None:
            most = max(latest.record.tests_before or 0, log.latest_count(check, before=first.began_at) or 0)
            if latest.record.tests < most:
                yield f"the check {check.id} ran fewer tests: {latest.record.tests}, down from {most}"


def _warnings(turns: Sequence[Turn], nets: Sequence[NetChange]) -> Iterator[str]:
    if unsure := sum(any(attribute(past.owners) == "unsure" for past in net.changes) for net in nets):
        yield f"someone else may have made the change to {unsure:,} of the files"
    for turn in turns:
        if turn.ended is None:
            yield f"{turn.id} had not ended"
        elif turn.ended.exit_code:
            yield f"the command of {turn.id} exited with {turn.ended.exit_code}"
        elif turn.ended.reason in ("interrupted", "gone"):
            yield f"{turn.id} was cut short"


def _corrected_credits(history: History, turns: Sequence[Turn]) -> Iterator[str]:
    for turn in turns:
        if paths := [net.path for net in worth_listing(net_changes(history.claimed_from(turn.number)))]:
            files = describe_paths(paths)
            yield f"changes in {turn.id} were credited to the user afterwards, at their word: {files}"


def _unobserved(history: History, turns: Sequence[Turn]) -> Iterator[str]:
    """What a program did outside the workspace is known only if it was observed."""
    unobserved = 0
    for turn in turns:
        observed = history.observations(turn.number)
        calls = [call for call in history.calls(turn.number) if call.began.kind == "shell"]
        unobserved += sum(
            call.began.others != WriteScope.NAMED and call.seq not in observed for call in calls
        )
        for each in observed.values():
            if each.extent != "whole":
                yield f"a command of {turn.id} was not observed wholly: {each.why}"
    if unobserved:
        yield f"commands that ran programs of unknown effect, and were not observed: {unobserved:,}"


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
