"""The one account of an undo: its totals, whether it is complete, and how to go on if it is not. Pure."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from turnback.protocol.base import TurnId, readable
from turnback.protocol.undo import Detail, GitDetail, Report
from turnbackd.paths import AbsolutePath, disk_path
from turnbackd.storage.entries import Directory, File
from turnbackd.undo.plan.model import Item, Remedy

R = TypeVar("R", bound=Report)

_ORDER = ["not_back", "left", "derived", "already", "taken_back"]
_NAMED_PATHS = 5


def with_totals(report: R) -> R:
    """Derives all that sums the report up from its details, and puts the gravest of those first."""
    everything: list[Detail | GitDetail] = [*report.details, *report.git]
    files = Counter(each.outcome for each in report.details if each.status != "conflict")
    not_back = sum(each.outcome == "not_back" and each.status != "conflict" for each in everything)
    return replace(
        report,
        details=sorted(
            report.details, key=lambda each: (each.status != "conflict", _ORDER.index(each.outcome))
        ),
        complete=not (report.stops or any(each.outcome == "not_back" for each in everything)),
        rewound=0 if report.stops and not report.dry_run else files["taken_back"],
        skipped=files["not_back"] + files["left"],
        conflicts=sum(each.status == "conflict" for each in report.details),
        not_back=not_back,
        left=sum(each.outcome == "left" for each in everything),
        hints=report.hints if not_back else [],
    )


def ways_on(not_back: Iterable[Item], again: Sequence[str], first: TurnId, root: AbsolutePath) -> list[str]:
    """Whole commands for what is not back. `again` repeats this one, and `first` is its oldest turn."""
    paths: dict[Remedy | None, dict[str, None]] = {}
    hints = []
    for item in not_back:
        if item.remedy == Remedy.UNLOCK and isinstance(was := item.unreadable_was, File | Directory):
            unlock = readable(shlex.join(["chmod", f"{was.mode:o}", disk_path(root, item.path)]))
            hints.append(f"`{unlock} && {command_line(*again)}` makes it readable, and goes on")
            continue
        path = item.path if item.bundle is None else item.bundle
        paths.setdefault(item.remedy, {})[disk_path(root, path)] = None
    del hints[_NAMED_PATHS:]
    for remedy in filter(paths.__contains__, Remedy):
        named = list(paths[remedy])[:_NAMED_PATHS]
        words, purpose = {
            Remedy.RETRY: (again, "goes on, once that process has ended"),
            Remedy.OVERWRITE: (
                [*again, "--conflicts", "overwrite"],
                "takes it back all the same, and drops what was written to it since",
            ),
            Remedy.INCLUDE: ([*again, "--unsure", "include"], "takes it back, whoever changed it"),
            Remedy.SET_BACK: (
                ["restore", *named, "--before", first],
                "sets all of it back, and drops what was written to it since",
            ),
            Remedy.EXTRACT: (
                ["extract", "--before", first, f"{root}-before-{first}", *named],
                "writes what was stored of it into a folder of its own",
            ),
        }[remedy]
        hints.append(f"`{command_line(*words)}` {purpose}")
    return hints or [f"`turnback show {first}` lists all that it changed"]


def command_line(*arguments: str) -> str:
    return readable(shlex.join(["turnback", *arguments]))
