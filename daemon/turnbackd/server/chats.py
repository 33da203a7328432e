"""Each session's latest chat command. It is kept past a session's end, as headless clients resume."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple

from turnback.protocol.undo import UndoParams
from turnbackd.agents.events import Reply
from turnbackd.history.open_turns import SessionKey

_REMEMBERED_CHATS = 1000


class ShownPlan(NamedTuple):
    verb: str
    # The call that applies it, with its `plan_id`.
    params: UndoParams


@dataclass
class Chat:
    # The latest command as it was typed, and the work on its answer, with the plan that the answer shows.
    text: str = ""
    answer: "asyncio.Task[tuple[Reply, ShownPlan | None]] | None" = None
    # That work is applying a plan, and so must not be cancelled.
    is_applying: bool = False
    # The user has not been given that answer.
    is_owed: bool = False
    # The plan that a yes would apply.
    shown: ShownPlan | None = None


class Chats:
    """Belongs to the event loop."""

    def __init__(self) -> None:
        self._known: OrderedDict[SessionKey, Chat] = OrderedDict()

    def of(self, key: SessionKey) -> Chat:
        chat = self._known.setdefault(key, Chat())
        self._known.move_to_end(key)
        if len(self._known) > _REMEMBERED_CHATS:
            self._known.popitem(last=False)
        return chat
