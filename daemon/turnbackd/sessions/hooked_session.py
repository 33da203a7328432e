"""Carries one hook's events to the workspaces that they concern.

A turn is recorded in the workspace of its prompt. Where a call names a file in another workspace, or runs in
one, that gets a turn for the same prompt too: only there can the change be credited to the session.
"""

import asyncio
import os
import secrets
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from turnback.protocol.base import LONGEST_NAME, TurnId
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.history import CallOutcome
from turnback.protocol.hooks import HookParams
from turnbackd.agents import ADAPTERS
from turnbackd.agents.events import (
    Answer,
    CallBegin,
    CallEnd,
    CallsOver,
    CallWaits,
    Event,
    JobEnd,
    Message,
    Notification,
    Prompt,
    Reply,
    SessionEnd,
    SessionStart,
    Stop,
    TurnEnd,
)
from turnbackd.audit.calls.verdict import Verdict
from turnbackd.history.open_turns import OpenTurn
from turnbackd.history.records import EndReason
from turnbackd.losses.wording import as_late
from turnbackd.paths import ancestors
from turnbackd.recording.hook_trail import note_drop
from turnbackd.recording.processes import agent_process, cwd_of
from turnbackd.recording.sessions import Sender
from turnbackd.sessions.approvals import expected_call
from turnbackd.sessions.call_ends import end_call, id_stems, record_end
from turnbackd.sessions.calls import DescribedCall, describe, hold_and_decide, resolved
from turnbackd.sessions.conversations import Conversation, UserPrompt
from turnbackd.sessions.observer_start import add_to_env_file, should_observe
from turnbackd.sessions.reaching import reached_by, written_in
from turnbackd.sessions.requester import Requester
from turnbackd.sessions.telling import harm_of, notice_after
from turnbackd.sessions.turns import begin_turn, raise_notification, stop
from turnbackd.workspace.access import do
from turnbackd.workspace.worker import Worker
from turnbackd.workspace.writer import WorkspaceWriter

# More of a prompt is kept than its label needs, so that redaction can find a secret at the cut.
_REMEMBERED_PROMPT = 10_000
_IN_HOME = (
    "Turnback: this folder is too wide to watch. What a tool or a command names is saved first, and"
    " `turnback -C ~ undo` brings it back. What a program changes without naming it is not protected."
)


