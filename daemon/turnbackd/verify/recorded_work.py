"""Reads what the judge is to review from a workspace's record. Imported only while the judge is on."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice

from turnback.protocol.base import readable
from turnback.protocol.errors import TurnbackError
from turnback.protocol.judge import Omission
from turnbackd.audit.findings import RecordedFinding
from turnbackd.audit.queries import Findings
from turnbackd.audit.sensitive import secret_kind
from turnbackd.audit.unverified import UNVERIFIED, blocks
from turnbackd.checks.freshness import changed_inputs
from turnbackd.checks.opinions import OpinionLog
from turnbackd.checks.status import AssessedCheck
from turnbackd.checks.tables import CheckLog
from turnbackd.history.net import NetChange
from turnbackd.history.records import PROMPT_LENGTH
from turnbackd.history.timeline import Timeline
from turnbackd.history.turn_queries import Call, Turn
from turnbackd.judge.masking import credentials_in
from turnbackd.judge.review import ChangedFile, CheckResult, MadeCall, Work
from turnbackd.paths import AbsolutePath
from turnbackd.recording.view import WorkspaceView
from turnbackd.storage.entries import File, Kept, Unprotected
from turnbackd.text.lines import is_text

_EARLIER_PROMPTS = 2
# Not every agent tells its hooks that a command failed.
_OUTCOMES: dict[str | None, str] = {"ok": "no failure reported"}
# A file is masked whole before it is cut, so reading is limited: for one file, and for all together.
_LARGEST_FILE, _READ_BYTES = 2**20, 8 * 2**20


def recorded_work(
    workspace: WorkspaceView, timeline: Timeline, turns: Sequence[Turn], checks: Sequence[AssessedCheck]
) -> Work:
    """`turns` come oldest first, and `checks` are as they stand now."""
    history, numbers, first = timeline.history, [turn.number for turn in turns], turns[0]
    nets = timeline.files_of(first.number) if len(turns) == 1 else timeline.net_of(numbers)
    prompt = first.began.prompt or first.label
    key = first.session_key
    earlier = islice(history.turns(before=first.number, session=key), _EARLIER_PROMPTS) if key else ()
    calls = [_made_call(call) for number in numbers for call in history.calls(number)]
    return Work(
        prompt=prompt,
        last_message=_last_message(timeline, turns[-1]),
        earlier_prompts=[turn.began.prompt or turn.label for turn in earlier if turn.label][::-1],
        files=list(_files(workspace, timeline, nets, calls)),
        git=[info.summary for number in numbers for info in timeline.git_infos(number)],
        calls=calls,
        checks=list(_checks(timeline, turns, nets, checks)),
        findings=[
            found.finding.rule + (f" in {readable(found.finding.path)}" if found.finding.path else "")
            for found in workspace.weigh(Findings(history.database).of_turns(numbers), history)
            if _outweighs_a_pass(found)
        ],
        left_out=[Omission(what="the end of the prompt", why="room")] if len(prompt) >= PROMPT_LENGTH else [],
    )


def _made_call(call: Call) -> MadeCall:
    began = call.began
    # The journal cuts a long command short, perhaps before the name of the file that it writes.
    subject = " ".join(filter(secret_kind, began.writes)) or began.command
    subject = subject or " ".join(named.path for named in began.paths)
    return MadeCall(began.tool, readable(subject), _OUTCOMES.get(call.outcome, call.outcome or "running"))


def _outweighs_a_pass(found: RecordedFinding) -> bool:
    """The judge's own earlier objection does not count against its new opinion."""
    return blocks(found, "medium") and found.finding.rule != UNVERIFIED.id


def _last_message(timeline: Timeline, turn: Turn) -> str:
    stored = OpinionLog(timeline.history.database).last_message(turn.number)
    return timeline.store.read(stored).decode() if stored else ""


def _files(
    workspace: WorkspaceView, timeline: Timeline, nets: Sequence[NetChange], calls: Sequence[MadeCall]
) -> Iterator[ChangedFile]:
    def versions(net: NetChange) -> list[File]:
        return [entry for entry in (net.before, net.after) if isinstance(entry, File) and entry.size]

    credentials = {net.path for net in nets if secret_kind(os.path.join(workspace.root, net.path))}
    # So that moving or copying such a file does not reveal it under its new name.
    secret_content = {each.sha256 for net in nets if net.path in credentials for each in versions(net)}
    named = [path for call in calls for path in credentials_in(call.subject)]
    absolute = (AbsolutePath(os.path.normpath(os.path.join(workspace.root, path))) for path in named)
    entries = (workspace.captured.tree.entry(workspace.names.relative(path)) for path in absolute)
    secret_content |= {entry.sha256 for entry in entries if isinstance(entry, File)}
    unread = _READ_BYTES
    for net in sorted(nets, key=lambda net: net.ignored):
        path, sizes = readable(net.path or "."), [each.size for each in versions(net)]
        texts: tuple[str, str] | Omission
        if net.path in credentials or any(each.sha256 in secret_content for each in versions(net)):
            texts = Omission(what=path, why="credentials")
        elif os.path.isabs(net.path) or net.ignored:
            texts = Omission(what=path, why="outside" if os.path.isabs(net.path) else "ignored")
        elif any(isinstance(entry, Unprotected) for entry in (net.before, net.after)):
            texts = Omission(what=path, why="not_recorded")
        elif (
            any(isinstance(entry, Kept) for entry in (net.before, net.after))
            or max(sizes, default=0) > _LARGEST_FILE
            or sum(sizes) > unread
        ):
            texts = Omission(what=path, why="room")
        else:
            unread -= sum(sizes)
            texts = _texts(timeline, net, path)
        status = "added" if net.before is None else "deleted" if net.after is None else "modified"
        yield ChangedFile(path + "/" * net.is_directory, status, texts)


def _texts(timeline: Timeline, net: NetChange, path: str) -> tuple[str, str] | Omission:
    try:
        before, after = timeline.contents(net)
    except TurnbackError:  # It was forgotten, or is damaged.
        return Omission(what=path, why="not_recorded")
    if not (is_text(before) and is_text(after)):
        return Omission(what=path, why="not_text")
    return before.decode(errors="replace"), after.decode(errors="replace")


def _checks(
    timeline: Timeline, turns: Sequence[Turn], nets: Sequence[NetChange], checks: Sequence[AssessedCheck]
) -> Iterator[CheckResult]:
    """Each check's state when the work ended. Its present state serves if its files have not changed."""
    history, last, paths = timeline.history, turns[-1], changed_inputs(nets)
    runs = CheckLog(history.database).between(turns[0].began_at, last.ended_at or "9")
    latest_runs = {run.record.id: run for run in runs}
    changed_since = list(history.files_changed_since(history.last_seq_of(last))) if last.ended else []
    for each in checks:
        matches, run = each.check.globs.match, latest_runs.get(each.check.id)
        if any(map(matches, changed_since)):
            if run is None:
                each = each._replace(state="missing", run=None)
            elif any(past.seq > run.seq for net in nets if matches(net.path) for past in net.changes):
                each = each._replace(state="stale", run=run)
            else:
                each = each._replace(state="passed" if run.record.passed else "failed", run=run)
        if each.run or any(map(matches, paths)):
            output = each.output(timeline.store) if each.state == "failed" else ""
            state = {"missing": "never ran", "stale": "did not run on these files"}.get(
                each.state, each.state
            )
            yield CheckResult(each.check.id, each.check.command, state, output)
