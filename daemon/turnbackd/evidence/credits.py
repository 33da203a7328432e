"""Who wrote the lines of a diff, as evidence names them."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache

from turnbackd.evidence.lineage import Author, Credit
from turnbackd.history.authorship import Authorship, Checkout, Origin, lines_of
from turnbackd.text.diff import hunks
from turnbackd.text.lines import split_lines


class Credits:
    def __init__(
        self, checkouts: Sequence[Checkout], paths: Collection[str], renames: Mapping[str, str]
    ) -> None:
        self._authorship = Authorship(renames)
        self._authorship.catch_up(checkouts, paths)
        self._histories = {checkout.root: checkout.history for checkout in checkouts}
        self._author = cache(self._look_up)

    def of(self, path: str, before: bytes | None, after: bytes | None) -> Credit:
        version, removers = self._authorship.version(path, after), self._authorship.removers(path)
        old = split_lines(lines_of(before))
        changed = hunks(old, split_lines(lines_of(after)))
        added = (at for hunk in changed for at in range(hunk.new_start, hunk.new_end))
        removed = (line for hunk in changed for line in old[hunk.old_start : hunk.old_end])
        return Credit(
            path,
            {at + 1: self._author(version.origins[at]) for at in added},
            [self._author(removers.get(line)) for line in removed],
            # A link, a mode, a name or a file that is too large to read has no line to go by.
            None if changed else self._author(version.origin or self._authorship.changed_by(path)),
        )

    def _look_up(self, origin: Origin | None) -> Author | None:
        if origin is None:
            return None
        turn = self._histories[origin.root].turn(origin.turn)
        began = turn.began
        if turn.kind == "outside":
            return Author("user", "user", *origin)
        if began.agent or turn.kind == "apply":
            return Author("agent", began.agent or "task", *origin, began.session)
        program = "".join((began.command or "").split()[:1]).rpartition("/")[2]
        return Author("command", program or turn.kind, *origin)
