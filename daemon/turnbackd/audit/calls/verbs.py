"""What the verb and the object in a subcommand or a tool's name say about it, whichever program it is."""

import re
from collections.abc import Sequence

from turnbackd.shell.options import names

_DESTROYS = names("delete destroy purge wipe erase truncate terminate nuke obliterate flushdb flushall")
# These have everyday meanings too.
_MAY_DESTROY = names("drop remove rm del prune flush reset clear empty forget expire")
_READS = names(
    "get list ls search read find fetch view show describe lookup resolve count inspect explain help status"
    " preview"
)
_WRITES = names(
    "create new add generate make init install write edit update set put post send move rename replace apply"
    " run exec execute save download upload export import patch insert restore undelete test build and or"
)
_HOLDS_DATA = names(
    "database db bucket vault repository repo volume subvolume snapshot backup archive table collection"
    " index indice keyspace schema topic queue stream cluster instance server droplet vm disk pool dataset"
    " namespace project organization org workspace account tenant stack site zone domain secret keychain kv"
    " store storage blob object record data warehouse registry deployment environment service application all"
    " everything trash"
)
# Little is lost with these, or they are made again.
_MINOR = names(
    "cache config configuration context alias plugin extension package dependency completion lock log tmp"
    " temp pod job model controller migration scaffold comment label reaction tag tab cookie breakpoint todo"
    " draft line lines symbol text node element cell session assignee reviewer review filter mock highlight"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def words_in(name: str) -> list[str]:
    """Of `deleteRepo`, `delete-repo` or `repo:delete`."""
    return [word.lower() for word in _WORD.findall(name[:200])]


def first_verb(words: Sequence[str]) -> str:
    return next((word for word in words if word in _DESTROYS | _MAY_DESTROY | _READS | _WRITES), "")


def only_reads(words: Sequence[str]) -> bool:
    return first_verb(words) in _READS and (_DESTROYS | _MAY_DESTROY | _WRITES).isdisjoint(words)


def destroys_data(words: Sequence[str], mentioned: Sequence[str] = ()) -> bool:
    """Whether a destroying verb has an object that holds data. `mentioned` may hold the object too."""
    verb = first_verb(words)
    if verb not in _DESTROYS | _MAY_DESTROY:
        return False
    at = words.index(verb)
    near = _singular(words[max(at - 1, 0) : at + 2])
    if not near.isdisjoint(_MINOR):
        return False
    if verb in _MAY_DESTROY and verb != "drop":
        return not near.isdisjoint(_HOLDS_DATA - {"all", "service", "project", "workspace", "environment"})
    return verb in ("destroy", "wipe") or not _singular([*words, *mentioned]).isdisjoint(_HOLDS_DATA)


def destroys_anything(words: Sequence[str]) -> bool:
    """For a tool's name, in which the verb stands for the whole call: any object counts but a minor one."""
    is_plain = first_verb(words) not in _READS and not _DESTROYS.isdisjoint(words)
    is_wholesale = first_verb(words) in _MAY_DESTROY and "all" in words
    return ((is_plain or is_wholesale) and _singular(words[-1:]).isdisjoint(_MINOR)) or destroys_data(words)


def _singular(words: Sequence[str]) -> set[str]:
    return {
        form
        for word in words
        for form in (word, word.removesuffix("s"), re.sub("ies$", "y", word), word.removesuffix("es"))
    }
