"""A change to one of the user's files: planned, shown, and only then made."""

import difflib
import os
import stat
import tempfile
from pathlib import Path
from typing import NamedTuple

from turnback.protocol.errors import ErrorKind, TurnbackError

LARGEST_FILE = 4 << 20


class Edit(NamedTuple):
    path: Path
    # None where there is no file.
    before: str | None
    after: str | None
    is_program: bool = False

    @property
    def verb(self) -> str:
        return "add" if self.before is None else "remove" if self.after is None else "update"

    def diff(self) -> str:
        old, new = ((text or "").splitlines() for text in (self.before, self.after))
        names = [os.devnull if text is None else str(self.path) for text in (self.before, self.after)]
        return "\n".join(difflib.unified_diff(old, new, names[0], names[1], n=2, lineterm=""))

    def preview(self) -> str:
        """The diff, or only one line for a plugin, whose text would bury the edits to the user's files."""
        if self.path.suffix not in (".js", ".mjs"):
            return self.diff()
        return f"{self.verb} Turnback's plugin {self.path}"

    def apply(self) -> None:
        if read_text(self.path) != self.before:
            raise TurnbackError(
                ErrorKind.STALE, f"{self.path} changed meanwhile, and was left alone", "run the command again"
            )
        try:
            if self.after is None:
                self.path.unlink()
            else:
                mode = 0o755 if self.is_program else None
                # A dotfile is often a link into a repository of them, and must stay one.
                write_atomically(Path(os.path.realpath(self.path)), self.after.encode(), mode)
        except OSError as error:
            raise TurnbackError(ErrorKind.IO_ERROR, f"cannot write {self.path}: {error.strerror}") from error


def read_text(path: Path) -> str | None:
    """Exactly as it is, with its byte order mark and line ends, since it will be written back."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise TurnbackError(ErrorKind.BAD_CONFIG, f"{path} is not a regular file")
        if status.st_size > LARGEST_FILE:
            raise TurnbackError(ErrorKind.LIMIT, f"{path} is larger than the limit of 4 MiB for settings")
        return path.read_bytes().decode()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise TurnbackError(ErrorKind.IO_ERROR, f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"{path}, line {line}: not UTF-8"
        raise TurnbackError(ErrorKind.BAD_CONFIG, message, "save the file as UTF-8") from error


def left_alone(message: str) -> TurnbackError:
    return TurnbackError(ErrorKind.BAD_CONFIG, message, "the file was left alone; correct it and try again")


def write_atomically(path: Path, content: bytes, mode: int | None = None) -> None:
    """An agent that reloads its settings live never sees half of them."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if mode is None and path.exists() and path.stat().st_nlink > 1:
        path.write_bytes(content)  # A new file would leave its other names behind.
        return
    if mode is None:
        mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o644
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            os.fchmod(descriptor, mode)
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
