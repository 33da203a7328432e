"""Destroying what Turnback has no copy of. This is what makes "saved, or asked about" true."""

from dataclasses import dataclass
from typing import Literal

from turnbackd.audit.rule import Hit, Rule
from turnbackd.paths import AbsolutePath
from turnbackd.shell.places import Places
from turnbackd.text.amounts import readable_size

RULE = Rule(
    id="unsaved-loss",
    title="Destroying what could not be saved",
    severity="high",
    reason="It destroys something that Turnback could not copy first: files that are too large for the store"
    " or the time, files that you excluded, Turnback's own store, data in a server, a volume or a cloud,"
    " or a folder that the command's text does not tell.",
    advice="Undo cannot bring this back. Go ahead only if the user agrees to lose it, or has a backup.",
)

Cause = Literal[
    "room", "time", "excluded", "unreadable", "in-cloud", "foreign", "store", "pruned", "forgotten"
]
_CAUSES: dict[Cause, str] = {
    "room": "the store has no room for a copy",
    "time": "there was no time to save a copy",
    "excluded": "the `exclude` setting leaves it unsaved",
    "unreadable": "it could not be read",
    "in-cloud": "it is only in iCloud, and Turnback does not download it",
    "foreign": "only root could put it back",
    "pruned": "that repository is not watched",
    "forgotten": "`turnback forget` erased its copy",
    "store": "it holds all that undo can bring back",
}


@dataclass
class Loss:
    cause: Cause
    # The first of the paths.
    path: AbsolutePath
    files: int = 0
    size: int = 0
    # There is more, which was not counted.
    is_partial: bool = False


def of_files(loss: Loss, places: Places) -> Hit:
    path = places.relative(loss.path)
    others = f" and {loss.files - 1:,} more files" if loss.files > 1 else ""
    size = f" ({'at least ' if loss.is_partial else ''}{readable_size(loss.size)})" if loss.size else ""
    what = f"Turnback's store in {path}" if loss.cause == "store" else f"{path}{others}{size}"
    what = f"commits that no ref names in {path}" if loss.cause == "pruned" else what
    return RULE.hit(f"{what} would be lost for good: {_CAUSES[loss.cause]}", path=path)


def of_resources(hit: Hit) -> Hit:
    """For another rule's hit on something that is no file of this machine."""
    return RULE.hit(f"{hit.message}, and all of that would be lost for good: no copy of files can save it")
