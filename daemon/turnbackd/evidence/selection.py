"""Which turns make up a lineage."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.history import TurnKind
from turnbackd.evidence.lineage import lineage_id
from turnbackd.history.queries import History
from turnbackd.history.turn_queries import Turn

WORK_KINDS: tuple[TurnKind, ...] = ("agent", "run", "apply")


class PackSubject(NamedTuple):
    id: str
    # Oldest first.
    turns: Sequence[Turn]
    # How `export` names it: one of these is set.
    target: str | None = None
    session: str | None = None
    is_task: bool = False


def select(history: History, root: str, target: str | None, session: str | None) -> PackSubject:
    if target and session:
        raise TurnbackError(ErrorKind.INVALID_PARAMS, "name either turns or a session")
    if target:
        return of_range(root, history.turns_in(target)[::-1])
    if session:
        return _of_session(history, root, session)
    for selection in recent(history, root):
        return selection
    for turn in history.turns(kinds=["outside"]):
        return of_range(root, [turn])
    raise TurnbackError(ErrorKind.NOTHING_TO_DO, "there is nothing to export: no turn has been recorded yet")


def recent(history: History, root: str) -> Iterator[PackSubject]:
    """Each session and each wrapped command, by its last turn, the latest first."""
    seen = set()
    for turn in history.turns(kinds=WORK_KINDS):
        if (key := turn.session_key) is None:
            yield of_range(root, [turn])
        elif key.session not in seen:
            seen.add(key.session)
            yield _of_session(history, root, key.session)


def of_range(root: str, turns: Sequence[Turn]) -> PackSubject:
    target = "..".join(dict.fromkeys([turns[0].id, turns[-1].id]))
    return PackSubject(lineage_id(turns[0].began_at, root, target), turns, target=target)


def _of_session(history: History, root: str, name: str) -> PackSubject:
    turns = list(history.turns(session_name=name))[::-1]
    if not turns:
        raise TurnbackError(ErrorKind.NOT_FOUND, f"there is no session {name[:64]!r}", "see `turnback log`")
    names = {turn.began.session or name for turn in turns}
    full = names.pop() if len(names) == 1 else name
    return PackSubject(lineage_id(turns[0].began_at, root, "session", full), turns, session=full)
