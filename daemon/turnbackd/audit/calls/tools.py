"""A tool that no adapter knows, such as an MCP server's: judged by its name and its SQL."""

from collections.abc import Iterator, Sequence

from turnbackd.audit.calls import destroying_resources, dropping_data, verbs
from turnbackd.audit.rule import Hit
from turnbackd.shell.model import UNKNOWN, Command, Location, Word
from turnbackd.shell.options import names

_FILES = names("file files directory folder path")
_TAKES_PROSE = names("search find explain lookup ask docs documentation")


def as_command(tool: str) -> Command:
    """What an allowance matches: its `command` is the tool's name."""
    return Command(tool, Word(tool), [], Location(UNKNOWN))


def only_reads(tool: str, paths: Sequence[str]) -> bool:
    words = _own_words(tool)
    # What is fetched may be saved at the path.
    return verbs.only_reads(words) and not (paths and verbs.first_verb(words) in ("get", "fetch"))


def is_remote(tool: str) -> bool:
    """Whether its shell command runs on another machine."""
    return not {"ssh", "remote"}.isdisjoint(verbs.words_in(tool))


def check(tool: str, paths: Sequence[str], statement: str) -> Iterator[Hit]:
    words = _own_words(tool)
    # The files that a call names are saved.
    if verbs.destroys_anything(words) and not (paths and _FILES.intersection(words)):
        yield destroying_resources.RULE.hit(f"`{tool}` {destroying_resources.EFFECT}")
    elif _TAKES_PROSE.isdisjoint(words) and (keywords := dropping_data.loss_in(statement)):
        yield dropping_data.RULE.hit(f"`{tool} … {keywords}` {dropping_data.EFFECT}")


def _own_words(tool: str) -> list[str]:
    """Without its server's name, where the client sets that apart."""
    return verbs.words_in(tool.rpartition("__")[2])
