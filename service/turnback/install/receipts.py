"""What each install found in place, so that an uninstall can find it again and leave it as it was.

Taking our entries out of a file gives nearly the original, but cannot tell an empty `"hooks"` that the
user had from one that we added, or a file of theirs from one that we made.
"""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from turnback.paths import Locations
from turnback.system.edits import Edit, write_atomically

FOLDER_NAME = "installs"
_EMPTY_SETTINGS = {".json": "{}\n", ".toml": "", ".yml": "[]\n"}
# The text of each file before the install, by path; None where there was no file.
Originals = Mapping[str, str | None]


@dataclass
class Receipt:
    # An agent's name, or "service".
    owner: str
    file: str
    originals: dict[str, str | None] = field(default_factory=dict)
    # What taking our entries out leaves of each file, unless the user has edited it since.
    remainders: dict[str, str | None] = field(default_factory=dict)
    # The real paths of the files and folders that were made for it.
    created: list[str] = field(default_factory=list)

    def restoring(self, removal: Edit) -> Edit:
        """The edit that takes our entries out, made to give the exact original where it can."""
        name, after = str(removal.path), removal.after
        if name in self.remainders and self.remainders[name] == after:
            after = self.originals[name]
        if after is None and removal.path.is_symlink():
            if (target := os.path.realpath(removal.path)) in self.created:
                return Edit(Path(target), removal.before, None)
            # The user has moved the file elsewhere, and it would keep our entries there.
            if removal.path.suffix in _EMPTY_SETTINGS:
                after = removal.after or _EMPTY_SETTINGS[removal.path.suffix]
        return removal._replace(after=after)


class Receipts:
    """They are private, like the whole state folder: settings may hold keys."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._folder = locations.state_dir / FOLDER_NAME

    def of(self, owner: str, file: Path) -> Receipt:
        """The receipt for this file, or a blank one."""
        blank = Receipt(owner, str(file))
        return _read(self._path(blank)) or blank

    def places(self) -> list[tuple[str, Path]]:
        return [(receipt.owner, Path(receipt.file)) for receipt in self._all()]

    def note_originals(self, receipt: Receipt, edits: Sequence[Edit]) -> None:
        """Notes what the files hold now. Call it before making the edits."""
        for edit in edits:
            receipt.originals[str(edit.path)] = edit.before
            receipt.remainders.pop(str(edit.path), None)
            if edit.before is None:
                receipt.created.append(os.path.realpath(edit.path))
        self.note_folders(receipt, edits)

    def note_folders(self, receipt: Receipt, edits: Sequence[Edit]) -> None:
        """Notes the folders that the edits will make, or that another install made and this one shares."""
        ours = {path for other in self._all() for path in other.created}
        for edit in edits:
            folders = map(str, Path(os.path.realpath(edit.path)).parents)
            receipt.created += [folder for folder in folders if folder in ours or not os.path.exists(folder)]
        receipt.created = sorted(set(receipt.created))
        self._save(receipt)

    def note_remainders(self, receipt: Receipt, removals: Sequence[Edit]) -> None:
        """Call it after the edits. The first remainder stays: a later one would hold the user's edits."""
        for removal in removals:
            if str(removal.path) in receipt.originals:
                receipt.remainders.setdefault(str(removal.path), removal.after)
        self._save(receipt)

    def discard(self, receipt: Receipt) -> None:
        """Deletes the receipt, and the folders that were made for its install if they are empty."""
        self._path(receipt).unlink(missing_ok=True)
        for folder in (*sorted(receipt.created, reverse=True), str(self._folder)):
            with suppress(OSError):
                os.rmdir(folder)

    def _all(self) -> list[Receipt]:
        return list(filter(None, map(_read, sorted(self._folder.glob("*.json")))))

    def _save(self, receipt: Receipt) -> None:
        self._locations.create_state_dir()
        write_atomically(self._path(receipt), json.dumps(asdict(receipt)).encode(), mode=0o600)

    def _path(self, receipt: Receipt) -> Path:
        digest = hashlib.sha256(os.fsencode(receipt.file)).hexdigest()
        return self._folder / f"{receipt.owner}-{digest[:16]}.json"


def _read(path: Path) -> Receipt | None:
    """None if the receipt is missing or damaged. Our entries can be taken out without it."""
    try:
        return Receipt(**json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
