"""Tells the agent what a call destroyed, and the user what a turn did."""

import asyncio
import logging
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from turnback.protocol.audit import FindingInfo
from turnback.protocol.base import TurnId
from turnback.protocol.errors import TurnbackError
from turnbackd.audit.queries import Filter, Findings
from turnbackd.history.open_turns import OpenCall, OpenTurn, SessionKey
from turnbackd.history.queries import History
from turnbackd.history.tables import Standing
from turnbackd.history.turn_ids import turn_number
from turnbackd.history.turn_queries import Call
from turnbackd.losses import wording
from turnbackd.losses.finding import lost_in_call, lost_in_turn
from turnbackd.losses.model import LostWork
from turnbackd.paths import is_within
from turnbackd.shell.model import WriteScope
from turnbackd.text.amounts import counted
from turnbackd.undo.chosen_call import position_of
from turnbackd.workspace.worker import Worker
from turnbackd.workspace.writer import WorkspaceWriter

log = logging.getLogger(__name__)

_SCAN_PATIENCE_S = 1.0
_LISTED_FINDINGS = 3
_PLAIN_ID = re.compile(r"\w[\w./:-]{0,80}", re.ASCII)


class TurnHarm(NamedTuple):
    """What the user should read first."""

    turn: TurnId
    lost: str = ""
    findings: Sequence[FindingInfo] = ()
    other_files: int = 0


def notice_after(workspace: WorkspaceWriter, turn: OpenTurn, call: OpenCall, cwd: str) -> str:
    """Empty unless the call, which is over, destroyed what it did not name. Runs on the worker."""
    if not call.may_have_destroyed or (call.write_scope is WriteScope.NAMED and not call.observation):
        return ""
    call.may_have_destroyed = False

    def find() -> tuple[list[LostWork], str]:
        with workspace.credits.current() as history:
            its = next(each for each in history.calls_with_id(call.id) if each.seq == call.seq)
            losses = lost_in_call(workspace.project, history, history.turn(turn.began.turn), its)
            return losses, _name_of(history, its) if losses else ""

    try:
        losses, name = find()
        if workspace.credits.confirm_destroyer(turn, call, losses):
            losses, name = find()
    except Exception:
        log.exception("what a call destroyed could not be told")
        return ""
    elsewhere = [] if not cwd or is_within(cwd, workspace.root) else ["-C", workspace.root]
    command = shlex.join(["turnback", *elsewhere, "undo", "--call", name, "--yes"])
    told, call.last_notice = call.last_notice, wording.notice(losses, command) if losses else ""
    return "" if call.last_notice == told else call.last_notice


def late_notices(workspace: WorkspaceWriter, key: SessionKey, cwd: str) -> list[str]:
    """Of what the processes that earlier calls left running have destroyed since. Runs on the worker."""
    turns = workspace.recorder.activity.sessions.of(key)
    notices = (notice_after(workspace, turn, call, cwd) for turn in turns for call in turn.left_running)
    return [wording.as_late(notice) for notice in notices if notice]


def _name_of(history: History, call: Call) -> str:
    """The agent's own id for it, unless that is no plain word or was used before."""
    own = call.began.call
    is_usable = _PLAIN_ID.fullmatch(own) and len(history.calls_with_id(own)) == 1
    return own if is_usable else position_of(history, call)


async def harm_of(worker: Worker, turn: TurnId) -> TurnHarm:
    workspace, number = worker.opened.result(), turn_number(turn)

    def read() -> TurnHarm:
        with workspace.reading() as timeline:
            history = timeline.history
            losses = lost_in_turn(workspace.project, history, history.turn(number))
            found = Findings(history.database).matching(Filter(turns=[number]))
            grave = [
                each.info
                for each in found
                if each.finding.severity in ("high", "critical")
                and each.finding.action != "deny"
                and not each.decided
            ]
            if not (losses or grave):
                return TurnHarm(turn)
            told = {loss.subject for loss in losses}
            live = [
                net
                for net in timeline.files_of(number)
                if any(past.standing != Standing.UNDONE for past in net.changes)
            ]
        return TurnHarm(turn, wording.in_one_line(losses), grave, sum(net.path not in told for net in live))

    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(worker.scan_soon())), _SCAN_PATIENCE_S)
    try:
        return await asyncio.to_thread(read)
    except TurnbackError as error:
        log.warning("what %s destroyed could not be told: %s", turn, error)
        return TurnHarm(turn)


def stop_message(harm: TurnHarm, changed: str, details: Sequence[str], root: str | None = None) -> str:
    """`changed` is the first line for a turn that lost nothing. `root` names another workspace."""
    findings = [
        f"  {each.id} {each.severity}: {f'{wording.shown_name(each.path)}: ' if each.path else ''}"
        + " ".join(each.message.split())
        for each in harm.findings[:_LISTED_FINDINGS]
    ]
    if rest := len(harm.findings[_LISTED_FINDINGS:]):
        findings.append(f"  and {counted(rest, 'more finding')}: see `turnback audit`")
    if not harm.lost:
        first = changed or (f"Turnback: {harm.turn} needs a look" if findings else "")
        return "\n".join(filter(None, [first, *findings, *details]))
    undo = shlex.join(["turnback", *(["-C", root] if root else []), "undo", harm.turn])
    others = f"It also changed {counted(harm.other_files, 'other file')}. " if harm.other_files else ""
    return "\n".join(
        [f"Turnback: {harm.turn} {harm.lost}", *findings, f"{others}`{undo}` takes it back.", *details]
    )
