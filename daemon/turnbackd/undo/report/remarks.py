"""What an undo says besides its plan: the later prompts that it passes over, and the changes that stay."""

import os
import re
from collections.abc import Iterator, Sequence

from turnback.protocol.errors import TurnbackError
from turnback.protocol.history import AGENT_KINDS
from turnback.protocol.undo import Stop
from turnbackd.audit.changes.dependencies import is_only_reformatted
from turnbackd.history.git_net import git_nets, worth_telling
from turnbackd.history.net import ReadContent, describe_paths, live_work
from turnbackd.history.open_turns import OpenWork
from turnbackd.history.queries import History
from turnbackd.history.turn_queries import Turn
from turnbackd.paths import AbsolutePath
from turnbackd.shell.analysis import analyse
from turnbackd.shell.model import WriteScope
from turnbackd.shell.places import Places
from turnbackd.shell.reach import reach_of
from turnbackd.storage.entries import File
from turnbackd.undo.plan.model import Item, Outcome, Plan
from turnbackd.undo.report.manual import manual_effects
from turnbackd.undo.selection import Selection

# The ecosystem and install command of each lock file and manifest. Lock files come first, and so win.
_INSTALLS = {
    "pnpm-lock.yaml": ("js", "pnpm install"),
    "yarn.lock": ("js", "yarn install"),
    "bun.lock": ("js", "bun install"),
    "bun.lockb": ("js", "bun install"),
    "package-lock.json": ("js", "npm ci"),
    "package.json": ("js", "npm install"),
    "uv.lock": ("python", "uv sync"),
    "poetry.lock": ("python", "poetry install"),
    "pdm.lock": ("python", "pdm sync"),
    "Pipfile.lock": ("python", "pipenv sync"),
    "Pipfile": ("python", "pipenv install"),
    "requirements.txt": ("python", "pip install -r requirements.txt"),
    "pyproject.toml": ("python", "pip install -e ."),
    **dict.fromkeys(["Cargo.lock", "Cargo.toml"], ("rust", "cargo fetch")),
    **dict.fromkeys(["go.sum", "go.mod"], ("go", "go mod download")),
    **dict.fromkeys(["Gemfile.lock", "Gemfile"], ("ruby", "bundle install")),
    **dict.fromkeys(["composer.lock", "composer.json"], ("php", "composer install")),
    **dict.fromkeys(["Podfile.lock", "Podfile"], ("pods", "pod install")),
}
_NAMED_TURNS = 8
_LISTED_IDS = 100
_SHOWN_LABEL = 60
# Names of unknown and HTTP tools that suggest that they only read.
_LOOKS_ONLY = re.compile(
    r"(?:^|[_\W]|(?<=[a-z])(?=[A-Z]))(?i:get|list|search|read|find|fetch|view|describe|resolve|lookup)(?![a-z])"
    r"|^webfetch$"
)


def passed_over(history: History, selection: Selection) -> list[Turn]:
    """The later prompts that `undo` with no turn skipped, since they changed no files."""
    if not selection.is_default:
        return []
    later = history.turns(since=selection.turns[0].number + 1, kinds=AGENT_KINDS, session=selection.among)
    return [turn for turn in later if not history.was_taken_back(turn.number)]


def stops_for_passing(
    history: History, later: Sequence[Turn], chosen: Turn, open_work: OpenWork, places: Places
) -> Iterator[Stop]:
    """Stops the undo if a skipped prompt did more than read, since the user may mean that one."""
    hints = [f"if you mean the older {describe(chosen)}, name it: `turnback undo {chosen.id}`"]
    for turn in later:
        effects = manual_effects(history, [turn], places)
        if done := [effect.message for effect in effects if not _LOOKS_ONLY.search(effect.tool)]:
            why = f"did what files cannot reverse: {'; '.join(done[:3])}"
        elif unknown := _unknown_program(history, turn, places):
            why = f"ran `{unknown[:_SHOWN_LABEL]}`, which may have changed what Turnback does not watch"
        elif running := _running(turn, open_work):
            why = f"is still at work in the background: {running}"
        else:
            continue
        yield Stop(
            kind="later_prompt",
            message=f"the later {describe(turn)} changed no files, but {why}",
            hints=hints,
        )
        return


