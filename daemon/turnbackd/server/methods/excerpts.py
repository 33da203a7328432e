"""`diff.hunks`, `log.file` and `cat.text`: text in bounded pieces, with secrets hidden until asked for."""

import asyncio
import itertools
import os
from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec.structs import asdict, replace

from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.excerpts import (
    CatTextParams,
    CatTextResult,
    DiffHunk,
    DiffHunksParams,
    DiffHunksResult,
    ExcerptParams,
    FileDiff,
    LogFileParams,
    LogFileResult,
    Version,
    Withheld,
)
from turnbackd.audit.sensitive import secret_kind
from turnbackd.history.authorship import former_names
from turnbackd.history.net import NetChange, net_changes
from turnbackd.history.points import Point
from turnbackd.history.timeline import Timeline
from turnbackd.history.turn_queries import Turn
from turnbackd.paths import WorkspacePath
from turnbackd.recording.view import WorkspaceView
from turnbackd.server.pages import position_of
from turnbackd.server.request import Request
from turnbackd.server.table import method
from turnbackd.storage.entries import File, Symlink, Unprotected
from turnbackd.text.lines import is_text, split_lines
from turnbackd.text.patch import unified
from turnbackd.text.secrets import find_secrets
from turnbackd.workspace.access import catch_up, do
from turnbackd.workspace.past import content_at, point_of

T = TypeVar("T")

_LARGEST_FILE = 4 * 2**20
_LONGEST_LINE = 1000
_PAGE_LINES = 2000
_NOW = Point(2**63 - 1, None, "just now")
_PAGE_CHARACTERS = 1_000_000


@method("diff.hunks")
async def diff_hunks(request: Request, params: DiffHunksParams) -> DiffHunksResult:
    def compare(workspace: WorkspaceView, timeline: Timeline) -> DiffHunksResult:
        nets = timeline.net_of([timeline.history.turn(params.turn).number])
        if params.path:
            (path,) = workspace.locate([params.path])
            # Blame leads here with the file's present name.
            former = (name for name, _ in former_names(timeline.history, workspace.store.read, path))
            by_path = {net.path: net for net in nets}
            nets = next(([by_path[name]] for name in itertools.chain([path], former) if name in by_path), [])
        nets = [net for net in nets if params.search.casefold() in readable(net.path).casefold()]
        return page_of_diffs(nets, workspace.root, timeline, params)

    return await request.read(params.workspace, compare)


@method("log.file")
async def log_file(request: Request, params: LogFileParams) -> LogFileResult:
    def list_versions(workspace: WorkspaceView, timeline: Timeline) -> LogFileResult:
        history = timeline.history
        (path,) = workspace.locate([params.path])
        end = position_of(params.cursor) or history.last_number() + 1
        names = [(path, end), *former_names(history, workspace.store.read, path)]
        found = {
            turn.number: (turn, name)
            for name, renamed_in in reversed(names)
            for turn in itertools.islice(
                history.turns(before=min(end, renamed_in), path=name), params.limit + 1
            )
        }
        turns = [found[number] for number in sorted(found, reverse=True)]

        def version(turn: Turn, name: WorkspacePath) -> Version:
            nets = [net for net in net_changes(history.changes_to([name], [turn.number])) if net.stretches]
            change = _diff(nets[0], workspace.root, timeline, params) if nets else None
            return Version(turn=timeline.turn_info(turn), change=change)

        versions = _page(itertools.starmap(version, turns[: params.limit]), lambda each: each.change)
        has_more = len(turns) > len(versions)
        return LogFileResult(
            versions=versions, next_cursor=str(turns[len(versions) - 1][0].number) if has_more else None
        )

    return await request.read(params.workspace, list_versions)