class HookedSession:
    def __init__(
        self, requester: Requester, heard: Conversation, message: Message, params: HookParams
    ) -> None:
        self._requester = requester
        self._message = message
        self._can_ask = message.attended and ADAPTERS[heard.key.agent].can_ask
        self._conversation = requester.conversations.topmost(heard)
        self._key = self._conversation.key
        self._is_subagent = self._conversation is not heard
        self._subagent = (message.session if self._is_subagent else message.subagent)[:LONGEST_NAME]
        self._prompt = self._conversation.prompt_of(message.prompt_id, self._subagent)
        self._process = (
            agent_process(requester.ancestor_pids, self._conversation.ancestor_pids)
            if params.child_of_agent
            else None
        )
        self._conversation.ancestor_pids = requester.ancestor_pids
        self._cwd = message.folder

    async def handle(self, event: Event) -> Reply:
        if not isinstance(event, CallBegin) or event.reports_end:
            for unreported in self._conversation.unreported.pop(self._subagent, ()):
                await self._end_open_calls(
                    [unreported], "interrupted" if isinstance(event, TurnEnd) else "ok"
                )
        match event:
            case CallBegin():
                self._conversation.note_call(event, self._subagent, self._prompt)
                return await self._begin_call(event)
            case CallWaits(call=call):
                for worker in self._open_turns():
                    await do(
                        worker, lambda writer: writer.calls.note_question(self._key, call.tool, call.command)
                    )
            case CallEnd():
                return await self._end_call(event)
            case CallsOver():
                await self._end_open_calls(event.calls, "denied")
            case JobEnd():
                await self._end_jobs([event.job])
            case Stop(ends_turn=True) | TurnEnd() | SessionEnd() if self._subagent:
                await self._end_jobs([self._subagent])
            case _ if self._subagent:
                pass  # Its prompt and its stop are no boundaries of its parent's turn.
            case SessionStart():
                self._prepare_shell()
                await self._choose_workspace()
            case Answer():
                self._conversation.last_answer = event.text
            case Prompt() if job := self._conversation.scheduled(event.text):
                await self._wake(Notification((job,)))
            case Prompt():
                return await self._begin_turn(event.text)
            case Notification():
                await self._wake(event)
            case Stop():
                return await self._stop(event)
            case TurnEnd():
                await self._end_turns("interrupted" if event.interrupted else "done")
            case SessionEnd():
                await self._end_turns("session-ended")
                self._requester.conversations.forget(self._key)
        return Reply()

    async def _begin_turn(self, prompt: str) -> Reply:
        conversation = self._conversation
        sent_back, conversation.sent_back = conversation.sent_back, ""
        if sent_back and sent_back.strip() in prompt:
            return Reply()
        conversation.last_answer = ""
        worker = await self._choose_workspace()
        await self._end_turns("next-prompt", but_in=worker)
        self._work_on(UserPrompt(prompt[:_REMEMBERED_PROMPT]))
        if worker is None:
            return Reply()
        turn, reply = await begin_turn(self._requester, worker, self._sender(worker), prompt)
        self._remember_turn(worker, turn)
        return reply

    async def _wake(self, event: Notification) -> None:
        """A notification resumes the prompt that started the job, unless the agent is working on another."""
        conversation = self._conversation
        if conversation.is_working:
            await self._end_jobs(event.ended)
            return
        self._prompt = next(
            filter(None, [*map(conversation.started, event.jobs), *reversed(conversation.prompts)]), None
        )
        if worker := await self._own_worker():
            sender = self._sender(worker)
            turn = await do(worker, lambda writer: writer.sessions.wake(sender, event.jobs))
            # After a restart of the daemon, only the journal knows the prompt.
            if turn and not (self._prompt and self._prompt.turns.get(worker.root) == turn.began.turn):
                self._prompt = UserPrompt(turn.began.label, turns={worker.root: turn.began.turn})
        if self._prompt:
            self._work_on(self._prompt)
        await self._end_jobs(event.ended)

    def _work_on(self, prompt: UserPrompt) -> None:
        self._prompt = prompt
        prompt.ids.update(filter(None, [self._message.prompt_id]))
        self._conversation.work_on(prompt)

    async def _end_jobs(self, jobs: Sequence[str]) -> None:
        def end(writer: WorkspaceWriter) -> list[str]:
            turns = writer.recorder.activity.sessions.of(self._key)
            calls = [(turn, job.call) for turn in turns for job in turn.jobs.values() if job.id in jobs]
            writer.sessions.end_jobs(self._key, jobs)
            return [notice_after(writer, turn, call, self._cwd) for turn, call in calls if call]

        if jobs:
            for worker in self._open_turns():
                for notice in await do(worker, end):
                    self._tell_later(notice)

    async def _end_open_calls(self, calls: Sequence[str], outcome: CallOutcome) -> None:
        def end(writer: WorkspaceWriter) -> None:
            for call in open_calls:
                writer.calls.end(self._key, call, outcome)

        for call in calls:
            self._conversation.spawning.pop(call, None)
        for worker, turns in self._open_turns().items():
            if open_calls := [call for turn in turns for call in turn.calls if call in calls]:
                await do(worker, end)

    async def _begin_call(self, call: CallBegin) -> Reply:
        own = await self._own_worker()
        cwd = self._cwd or (own.root if own else "/")
        adapter = ADAPTERS[self._key.agent]
        call = replace(call, shell=adapter.shell, keeps_shell=adapter.keeps_shell)
        call = await resolved(self._requester, own, call, cwd)
        call = replace(call, call=self._id_of(call) or f"{id_stems(call)[0]}{secrets.token_hex(3)}")
        workers = [
            worker for worker in dict.fromkeys([own, *await reached_by(self._requester, call)]) if worker
        ]
        if not workers:
            return Reply()
        described = await describe(self._requester, workers[0], call)
        workers += await written_in(self._requester, described.effects.targets, workers)
        senders = {worker: self._sender(worker) for worker in workers}
        answer = await hold_and_decide(self._requester, senders, described, can_ask=self._can_ask)
        for worker in workers:
            self._remember_turn(worker, answer.turns.get(worker.root))
        if answer.verdict.decision == "deny" or not await self._expect(workers, described, answer.verdict):
            return answer.reply
        return replace(answer.reply, start_script=str(self._requester.registry.shared.locations.start_script))

    def _prepare_shell(self) -> None:
        if self._key.agent == "claude" and sys.platform == "linux":
            if path := self._requester.environment().get("CLAUDE_ENV_FILE"):
                add_to_env_file(path, self._requester.registry.shared.locations)

    async def _expect(self, workers: Sequence[Worker], described: DescribedCall, verdict: Verdict) -> bool:
        """Has the call observed once its shell starts, if it should be."""
        own, (call, effects, *_) = workers[0], described
        if not (ADAPTERS[self._key.agent].can_be_observed and call.kind == "shell" and call.command):
            return False
        if not await asyncio.to_thread(should_observe, own.opened.result(), call.command, effects):
            return False
        self._requester.conversations.expectations.expect(
            expected_call(workers, self._key, described, verdict), self._requester.registry.shared.locations
        )
        return True

    def _stop_expecting(self, call: str | None = None) -> None:
        self._requester.conversations.expectations.drop(
            self._key, call, self._requester.registry.shared.locations
        )

    async def _end_call(self, end: CallEnd) -> Reply:
        own, turns = await self._own_worker(), self._open_turns()
        open_calls = {worker: [call for turn in turns[worker] for call in turn.calls] for worker in turns}
        self._conversation.spawning.pop(end.call, None)
        if self._prompt and end.job:
            self._prompt.jobs.add(end.job)
        # Of several alike the latest, since an earlier one may have been denied, and will never end.
        latest_first = [call for calls in open_calls.values() for call in calls][::-1]
        alike = (call for stem in id_stems(end) for call in latest_first if call.startswith(stem))
        end = replace(end, call=self._id_of(end) or next(alike, ""))
        if not end.job:
            self._stop_expecting(end.call)
        workers = [worker for worker, calls in open_calls.items() if end.call in calls]
        first = own or next(iter(workers), None)
        heard_at = self._requester.registry.shared.clock()
        record = partial(record_end, key=self._key, end=end, heard_at=heard_at, cwd=self._cwd)
        elsewhere = [(await do(worker, record))[1] for worker in set(workers) - {first}]
        if first is None:
            return Reply()
        ended = await end_call(
            self._requester, first, self._key, end, cwd=self._cwd, tell_later=self._tell_later
        )
        return Reply(context="\n".join(filter(None, [ended.context, *elsewhere])))

    def _tell_later(self, notice: str) -> None:
        self._conversation.context = "\n\n".join(filter(None, [self._conversation.context, as_late(notice)]))

    async def _stop(self, event: Stop) -> Reply:
        event = replace(event, last_message=event.last_message or self._conversation.last_answer)
        self._conversation.wake_ups = event.wake_ups
        workers = [
            worker for worker in dict.fromkeys([await self._own_worker(), *self._open_turns()]) if worker
        ]
        if not workers:
            self._conversation.is_working = False
            return Reply()
        adapter, label = ADAPTERS[self._key.agent], self._conversation.late_label or None
        for job in (*(event.running or ()), *(each.job for each in event.wake_ups)):
            if self._prompt and not self._conversation.started(job):
                self._prompt.jobs.add(job)
        if adapter.commands_outlast_stop:
            for worker in workers:
                await do(worker, lambda writer: writer.calls.leave_running(self._key))
        _, reply = await stop(
            self._requester,
            workers,
            self._key,
            event,
            label,
            can_send_back=adapter.has_stop_gate,
            shows_message=adapter.shows_stop_message,
        )
        self._conversation.sent_back = reply.send_back
        if event.ends_turn and not reply.send_back:
            self._conversation.is_working = False
        return reply

    async def _end_turns(self, reason: EndReason, but_in: Worker | None = None) -> None:
        self._conversation.is_working = False
        self._conversation.spawning.clear()
        self._stop_expecting()
        for worker in self._open_turns().keys() - {but_in}:
            turn = await do(worker, lambda workspace: workspace.sessions.end_turn(self._key, reason))
            if turn and reason != "done" and not ADAPTERS[self._key.agent].shows_stop_message:
                raise_notification(self._requester, worker, await harm_of(worker, turn))

    async def _own_worker(self) -> Worker | None:
        """The session's workspace. A call's directory may be anywhere, so only a new session goes by it."""
        conversation = self._conversation
        if conversation.root is None:
            # The daemon may have been restarted in the middle of the turn.
            turns = self._open_turns()
            conversation.root = (
                min(turns, key=lambda worker: turns[worker][-1].began.continued).root if turns else None
            )
        worker = await self._requester.find(conversation.root)
        if worker and (moved_to := await self._requester.on_disk(worker.root, self._new_place)):
            conversation.notice = (
                f"Turnback: {worker.root} was moved to {moved_to}, and is recorded there now."
            )
            return await self._choose_workspace(moved_to)
        return worker or await self._choose_workspace()

    def _new_place(self, root: str) -> str | None:
        """Where the session's folder is now, if it was moved with the agent in it."""
        conversation = self._conversation
        with suppress(OSError):
            conversation.root_stat = os.stat(root)
            return None
        if conversation.root_stat is None:
            return None
        # The agent may still report the old path. The kernel knows where its hook really is.
        for cwd in (self._cwd, cwd_of(self._requester.pid)):
            for folder in (cwd, *ancestors(cwd)):
                with suppress(OSError):
                    if os.path.samestat(conversation.root_stat, os.stat(folder)):
                        return folder
        return None

    async def _choose_workspace(self, directory: str | None = None) -> Worker | None:
        """Makes the project that the agent is in the session's workspace, and watches it if need be."""
        directory = directory or self._cwd or self._conversation.root
        try:
            worker = await self._requester.worker_for_agent(directory) if directory else None
        except TurnbackError as error:
            if error.kind not in (ErrorKind.NOT_WATCHED, ErrorKind.REFUSED, ErrorKind.NOT_FOUND):
                raise
            if error.kind != ErrorKind.NOT_WATCHED and isinstance(self._message.events[0], Prompt):
                note_drop(self._requester.registry.shared.locations, self._key.agent, "homeless", self._cwd)
            worker = None
        if (
            worker
            and worker.root != self._conversation.root
            and self._requester.registry.roots.is_too_wide(worker.root)
        ):
            self._conversation.notice = _IN_HOME
        self._conversation.root = worker.root if worker else None
        if worker:
            await self._requester.on_disk(worker.root, self._new_place)
        return worker

    def _open_turns(self) -> dict[Worker, list[OpenTurn]]:
        return {
            worker: turns
            for worker in self._requester.registry.workers()
            if (workspace := worker.workspace) and (turns := workspace.open_work.of(self._key))
        }

    def _sender(self, worker: Worker) -> Sender:
        conversation, prompt = self._conversation, self._prompt
        is_current = conversation.is_working and prompt is conversation.prompts[-1]
        return Sender(
            self._key,
            self._process,
            self._requester.ancestor_pids,
            label=prompt.label if prompt else None,
            turn=prompt.turns.get(worker.root) if prompt else None,
            subagent=self._subagent,
            in_background=bool(self._subagent) and not is_current,
        )

    def _remember_turn(self, worker: Worker, turn: TurnId | None) -> None:
        if turn and self._prompt:
            self._prompt.turns[worker.root] = turn

    def _id_of(self, event: CallBegin | CallEnd) -> str:
        """The call's id, with a prefix for a subagent's session, which may use the same ids as its parent."""
        prefix = f"{self._message.session}/" if self._is_subagent and event.call else ""
        return (prefix + event.call)[-LONGEST_NAME:]