def _unknown_program(history: History, turn: Turn, places: Places) -> str | None:
    """The first line of a command in the turn that may write where it does not say, and was not seen."""
    observed = history.observations(turn.number).items()
    seen = {seq for seq, each in observed if each.extent == "whole" and not each.has_asked_server}
    ran = (
        call.began for call in history.calls(turn.number) if call.outcome != "denied" and call.seq not in seen
    )
    commands = [each.command for each in ran if each.kind == "shell" and each.others is WriteScope.ANYWHERE]
    if (wrapped := turn.began.command) and None not in seen:
        script = analyse(wrapped, places.workspace, places, read=lambda path: None)
        commands += [wrapped] if reach_of(script).scope is WriteScope.ANYWHERE else []
    return next(
        (each.partition("\n")[0] for each in commands if each and not _is_only_git(each, places)), None
    )


def _is_only_git(command: str, places: Places) -> bool:
    """Its hooks may write anywhere, but what git itself did is recorded, and named in a note."""
    script = analyse(command, places.workspace, places, read=lambda path: None)
    return {each.program for each in script.commands if each.scope is WriteScope.ANYWHERE} == {"git"}


def what_stays(
    history: History, turns: Sequence[Turn], later: Sequence[Turn], open_work: OpenWork
) -> Iterator[str]:
    """Notes on what changed during these turns and is not undone, since it may be the agent's work too."""
    stay = [
        (other, paths)
        for other, changes in history.changes_during([*turns, *later])
        if (paths := [net.path for net in live_work(changes)])
    ]
    for other, paths in stay[:_NAMED_TURNS]:
        who = "not by an agent's call" if other.kind == "outside" else other.began.agent or other.kind
        yield (
            f"changed meanwhile, and stays: {describe_paths(paths)} ({other.id}, {who});"
            f" `turnback undo {other.id}` takes that back as well"
        )
    if rest := stay[_NAMED_TURNS:]:
        paths = list(dict.fromkeys(path for _, paths in rest for path in paths))
        ids = " ".join(other.id for other, _ in rest[:_LISTED_IDS])
        more = "; `turnback log` lists the others" if rest[_LISTED_IDS:] else ""
        yield f"also stays: {describe_paths(paths)}; `turnback undo {ids}` takes that back as well{more}"
    for turn in later[:_NAMED_TURNS]:
        if in_git := [net.words for net in worth_telling(git_nets(history.git_changes_of([turn.number])))]:
            yield (
                f"the later {describe(turn)} changed only git, and stays: {describe_paths(in_git)};"
                f" `turnback undo {turn.id} --git` takes that back"
            )
    for turn in turns:
        if running := _running(turn, open_work):
            yield f"{turn.id} is still at work in the background ({running}); undo does not stop that"


def install_notes(plan: Plan, root: AbsolutePath, read: ReadContent) -> Iterator[str]:
    """Says what to install again where a manifest is restored, since installed dependencies are not."""
    by_folder: dict[str, list[str]] = {}
    for item in plan.with_outcome(Outcome.TAKEN_BACK):
        folder, _, name = item.path.rpartition("/")
        if name in _INSTALLS and _changes_dependencies(item, plan, read):
            by_folder.setdefault(folder, []).append(name)
    for folder, changed in list(by_folder.items())[:_NAMED_TURNS]:
        present = [name for name in _INSTALLS if os.path.exists(os.path.join(root, folder, name))]
        for family in dict.fromkeys(_INSTALLS[name][0] for name in changed):
            # The lock file that is there says which tool the project uses.
            tool = next(name for name in (*present, *changed) if _INSTALLS[name][0] == family)
            where = f" in {folder}" if folder else ""
            yield f"installed dependencies are not taken back: run `{_INSTALLS[tool][1]}`{where} to match"


def _changes_dependencies(item: Item, plan: Plan, read: ReadContent) -> bool:
    if not (isinstance(item.now, File) and isinstance(item.target, File)):
        return True
    try:
        now, then = (plan.merged.get(each.sha256) or read(each.sha256) for each in (item.now, item.target))
    except TurnbackError:
        return True
    return not is_only_reformatted(item.path, now.decode(errors="replace"), then.decode(errors="replace"))


def describe(turn: Turn) -> str:
    label = " ".join(turn.label.split())
    label = label if len(label) <= _SHOWN_LABEL else f"{label[:_SHOWN_LABEL]}…"
    return f'{turn.id} ("{label}")' if label else turn.id


def _running(turn: Turn, open_work: OpenWork) -> str:
    jobs = [job for each in open_work.turns if each.began.turn == turn.id for job in each.jobs.values()]
    known = [
        job for job in jobs if (job.is_reported or job.process) and (job.call is None or job.call.can_write)
    ]
    return ", ".join(sorted({"a command" if job.call else "a subagent" for job in known}))
