"""Tells a person's save from the files that an editor keeps beside the one that it writes. No I/O."""

import re
from collections.abc import Callable, Iterable

from turnbackd.paths import WorkspacePath

# An editor touches its own file within this long of the save.
_SAVE_S = 2.0
# The group is the name of the file that is being edited.
_BESIDE_A_FILE = re.compile(
    r"\.(.+)\.(?:sw[k-px]|kate-swp|un~)"  # Vim, Kate
    r"|\.#(.+)|#(.+)#"  # Emacs
    r"|(.+)___jb_(?:tmp|old)___"  # JetBrains
    r"|(.+)\.(?:vsctmp|crswap|sb-[0-9a-f]{8}-\w{6})"  # VS Code, Chromium, macOS
    # Backups. Autoconf and gettext make such files too.
    r"|(?!configure~|.*\.(?:in|pot?)~)(.+)~",
    re.DOTALL,
)
# These do not say which file of their folder is saved: Vim's test of the folder, GNOME's and Sublime Text's.
_IN_A_FOLDER = re.compile(r"4913|\.goutputstream-\w{6}|\.subl\w+\.tmp")
_ENDINGS = ("swp", "swo", "swn", "swx", "swm", "swl", "swk", "~", "#", "___", "tmp", "swap", "4913")
_MARKS = (".#", ".goutputstream-", ".sb-")
_MAKES_SUCH_FILES = re.compile(r"\b(?:n?vim?|ex|emacs|nano)\b|\b(?:patch|cp|mv)\b.* (?:-b|--backup)|-p?i ?~")


def leaves_editors_files(command: str | None) -> bool:
    """Whether a command runs an editor itself, or makes backups as one does."""
    return bool(command and _MAKES_SUCH_FILES.search(command))


class Editors:
    def __init__(self) -> None:
        # When each path's save, or any in a folder (with a closing slash), was last shown.
        self._shown_at: dict[str, float] = {}
        self._last_save = float("-inf")

    def saw(
        self, touched: Iterable[WorkspacePath], now: float, lasts: Callable[[WorkspacePath], bool]
    ) -> None:
        """`touched` are the paths that had an event or a change, whether or not they are still there.

        `lasts` tells whether a path was there long enough to be recorded.
        """
        self._shown_at = {path: at for path, at in self._shown_at.items() if now - at <= _SAVE_S}
        for path in touched:
            if not (path.endswith(_ENDINGS) or any(mark in path for mark in _MARKS)):
                continue
            folder, slash, name = path.rpartition("/")
            if found := _BESIDE_A_FILE.fullmatch(name):
                self._shown_at[folder + slash + found[found.lastindex or 0]] = now
                self._shown_at[path] = now
            # Vim removes its test at once, so a file of that name that lasts is one of a numbered series.
            elif _IN_A_FOLDER.fullmatch(name) and not (name == "4913" and lasts(path)):
                self._shown_at[f"{folder}/"] = now

    def has_saved(self, path: WorkspacePath) -> bool:
        return bool(self._shown_at) and (
            path in self._shown_at or f"{path.rpartition('/')[0]}/" in self._shown_at
        )

    def note_save(self, now: float) -> None:
        self._last_save = now

    def has_saved_since(self, moment: float) -> bool:
        return self._last_save >= moment
