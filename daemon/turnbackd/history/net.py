"""The net effect of a series of changes, path by path. Pure."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from turnback.protocol.base import readable
from turnbackd.history.queries import PastChange
from turnbackd.history.tables import Standing
from turnbackd.paths import WorkspacePath, parent_of
from turnbackd.storage.entries import Digest, Directory, Entry, File, Reason, Unprotected
from turnbackd.text.amounts import listed
from turnbackd.text.lines import is_text
from turnbackd.text.merge import merge

ReadContent = Callable[[Digest], bytes]


class Stretch(NamedTuple):
    """Consecutive changes to a path with nobody else's in between."""

    before: Entry | None
    after: Entry | None

    @property
    def is_void(self) -> bool:
        """Whether it changed nothing. An unprotected file may have changed although its entry has not."""
        return self.before == self.after and not isinstance(self.before, Unprotected)


class NetChange(NamedTuple):
    path: WorkspacePath
    changes: list[PastChange]
    stretches: list[Stretch]

    @property
    def before(self) -> Entry | None:
        return self.stretches[0].before if self.stretches else None

    @property
    def after(self) -> Entry | None:
        return self.stretches[-1].after if self.stretches else None

    @property
    def ignored(self) -> bool:
        return any(past.change.ignored for past in self.changes)

    @property
    def is_directory(self) -> bool:
        return all(isinstance(entry, Directory | None) for entry in (self.before, self.after))

    @property
    def is_noise(self) -> bool:
        """Nothing that anyone would want undone: no change in the end, or a cache that appeared."""
        return not self.stretches or (self.before is None and self.after == Unprotected(Reason.DERIVED))


def net_changes(changes: Iterable[PastChange]) -> list[NetChange]:
    """`changes` come oldest first. The result is sorted by path."""
    by_path: dict[WorkspacePath, list[PastChange]] = {}
    for past in changes:
        by_path.setdefault(past.change.path, []).append(past)
    return [NetChange(path, by_path[path], _stretches(by_path[path])) for path in sorted(by_path)]


def worth_listing(nets: Iterable[NetChange]) -> list[NetChange]:
    """Leaves out noise, and each directory that came or went along with something in it."""
    changed = [net for net in nets if not net.is_noise]
    parents = {parent_of(net.path) for net in changed if net.path}
    return [
        net
        for net in changed
        if not (net.is_directory and net.path in parents and None in (net.before, net.after))
    ]


def live_work(changes: Iterable[PastChange]) -> list[NetChange]:
    """The changes that an undo has yet to take back."""
    return worth_listing(net_changes(past for past in changes if past.standing == Standing.LIVE))


def describe_paths(paths: Sequence[str]) -> str:
    return readable(listed([path or "." for path in paths]))


def own_content(net: NetChange, read: ReadContent) -> bytes:
    """The file after these changes alone. Others' edits in between are left out, where possible."""
    assert isinstance(net.after, File)
    if len(net.stretches) > 1:
        entries = [entry for stretch in net.stretches for entry in stretch][1:]
        texts = [read(entry.sha256) for entry in entries if isinstance(entry, File)]
        if len(texts) == len(entries) and all(map(is_text, texts)):
            content: bytes | None = texts[0]
            for before, after in zip(texts[1::2], texts[2::2], strict=True):
                content = None if content is None else merge(before, content, after)
            if content is not None:
                return content
    return read(net.after.sha256)


def _stretches(changes: list[PastChange]) -> list[Stretch]:
    records = [past.change for past in changes]
    # The tree records an uncovered file only as unprotected. Its record as a held path says more.
    if any(change.held for change in records):
        records = [
            change
            for change in records
            if change.held
            or not (isinstance(change.before, Unprotected) or isinstance(change.after, Unprotected))
        ]
    stretches: list[Stretch] = []
    for change in records:
        if stretches and stretches[-1].after == change.before:
            stretches[-1] = Stretch(stretches[-1].before, change.after)
        else:
            stretches.append(Stretch(change.before, change.after))
    return [stretch for stretch in stretches if not stretch.is_void]
