"""Tells an agent which of its files were taken back, so that it does not work from a stale picture."""

import json

from turnback.protocol.base import readable
from turnbackd.history.net import net_changes, worth_listing
from turnbackd.history.open_turns import SessionKey
from turnbackd.history.queries import History

_LISTED_FILES = 40
_EXAMINED_FILES = 120


def undo_notice(history: History, session: SessionKey) -> str | None:
    """The notice about undos since the session's latest prompt. None if they touched none of its files."""
    since = None
    for turn in history.turns(kinds=["agent"], session=session):
        since = turn.number
        if not (turn.began.by_gap or turn.began.continued):
            break
    if since is None:
        return None
    undos = [turn.number for turn in history.turns(since=since, kinds=["undo"])]
    # The prompt waits for this, so of a large undo only the start is looked at.
    paths = history.paths_shared_with(session, undos, _EXAMINED_FILES)
    own = worth_listing(net_changes(history.changes_to(paths, undos)))
    if not own:
        return None
    # Quoted, so that a file's name cannot pass for a line of the notice.
    lines = [
        f"- {json.dumps(readable(net.path), ensure_ascii=False)}{' (removed)' if net.after is None else ''}"
        for net in own[:_LISTED_FILES]
    ]
    if len(own) > _LISTED_FILES:
        count = "many" if len(paths) == _EXAMINED_FILES else len(own) - _LISTED_FILES
        lines.append(f"- and {count} more")
    return "\n".join(
        [
            "Turnback: since your last prompt, an undo or redo has changed these files of yours:",
            *lines,
            "Read them again before you rely on what they hold.",
        ]
    )
