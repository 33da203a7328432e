"""The journal records that say what the disk held."""

from collections.abc import Iterable

from msgspec import field

from turnbackd.paths import AbsolutePath, WorkspacePath
from turnbackd.storage.entries import Digest, Entry, object_names
from turnbackd.storage.kept_files import KeptFile, kept_among
from turnbackd.storage.records import Record, record_type


@record_type("snapshot")
class Snapshot(Record, kw_only=True):
    """The whole tree. `manifest` names an object that lists it; see `manifest.py`."""

    root: AbsolutePath
    manifest: Digest
    files: int

    def object_names(self) -> Iterable[Digest]:
        return [self.manifest]


@record_type("change", bulk=True)
class Change(Record, kw_only=True):
    path: WorkspacePath
    # The `seq` of each call or turn that could own it. Empty for noise, such as an editor's swap file.
    open: list[int]
    before: Entry | None
    after: Entry | None
    # Further owners, in case none of the calls in `open`, which named the path, turns out to have run.
    behind: list[int] = []
    # The calls, of `open` and `behind`, that could have made it but are not likely to have.
    guessed: list[int] = []
    # Its owners were at work, but neither named the path nor were seen to write it.
    presumed: bool = False
    ignored: bool = False
    # It is a held path, which is no part of the tree.
    held: bool = field(default=False, name="guest")
    # Set if a file with several hard links was written in place. An undo then does the same.
    shared_inode: int | None = None

    def object_names(self) -> Iterable[Digest]:
        return object_names(self.before, self.after)

    def kept_files(self) -> Iterable[tuple[str | None, KeptFile]]:
        return kept_among(self.path, self.before, self.after)