@method("cat.text")
async def cat_text(request: Request, params: CatTextParams) -> CatTextResult:
    def read(workspace: WorkspaceView, timeline: Timeline) -> CatTextResult:
        start = position_of(params.cursor)
        result = CatTextResult(hunk=DiffHunk(old_start=start + 1, new_start=start + 1, lines=[]))
        if not params.reveal and secret_kind(os.path.join(workspace.root, path)):
            return replace(result, withheld="sensitive")
        if not isinstance(entry, Symlink) and entry.size > _LARGEST_FILE:
            return replace(result, withheld="large")
        content = (
            os.fsencode(entry.target) if isinstance(entry, Symlink) else workspace.store.read(entry.sha256)
        )
        if not is_text(content):
            return replace(result, withheld="binary")
        if not params.reveal and find_secrets(content.decode(errors="replace")):
            return replace(result, withheld="secret")
        lines, end = split_lines(content), start + _PAGE_LINES
        result.hunk.lines = [
            _cut(" " + line.decode(errors="replace").removesuffix("\n")) for line in lines[start:end]
        ]
        return replace(result, next_cursor=str(end) if lines[end:] else None)

    worker = await request.ready_worker(params.workspace)
    await catch_up(worker)
    point = _NOW
    if params.before:
        view, timezone = worker.opened.result(), request.connection.timezone
        point = await asyncio.to_thread(point_of, view, params.before, None, timezone)
    path, entry = await do(worker, lambda workspace: content_at(workspace, params.path, point))
    return await request.read(params.workspace, read)


def page_of_diffs(
    nets: list[NetChange], root: str, timeline: Timeline, params: ExcerptParams
) -> DiffHunksResult:
    start = position_of(params.cursor)
    diffs = (_diff(net, root, timeline, params) for net in nets[start : start + params.limit])
    files = _page(diffs, lambda file: file)
    end = start + len(files)
    return DiffHunksResult(
        files=files, start=start, total=len(nets), next_cursor=str(end) if end < len(nets) else None
    )


def _cut(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + "…"


def _page(items: Iterable[T], diff_of: Callable[[T], FileDiff | None]) -> list[T]:
    page, lines = [], list[str]()
    for item in items:
        page.append(item)
        lines += [line for hunk in diff.hunks for line in hunk.lines] if (diff := diff_of(item)) else []
        if len(lines) >= _PAGE_LINES or sum(map(len, lines)) >= _PAGE_CHARACTERS:
            break
    return page


def _diff(net: NetChange, root: str, timeline: Timeline, params: ExcerptParams) -> FileDiff:
    diff = FileDiff(**asdict(timeline.change_infos([net])[0]))
    if not (net.is_directory or any(isinstance(entry, Unprotected) for entry in (net.before, net.after))):
        is_sensitive = not params.reveal and secret_kind(os.path.join(root, net.path))
        diff.withheld = "sensitive" if is_sensitive else _fill(diff, net, timeline, params)
    return diff


def _fill(diff: FileDiff, net: NetChange, timeline: Timeline, params: ExcerptParams) -> Withheld | None:
    """Gives `diff` its hunks, or says why not."""
    if any(isinstance(entry, File) and entry.size > _LARGEST_FILE for entry in (net.before, net.after)):
        return "large"
    try:
        before, after = timeline.contents(net)
    except TurnbackError as error:
        if error.kind != ErrorKind.DAMAGED:
            raise
        return "damaged"
    if not (is_text(before) and is_text(after)):
        return "binary"
    patch = b"".join(unified(split_lines(before), split_lines(after))).split(b"\n")[:-1]
    hunks: list[DiffHunk] = []
    shown = characters = 0
    while shown < min(len(patch), params.max_lines) and characters < _PAGE_CHARACTERS:
        line = patch[shown].decode(errors="replace")
        if line.startswith("@@"):
            old_start, new_start = (int(side[1:].partition(",")[0]) for side in line.split()[1:3])
            hunks.append(DiffHunk(old_start=old_start, new_start=new_start, lines=[]))
        else:
            hunks[-1].lines.append(_cut(line))
        shown, characters = shown + 1, characters + min(len(line), _LONGEST_LINE)
    if not params.reveal and find_secrets("\n".join(line[1:] for hunk in hunks for line in hunk.lines)):
        return "secret"
    diff.hunks, diff.more_lines = hunks, sum(not line.startswith(b"@@") for line in patch[shown:])
    return None
