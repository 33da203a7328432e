"""Programs that copy, move or link files to a destination, which may be a folder to put them in."""

import os
from collections.abc import Sequence

from turnbackd.shell.description import Description, describes
from turnbackd.shell.model import Harm, Verb, Word, WriteScope
from turnbackd.shell.network import RCLONE_VALUED, SCP_VALUED, is_remote, read_rsync
from turnbackd.shell.options import Options, names

NO_CONTENT = names("/dev/null /dev/zero /dev/random /dev/urandom")
_VALUED = "-t --target-directory -m --mode -o --owner -g --group -S --suffix"


@describes("cp mv install ln")
def _copy(it: Description) -> WriteScope:
    program, options = it.program, Options(it.args, _VALUED)
    sources = list(options.operands)
    if program == "install" and options.has("-d --directory"):
        it.does("add", *sources)
        return WriteScope.ANYWHERE
    default = "." if program == "ln" else ""
    if target := options.value("-t --target-directory") or (sources.pop() if len(sources) > 1 else default):
        put(it, program, sources, target, options)
    return WriteScope.ANYWHERE if options.has("-b -S --backup --suffix") else WriteScope.NAMED


def put(it: Description, program: str, sources: Sequence[str], target: str, options: Options) -> None:
    """Notes what `program`, which is one of those above, does to its sources and its target."""
    if program == "mv":
        it.does("delete" if target == "/dev/null" else "move", *sources, recursive=True)
    elif program != "ln":
        it.does("read", *sources, recursive=options.has("-r -R -a --recursive --archive"))
    if not NO_CONTENT.isdisjoint(sources):
        it.does("wipe", target)
        return
    replaces_link = program == "ln" and options.has("-n -h") and it.finds(target, os.path.islink)
    is_folder = it.finds(target, os.path.isdir) and not (
        replaces_link or options.has("-T --no-target-directory")
    )
    # The folder may be made by an earlier command, and then the names in it cannot be told.
    is_vague = not is_folder and (target.endswith("/") or len(sources) > 1)
    verb: Verb = "edit" if is_vague or program in ("ln", "install") else "overwrite"
    harm: Harm = "rewrites" if program == "cp" else "removes"
    if program != "ln" and options.has("-n --no-clobber") and not options.has("-f --force"):
        verb, harm = "add", "adds"
    for source in sources:
        path = _inside(it, target, source, whole_name=options.has("--parents")) if is_folder else target
        if not (is_folder and _means_contents(source)):
            it.does(verb, path, harm=harm, source=source, recursive=program in ("mv", "ln"))
        # A Mac's `cp` takes `folder/` for its contents, and GNU's for the folder.
        if is_folder and (_means_contents(source) or (program == "cp" and source.endswith("/"))):
            it.does("edit", target, harm=harm, source=source)


@describes("rsync")
def _rsync(it: Description) -> WriteScope:
    options, prunes = read_rsync(it.args)
    if options.has("-n") or len(options.operands) < 2:
        return WriteScope.ANYWHERE
    *sources, target = options.operands
    local = [word for word in sources if not is_remote(word)]
    it.does("read", *local, recursive=True)
    if options.has("--remove-source-files"):
        it.does("move", *local, recursive=True)
    if is_remote(target):
        return WriteScope.ANYWHERE
    harm: Harm = "rewrites" if options.has("--inplace --append") else "removes"
    for source in sources:
        # A source without a last slash is copied as a folder, and only that folder is pruned.
        is_contents = source.endswith("/") or _means_contents(source)
        path: str = target
        if it.finds(target, os.path.isdir):
            path = (
                f"{target}/"
                if is_contents
                else _inside(it, target, source, whole_name=options.has("-R --relative"))
            )
        verb: Verb = "delete" if prunes and is_contents else "edit"
        it.does(verb, path, harm=harm, source=source, recursive=prunes or source not in local)
    return WriteScope.ANYWHERE


@describes("rclone")
def _rclone(it: Description) -> WriteScope:
    verb, *paths = Options(it.args, RCLONE_VALUED).operands or [Word("")]
    if verb in ("sync", "copy", "copyto", "move", "moveto") and len(paths) == 2 and "-n" not in it.args:
        source, target = paths
        if verb.startswith("move") and not is_remote(source):
            it.does("move", source, recursive=True)
        if not is_remote(target):
            it.does("edit", target, recursive=True, harm="removes")
    return WriteScope.ANYWHERE


@describes("zmv")
def _zmv(it: Description) -> WriteScope:
    """zsh's renaming by pattern. Its brackets only mark what the new name reuses."""
    for pattern in Options(it.args).operands[:1]:
        folder = os.path.dirname(pattern.replace("(", "").replace(")", "")) or "."
        it.does("edit", folder, recursive=True, harm="removes")
    return WriteScope.ANYWHERE


@describes("scp")
def _scp(it: Description) -> WriteScope:
    *sources, target = Options(it.args, SCP_VALUED).operands or [Word("")]
    if not is_remote(target):
        for source in sources:
            path = _inside(it, target, source) if it.finds(target, os.path.isdir) else target
            it.does("edit", path, recursive=True)
    return WriteScope.ANYWHERE


def _means_contents(source: str) -> bool:
    return os.path.basename(source.rstrip("/")) in (".", "..")


def _inside(it: Description, folder: str, source: str, *, whole_name: bool = False) -> str:
    source = source.partition(":")[2] if is_remote(source) and it.program in ("rsync", "scp") else source
    return f"{folder}/{source if whole_name else os.path.basename(source.rstrip('/'))}"
