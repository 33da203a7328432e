"""A lineage's net change, file by file: lines, hashes, and the secrets that its content gained."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from turnbackd.audit.sensitive import secret_kind
from turnbackd.evidence.lineage import FileChange, FileStatus
from turnbackd.history.net import NetChange
from turnbackd.history.renames import find_renames
from turnbackd.history.timeline import Timeline
from turnbackd.storage.entries import File, Kept, Symlink, Unprotected
from turnbackd.text.lines import diffstat, is_text
from turnbackd.text.secrets import find_secrets

# A larger file is not scanned, so it counts as sensitive.
_SCANNED_BYTES = 8 * 1024 * 1024


class FileChanges(NamedTuple):
    files: list[FileChange]
    secrets: Counter[str]

    def add(
        self,
        path: str,
        before: bytes | None,
        after: bytes | None,
        old_path: str | None,
        *,
        is_listed: bool = True,
    ) -> None:
        """A side is None where there is no file."""
        old, new = before or b"", after or b""
        old_secrets, new_secrets = _secrets_in(old), _secrets_in(new)
        self.secrets.update(category for category, _ in (new_secrets - old_secrets).elements())
        if not is_listed:
            return
        status: FileStatus = "added" if before is None else "deleted" if after is None else "modified"
        # A short secret could be guessed from its hash.
        is_sensitive = max(len(old), len(new)) > _SCANNED_BYTES or any(
            (old_secrets, new_secrets, secret_kind(path), secret_kind(old_path or path))
        )
        hashes = [
            None if each is None or is_sensitive else hashlib.sha256(each).hexdigest()
            for each in (before, after)
        ]
        status = "renamed" if old_path else status
        self.files.append(
            FileChange(path, status, diffstat(old, new), hashes[0], hashes[1], is_sensitive, old_path)
        )


def file_changes(nets: Sequence[NetChange], timeline: Timeline) -> FileChanges:
    """Git-ignored files and those outside the workspace are scanned for secrets, and not listed."""
    stored = {net.path: net for net in nets if _is_stored_file(net)}
    listed = {path: net for path, net in stored.items() if not (net.ignored or os.path.isabs(path))}
    renames = find_renames(
        {path: net.before for path, net in listed.items() if isinstance(net.before, File) and not net.after},
        {path: net.after for path, net in listed.items() if isinstance(net.after, File) and not net.before},
        timeline.store.read,
    )
    moved_away, changes = set(renames.values()), FileChanges([], Counter())
    for path, net in stored.items():
        if path in moved_away:
            continue
        before, after = timeline.contents(net)
        existed, exists = (isinstance(entry, File | Symlink) for entry in (net.before, net.after))
        if old_path := renames.get(path):
            before, existed = timeline.contents(stored[old_path])[0], True
        changes.add(
            path, before if existed else None, after if exists else None, old_path, is_listed=path in listed
        )
    return changes


def _is_stored_file(net: NetChange) -> bool:
    kinds = {type(net.before), type(net.after)}
    return kinds.isdisjoint({Unprotected, Kept}) and bool(kinds & {File, Symlink})


def _secrets_in(content: bytes) -> Counter[tuple[str, str]]:
    text = content.decode(errors="replace") if len(content) <= _SCANNED_BYTES and is_text(content) else ""
    return Counter((secret.category.value, text[secret.start : secret.end]) for secret in find_secrets(text))
