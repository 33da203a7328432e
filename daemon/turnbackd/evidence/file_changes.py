"""A lineage's net change, file by file: lines, hashes, and the secrets that its content gained."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from turnbackd.audit.sensitive import secret_kind
from turnbackd.evidence.lineage import FileChange, FileStatus
from turnbackd.evidence.renames import find_renames
from turnbackd.history.net import NetChange
from turnbackd.history.timeline import Timeline
from turnbackd.storage.entries import File, Kept, Symlink, Unprotected
from turnbackd.text.lines import diffstat, is_text
from turnbackd.text.secrets import find_secrets

# A larger file is not scanned, so it counts as sensitive.
_SCANNED_BYTES = 8 * 1024 * 1024


class FileChanges(NamedTuple):
    files: list[FileChange]
    secrets: Counter[str]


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
        status: FileStatus = "added" if not existed else "modified" if exists else "deleted"
        if old_path := renames.get(path):
            before, existed, status = timeline.contents(stored[old_path])[0], True, "renamed"
        old_secrets, new_secrets = _secrets_in(before), _secrets_in(after)
        changes.secrets.update(category for category, _ in (new_secrets - old_secrets).elements())
        if path in listed:
            # The hash of a short secret can be guessed at.
            is_sensitive = max(len(before), len(after)) > _SCANNED_BYTES or any(
                (old_secrets, new_secrets, secret_kind(path), secret_kind(old_path or path))
            )
            hashes = [
                hashlib.sha256(content).hexdigest() if is_there and not is_sensitive else None
                for content, is_there in ((before, existed), (after, exists))
            ]
            lines = diffstat(before, after)
            changes.files.append(
                FileChange(path, status, lines, hashes[0], hashes[1], is_sensitive, old_path)
            )
    return changes


def _is_stored_file(net: NetChange) -> bool:
    kinds = {type(net.before), type(net.after)}
    return kinds.isdisjoint({Unprotected, Kept}) and bool(kinds & {File, Symlink})


def _secrets_in(content: bytes) -> Counter[tuple[str, str]]:
    text = content.decode(errors="replace") if len(content) <= _SCANNED_BYTES and is_text(content) else ""
    return Counter((secret.category.value, text[secret.start : secret.end]) for secret in find_secrets(text))
