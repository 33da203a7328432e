"""Where `tar -x` and `unzip` will write."""

import os
import tarfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import suppress

from turnbackd.shell.model import UNKNOWN, Command, Word
from turnbackd.shell.options import Options


def members_of(command: Command, deadline: float) -> Iterator[str]:
    """Absolute paths, as far as the archive can be listed by `deadline`, on the monotonic clock."""
    args = command.args
    if command.program == "unzip":
        options = Options(args, "-d -x -P")
        archive = None if options.has("-l -t -p -v -Z -n") else next(iter(options.operands), None)
        folder, skipped = options.value("-d"), "0"
    else:
        args = [Word(f"-{args[0]}"), *args[1:]] if args and not args[0].startswith("-") else args
        options = Options(args, "-f --file -C --directory --exclude --strip-components")
        archive = options.value("-f --file") if options.has("-x --extract") else None
        folder, skipped = options.value("-C --directory"), options.value("--strip-components") or "0"
    folder_path = command.path(folder or ".")
    if archive is None or UNKNOWN in folder_path or not skipped.isdecimal():
        return
    for name in _names_in(command.path(archive), is_zip=command.program == "unzip"):
        if time.monotonic() > deadline:
            return
        if (parts := name.strip("/").split("/")[int(skipped) :]) and ".." not in parts:
            yield os.path.normpath(os.path.join(folder_path, *parts))


def _names_in(path: str, *, is_zip: bool) -> Iterator[str]:
    with suppress(OSError, ValueError, EOFError, tarfile.TarError, zipfile.BadZipFile):
        if not os.path.isfile(path):
            return
        if is_zip:
            with zipfile.ZipFile(path) as zipped:
                yield from (name for name in zipped.namelist() if not name.endswith("/"))
        else:
            with tarfile.open(path) as archive:
                yield from (member.name for member in archive if not member.isdir())
