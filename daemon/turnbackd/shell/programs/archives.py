"""Programs that pack and unpack files."""

import os
import tarfile
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress

from turnbackd.shell.description import Description, describes
from turnbackd.shell.model import Harm, Word, WriteScope
from turnbackd.shell.options import Options

_SUFFIXES = {"gzip": ".gz", "pigz": ".gz", "bzip2": ".bz2", "xz": ".xz", "zstd": ".zst"}


@describes("tar bsdtar")
def _tar(it: Description) -> WriteScope:
    args = [Word(f"-{it.args[0]}"), *it.args[1:]] if it.args and not it.args[0].startswith("-") else it.args
    options = Options(args, "-f --file -C --directory --exclude -T -X --strip-components")
    archive, folder = options.value("-f --file") or "", options.value("-C --directory") or "."
    if options.has("-c --create -r --append -u --update"):
        members = [os.path.join(folder, word) for word in options.operands]
        if options.has("--remove-files"):
            it.does("delete", *members, recursive=True)
        it.does("read", *members, recursive=True)
        it.does("overwrite", archive)
    elif options.has("--delete"):
        it.does("edit", archive)
    elif (
        options.has("-x --extract --get")
        and (skipped := options.value("--strip-components") or "0").isdecimal()
    ):
        _extracts(
            it,
            _tar_names,
            archive,
            folder,
            "rewrites" if options.has("--overwrite") else "removes",
            int(skipped),
        )
    only_lists = options.has("-t --list") and not options.has("-I --use-compress-program --index-file")
    return WriteScope.NAMED if only_lists and not it.effects else WriteScope.ANYWHERE


@describes("unzip")
def _unzip(it: Description) -> WriteScope:
    options = Options(it.args, "-d -x -P")
    if options.operands and not options.has("-l -t -p -v -Z -n"):
        _extracts(it, _zip_names, options.operands[0], options.value("-d") or ".", "rewrites")
    return WriteScope.NAMED if options.has("-l") else WriteScope.ANYWHERE


@describes("zip 7z")
def _zip(it: Description) -> WriteScope:
    options = Options(it.args, "-x -P")
    operands = options.operands
    if it.program == "zip" or operands[:1] in (["a"], ["u"], ["d"]):
        archive, *members = operands[it.program == "7z" :] or [Word("")]
        if "-sdel" in it.args or (it.program == "zip" and options.has("-m --move")):
            it.does("delete", *members, recursive=True)
        it.does("read", *members, recursive=True)
        it.does("overwrite", archive)
    return WriteScope.ANYWHERE


@describes("gzip pigz bzip2 xz zstd gunzip bunzip2 unxz unzstd")
def _compress(it: Description) -> WriteScope:
    options = Options(it.args, "-o -S --suffix")
    it.does("read", *options.operands)
    it.does("overwrite", *options.values("-o"))
    if not options.has("-c --stdout -t --test -l --list"):
        is_packing = it.program in _SUFFIXES and not options.has("-d --decompress")
        for word in options.operands:
            it.does("edit", word, harm="removes", recursive=options.has("-r"))
            if is_packing:
                it.does(
                    "edit",
                    word + (options.value("-S --suffix") or _SUFFIXES[it.program]),
                    harm="removes",
                    source=word,
                )
            else:
                it.does("edit", os.path.splitext(word)[0], harm="removes")
    return WriteScope.ANYWHERE


def _extracts(
    it: Description,
    read_names: Callable[[str], Iterator[str]],
    archive: str,
    folder: str,
    harm: Harm,
    skipped: int = 0,
) -> None:
    """`skipped` is how many leading folders are dropped from each name."""

    def members(deadline: float) -> Iterator[str]:
        with suppress(OSError, ValueError, EOFError, tarfile.TarError, zipfile.BadZipFile):
            if it.finds(archive, os.path.isfile):
                for name in read_names(it.path(archive)):
                    if time.monotonic() > deadline:
                        return
                    if (parts := name.strip("/").split("/")[skipped:]) and ".." not in parts:
                        yield "/".join(parts)

    it.does("edit", folder, harm=harm, members=members)


def _tar_names(path: str) -> Iterator[str]:
    with tarfile.open(path) as archive:
        yield from (member.name for member in archive if not member.isdir())


def _zip_names(path: str) -> Iterator[str]:
    with zipfile.ZipFile(path) as archive:
        yield from (name for name in archive.namelist() if not name.endswith("/"))
