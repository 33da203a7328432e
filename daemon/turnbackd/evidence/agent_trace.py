"""Line attribution as one record of Agent Trace 0.1.0."""

import itertools
import uuid
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from turnback.protocol import VERSION
from turnbackd.audit.findings import clean
from turnbackd.evidence.credits import Credits
from turnbackd.evidence.lineage import Author, Credit, Lineage
from turnbackd.history.authorship import Checkout
from turnbackd.history.net import NetChange, net_changes
from turnbackd.history.timeline import Timeline
from turnbackd.history.turn_ids import turn_id, turn_number
from turnbackd.storage.entries import File

_CONTRIBUTORS = {"agent": "ai", "user": "human", "command": "unknown"}
_PATH_LENGTH = 4096


def credits_of_turns(lineage: Lineage, turns: Sequence[str], timeline: Timeline) -> list[Credit]:
    """The lines that these turns added, numbered as in the files that they left."""
    numbers, renames = (
        list(map(turn_number, turns)),
        {f.path: f.old_path for f in lineage.files if f.old_path},
    )
    nets: dict[str, NetChange] = {net.path: net for net in net_changes(timeline.history.changes_of(numbers))}
    paths = [file.path for file in lineage.files if file.path in nets]
    authors = Credits([Checkout(lineage.root, timeline.history, timeline.store.read)], paths, renames)
    credits = []
    for path in paths:
        entries = nets.get(renames.get(path, path), nets[path]).before, nets[path].after
        before, after = (
            timeline.store.read(each.sha256) if isinstance(each, File) else None for each in entries
        )
        credits.append(authors.of(path, before, after))
    return credits


def trace_record(lineage: Lineage, now: str) -> dict[str, Any]:
    """It has a revision only if it is of commits, since lines are counted at that revision."""
    files = [
        {"path": clean(lineage.prefix + credit.path, _PATH_LENGTH), "conversations": _conversations(credit)}
        for credit in lineage.credits
        if credit.added
    ]
    return {
        "version": "0.1.0",
        "id": str(uuid.uuid4()),
        "timestamp": now,
        **({"vcs": {"type": "git", "revision": lineage.commit}} if lineage.base else {}),
        "tool": {"name": "turnback", "version": VERSION},
        "files": files,
        "metadata": {"turnback": {"lineage_id": lineage.id, "agents": list(map(clean, lineage.agents))}},
    }


def _conversations(credit: Credit) -> list[dict[str, Any]]:
    conversations: dict[tuple[str, str | None], dict[str, Any]] = {}
    runs = itertools.groupby(
        enumerate(credit.added), lambda each: (each[1] - each[0], _contributor(credit.added[each[1]]))
    )
    for (_, (kind, url)), run in runs:
        lines = [line for _, line in run]
        blank = {**({"url": url} if url else {}), "contributor": {"type": kind}, "ranges": []}
        conversations.setdefault((kind, url), blank)["ranges"].append(
            {"start_line": lines[0], "end_line": lines[-1]}
        )
    return list(conversations.values())


def _contributor(author: Author | None) -> tuple[str, str | None]:
    """The contributor's type, and the address of its conversation."""
    if author is None or author.kind == "user":
        return _CONTRIBUTORS[author.kind] if author else "unknown", None
    names = (quote(clean(name), safe="") for name in (author.name, author.session or turn_id(author.turn)))
    return _CONTRIBUTORS[author.kind], f"urn:turnback:{':'.join(names)}"
