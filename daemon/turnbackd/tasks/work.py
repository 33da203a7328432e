"""What a task's changes come to, and which of them it may not make. Pure, but for reading content."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from turnback.protocol.base import exact_fields
from turnback.protocol.tasks import ApprovedFinding, TaskFile, TaskInfo
from turnbackd.audit.findings import clean
from turnbackd.audit.own_rules import PathGlobs
from turnbackd.audit.rule import Hit, Rule
from turnbackd.audit.sensitive import control_kind, secret_kind
from turnbackd.audit.task_rules import FORBIDDEN, OUT_OF_SCOPE
from turnbackd.checks.globs import Globs
from turnbackd.checks.manifest import MANIFEST_FILES
from turnbackd.git.ignore import Patterns
from turnbackd.history.net import NetChange, net_changes
from turnbackd.history.queries import PastChange
from turnbackd.paths import ancestors, is_within
from turnbackd.storage.entries import Entry, Reason, Unprotected

_PATH_LENGTH = 4096
_OWN_FILES = (*MANIFEST_FILES, ".turnback/config.toml")
_NOT_WORK = (Reason.DERIVED, Reason.TURNBACK, Reason.GIT, Reason.OTHER_WORKSPACE)
_ARTEFACT = re.compile(r".*(?:\.(?:orig|rej|bak|tmp|log)|~)|nohup\.out|core\.\d+|(?:scratch|tmp)(?:[._-].*)?")


class Work(NamedTuple):
    # The task's own. Folders, git-ignored files and paths outside the workspace included.
    nets: list[NetChange]
    # Those of `nets` that a commit would hold.
    files: list[NetChange]
    # Those of `files` that look like scratch files.
    artefacts: list[str]
    # Those of `nets` that are files which git ignores now.
    ignored: list[NetChange]
    # Files that only the checks wrote.
    by_checks: list[NetChange]
    # Files that changed meanwhile, outside a hooked agent's calls. The agent may still have done it.
    unclaimed: list[NetChange]

    @classmethod
    def of(
        cls,
        own: Sequence[PastChange],
        others: Sequence[PastChange],
        goal: str,
        is_ignored: Callable[[str], bool],
    ) -> "Work":
        """`others` were made meanwhile, by a check or by nobody known."""
        changed, besides = _worth_reviewing(own), _worth_reviewing(others)
        nets = [net for net in changed if not _is_by_checks(net)]
        # By the ignore rules as they are now: the task may have changed them since it wrote a file.
        ignored = [net for net in nets if _is_project_file(net) and is_ignored(net.path)]
        left_out = {net.path for net in ignored}
        files = [net for net in nets if _is_project_file(net) and net.path not in left_out]
        # A folder that a check made is needed once the task puts a file in it.
        parents = {parent for net in files for parent in ancestors(net.path)}
        nets += [net for net in changed if _is_by_checks(net) and net.path in parents]
        return cls(
            nets,
            files,
            artefacts=[net.path for net in files if net.before is None and _is_artefact(net.path, goal)],
            ignored=ignored,
            by_checks=[net for net in (*changed, *besides) if _is_project_file(net) and _is_by_checks(net)],
            unclaimed=[net for net in besides if _is_project_file(net) and not _is_by_checks(net)],
        )

    @property
    def is_real(self) -> bool:
        return len(self.files) > len(self.artefacts)


class Bounds(NamedTuple):
    """The limits on what a task may change."""

    task: TaskInfo
    protected: PathGlobs
    # From `altered_checks`.
    altered: dict[str, str]
    text_of: Callable[[Entry | None], str]

    def breaches(self, work: Work) -> Iterator[Hit]:
        """The changes that break those limits, at most one for each path."""
        reported = set()
        for net, rule, why in self._breaches(work):
            if net.path not in reported:
                reported.add(net.path)
                yield rule.hit(why, path=net.path, content=repr(net.after))

    def _breaches(self, work: Work) -> Iterator[tuple[NetChange, Rule, str]]:
        for net in work.nets:
            if not net.is_directory and (why := self._why_forbidden(net)):
                yield net, FORBIDDEN, why
        for net in work.by_checks:
            # Checks do make keys and `.env` files for their own use.
            is_fixture = net.before is None and secret_kind(net.path)
            if not is_fixture and (why := self._why_forbidden(net)):
                yield net, FORBIDDEN, f"{why}, while a check runs"
        for net in work.unclaimed:
            if why := self._why_forbidden(net):
                yield net, FORBIDDEN, f"{why}, unless someone else did so meanwhile"
        for net in self._hidden(work):
            yield net, FORBIDDEN, "writes a file and makes git ignore it, so that no reviewer sees it"
        scope, artefacts = Globs(self.task.scope), set(work.artefacts)
        for net in work.files:
            if self.task.approvals and not allowing(self.task, net.path, scope):
                # Blocking on an artefact would forestall the round that cleans it up.
                rule = OUT_OF_SCOPE if net.path in artefacts else FORBIDDEN
                yield net, rule, "changes a file that no confirmed finding is about"
            elif not (self.task.approvals or scope.match(net.path)):
                yield net, OUT_OF_SCOPE, "changes a file outside the task's scope"
        for net in work.nets:
            if posixpath.isabs(net.path) and not net.is_directory:
                yield net, OUT_OF_SCOPE, "changes a file outside the task's scope"

    def _hidden(self, work: Work) -> Iterator[NetChange]:
        """Text that the task wrote, and that a line which it added to a .gitignore matches."""
        for rules in (net for net in work.files if posixpath.basename(net.path) == ".gitignore"):
            known = set(self.text_of(rules.before).splitlines())
            added = Patterns(line for line in self.text_of(rules.after).splitlines() if line not in known)
            folder = posixpath.dirname(rules.path)
            for net in work.ignored:
                is_matched = is_within(net.path, folder) and added.covers(
                    net.path.removeprefix(f"{folder}/"), False
                )
                if is_matched and not _is_artefact(net.path) and self.text_of(net.after):
                    yield net

    def _why_forbidden(self, net: NetChange) -> str | None:
        if kind := control_kind(net.path) or secret_kind(net.path):
            return f"changes {kind}"
        if self.protected.cover(net.path):
            return "changes a protected path"
        if net.path in _OWN_FILES:
            return "changes the checks or settings that it is judged by"
        if check := self.altered.get(net.path):
            return f"changes what the check {check} runs"
        return None


def allowing(task: TaskInfo, path: str, scope: Globs) -> list[ApprovedFinding]:
    """The confirmed findings that allow a change to this path.

    Those about the file or its folder do. Otherwise the path must be in the task's scope or, if it has no
    scope, a finding must have no path.
    """
    about = [each for each in task.approvals if each.path and is_within(path, each.path)]
    if about or not scope.match(path):
        return about
    return [each for each in task.approvals if task.scope or each.path in (None, ".")]


def as_task_file(net: NetChange, task: TaskInfo, scope: Globs) -> TaskFile:
    file = TaskFile(
        **exact_fields("path", net.path),
        status="added" if net.before is None else "deleted" if net.after is None else "modified",
        allowed_by=[each.finding for each in allowing(task, net.path, scope)],
    )
    file.path = clean(file.path, _PATH_LENGTH)
    return file


def _worth_reviewing(changes: Sequence[PastChange]) -> list[NetChange]:
    """The net changes, without caches and changes that cancelled out."""
    return [
        net
        for net in net_changes(changes)
        if net.stretches
        and not any(
            isinstance(each, Unprotected) and each.reason in _NOT_WORK for each in (net.before, net.after)
        )
    ]


def _is_by_checks(net: NetChange) -> bool:
    return all({owner.turn_kind for owner in past.owners} == {"check"} for past in net.changes)


def _is_project_file(net: NetChange) -> bool:
    return not (net.is_directory or posixpath.isabs(net.path))


def _is_artefact(path: str, goal: str = "") -> bool:
    name = posixpath.basename(path)
    return bool(_ARTEFACT.fullmatch(name)) and name not in goal
