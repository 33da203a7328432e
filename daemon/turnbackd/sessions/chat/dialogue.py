"""A command shows a plan, and `turnback yes` applies exactly that plan. The model hears neither."""

import asyncio
import os
import time

from msgspec.structs import replace

from turnback.display.chat import LISTED_FILES, diff_text, error_text, log_text, report_text, show_text
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.undo import Report, UndoParams
from turnbackd.agents import ADAPTERS
from turnbackd.agents.events import (
    CallBegin,
    Event,
    Message,
    Notification,
    PossiblePrompt,
    Prompt,
    Reply,
    Stop,
    Typed,
)
from turnbackd.sessions.chat.commands import LOOKING, ChatCommand, is_command, is_plain_yes, parse
from turnbackd.sessions.chat.origin import doubt_about
from turnbackd.sessions.conversations import Conversation, ShownPlan
from turnbackd.sessions.requester import Requester
from turnbackd.supervision import as_failure
from turnbackd.undo.selection import Selection, Selector
from turnbackd.workspace.crossing.together import take_back

# The answer must reach the hook this long before it gives up.
_ANSWER_EARLY_S = 0.6
_PATIENCE_S = 7.0
_NO_PLAN = "No plan is waiting for an answer. `turnback undo` shows one."
_CANCELLED = "Turnback: the plan is cancelled; nothing was changed."
_STILL_WAITING = (
    "Nothing was changed yet. Type `turnback yes` to apply the plan, or `turnback no` to cancel it."
)
_LOGGED_TURNS = 15
_NOT_SCHEDULED = "Turnback: only the user may type that command. Ask them to."

# A reply, and the plan that it shows if a yes may apply that.
_Answer = tuple[Reply, ShownPlan | None]


class Dialogue:
    """Sees each event of a session before it is recorded, and answers those that are commands."""

    def __init__(self, requester: Requester, conversation: Conversation, message: Message) -> None:
        self._requester = requester
        self._conversation = conversation
        self._message = message
        self._deadline = requester.deadline or time.time() + _PATIENCE_S
        self._is_subagent = bool(message.subagent or conversation.parent)
        self._chat = conversation.chat
        self._has_cancelled = False

    async def reply_to(self, event: Event, *, is_echo: bool = False) -> Reply | None:
        """None leaves the event to be recorded."""
        if isinstance(event, CallBegin) and is_command(event.schedules):
            return Reply(decision="deny", reason=_NOT_SCHEDULED)
        if self._is_subagent:
            return None
        if isinstance(event, Prompt | Typed) and self._is_command(event):
            return await self._answer(event.text, isinstance(event, Typed) and event.has_dialog, is_echo)
        if isinstance(event, Prompt | Typed) and self._is_plain_yes(event):
            return Reply(instead=_STILL_WAITING)
        # Any other step cancels the plan, so neither the model nor a stop hook can supply the yes later.
        if isinstance(event, Prompt | PossiblePrompt | Notification | CallBegin) or (
            isinstance(event, Stop) and self._conversation.is_working
        ):
            self._has_cancelled = self._chat.shown is not None
            self._chat.shown, self._chat.text = None, ""
        return None

    def notice(self) -> str:
        """For an ordinary prompt: that it cancelled a plan, or how an undo ended that outlasted its hook."""
        chat = self._chat
        if self._has_cancelled:
            return _CANCELLED
        if not (chat.is_owed and chat.answer and chat.answer.done()):
            return ""
        chat.is_owed = False
        return chat.answer.result()[0].instead if chat.is_applying else ""

    def _is_command(self, event: Prompt | Typed) -> bool:
        return self._is_typed(event) and is_command(event.text)

    def _is_plain_yes(self, event: Prompt | Typed) -> bool:
        """It may be meant for the plan or for the model, so neither gets it."""
        return self._chat.shown is not None and self._is_typed(event) and is_plain_yes(event.text)

    def _is_typed(self, event: Prompt | Typed) -> bool:
        """By the user, in an agent that lets us answer in the model's place."""
        if isinstance(event, Prompt) and not ADAPTERS[self._conversation.key.agent].can_hold_prompt:
            return False
        return not any(each.prompt.strip() == event.text.strip() for each in self._conversation.wake_ups)

    async def _answer(self, text: str, has_dialog: bool, is_echo: bool) -> Reply:
        if doubt := self._doubt():
            return Reply(
                instead=f"Turnback takes this only from the user, and {doubt}. Nothing was changed.\n"
                "A user can run the command in a terminal."
            )
        chat = self._chat
        # An undo that is under way, or the same command asked again, gets the answer that was begun.
        is_owed = chat.is_owed and (chat.is_applying or chat.text == text)
        if chat.answer is None or not (is_owed or (is_echo and chat.text == text)):
            if chat.answer:
                chat.answer.cancel()  # A plan that is no longer wanted.
            shown, chat.shown, chat.is_applying, chat.text = chat.shown, None, False, text
            chat.answer = asyncio.ensure_future(self._work_out(text, shown, has_dialog))
        answer, chat.is_owed = chat.answer, True
        await asyncio.wait([answer], timeout=max(self._deadline - time.time() - _ANSWER_EARLY_S, 0))
        if answer is not chat.answer or not answer.done():
            return Reply(instead=f"Turnback is still at work on that. Type `{text.strip()}` again to see.")
        reply, chat.shown = answer.result()
        chat.is_owed = False
        return reply

    def _doubt(self) -> str | None:
        requester = self._requester
        if requester.is_from_own_child or requester.connection.agent:
            return "this is a task's or an agent's own connection"
        return doubt_about(self._conversation.key.agent, requester.ancestor_pids, requester.open_turns())

    async def _work_out(self, text: str, shown: ShownPlan | None, has_dialog: bool) -> _Answer:
        """Never fails, since the prompt would then go to the model."""
        try:
            return await self._obey(parse(text), shown, has_dialog)
        except Exception as error:
            failure = error if isinstance(error, TurnbackError) else as_failure(error, "answer a command")
            return Reply(instead=error_text(failure.message, failure.hints)), None
        finally:
            self._requester.finish()

    async def _obey(self, command: ChatCommand, shown: ShownPlan | None, has_dialog: bool) -> _Answer:
        if command.verb in LOOKING:
            return Reply(instead=await self._look(command, shown)), shown
        if shown and self._confirms(command, shown):
            return await self._apply(shown, has_dialog)
        if command.verb in ("yes", "no"):
            return Reply(instead="Cancelled; nothing was changed." if shown else _NO_PLAN), None
        return await self._show(command.verb, self._params(command), has_dialog)

    async def _look(self, command: ChatCommand, shown: ShownPlan | None) -> str:
        """With no turn named, it is the waiting plan's, or else the session's latest."""
        params, ask = self._params(command), self._requester.ask
        where = {"workspace": params.workspace, "path": params.paths[0] if params.paths else None}
        if len(params.turns) > 1 or len(params.paths) > 1:
            raise TurnbackError(
                ErrorKind.INVALID_PARAMS, f"in the chat, `{command.verb}` takes one turn and one path"
            )
        if command.verb == "log":
            return log_text(await ask("log", **where, limit=_LOGGED_TURNS, fold_ignored=True))
        turns = params.turns or (shown.turns if shown else [])
        for session in (self._conversation.key.session, None):
            if not turns:
                log = await ask("log", **where, session=session)
                turns = [turn.id for turn in log.turns if turn.files or turn.git]
        if not turns:
            raise TurnbackError(ErrorKind.NOT_FOUND, "nothing has changed in this workspace yet")
        if command.verb == "show":
            return show_text(await ask("show", workspace=params.workspace, turn=turns[0]))
        # The model may read the chat later, and this method withholds secrets.
        return diff_text(turns[0], await ask("diff.hunks", **where, turn=turns[0], limit=LISTED_FILES))

    def _confirms(self, command: ChatCommand, shown: ShownPlan) -> bool:
        """`turnback yes` confirms. So does `--yes`, on the bare verb or on the command that made the plan."""
        if command.verb != shown.verb or not command.yes or command.dry_run:
            return command.verb == "yes"
        return command == ChatCommand(shown.verb) or self._params(command) == replace(
            shown.params, plan_id=None
        )

    def _params(self, command: ChatCommand) -> UndoParams:
        folder = self._message.folder

        def located(paths: list[str]) -> list[str]:
            return [os.path.normpath(os.path.join(folder, os.path.expanduser(each))) for each in paths]

        return UndoParams(
            workspace=self._conversation.root or folder or "/",
            turns=command.turns,
            call=command.call,
            paths=located(command.paths),
            keep=located(command.keep),
            conflicts=command.conflicts,
            unsure=command.unsure,
            git=command.git,
            ignore_head=command.ignore_head,
        )

    async def _show(
        self, verb: str, params: UndoParams, has_dialog: bool, is_renewed: bool = False
    ) -> _Answer:
        plan = await self._run(
            verb, replace(params, dry_run=True, plan_id=None, diffs=True, diffed_files=LISTED_FILES)
        )
        text = await asyncio.to_thread(report_text, verb, plan, is_renewed=is_renewed, has_dialog=has_dialog)
        if plan.stops:
            return Reply(instead=text), None
        shown = ShownPlan(verb, replace(params, plan_id=plan.plan_id), [] if plan.worktree else plan.turns)
        return Reply(instead=text, decision="ask" if has_dialog else "pass"), shown

    async def _apply(self, shown: ShownPlan, has_dialog: bool) -> _Answer:
        self._chat.is_applying = True
        try:
            report = await self._run(shown.verb, shown.params)
        except TurnbackError as error:
            if error.kind != ErrorKind.STALE:
                raise
            return await self._show(shown.verb, shown.params, has_dialog, is_renewed=True)
        return Reply(instead=await asyncio.to_thread(report_text, shown.verb, report)), None

    async def _run(self, verb: str, params: UndoParams) -> Report:
        def choose(selector: Selector) -> Selection:
            if verb == "redo":
                return selector.redo()
            selector = selector.preferring(self._conversation.key)
            return (
                selector.undo_call(params.call, params.turns) if params.call else selector.undo(params.turns)
            )

        worker = await self._requester.ready_worker(params.workspace)
        return await take_back(self._requester, worker, choose, params, agent=None)
