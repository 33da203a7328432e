"""From a range of commits to a `Lineage`, across sessions, agents and worktrees. It blocks."""

import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

from turnback.protocol.content import Tree, TreeEntry, is_pack_file
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.audit.queries import Findings
from turnbackd.checks.freshness import InputFiles, digest_of
from turnbackd.checks.manifest import Check, fingerprint_of
from turnbackd.checks.script_trust import changed_scripts
from turnbackd.checks.scripts import digest_of_scripts, scripts_of
from turnbackd.checks.status import AssessedCheck, assess
from turnbackd.checks.tables import CheckLog
from turnbackd.evidence import gathering
from turnbackd.evidence.checked_content import content_of, differing_paths, terms_of_commit
from turnbackd.evidence.credits import Credits
from turnbackd.evidence.file_changes import FileChanges
from turnbackd.evidence.lineage import CheckOutcome, Credit, Lineage, lineage_id
from turnbackd.evidence.selection import PackSubject
from turnbackd.evidence.verdict import verdict_on_work
from turnbackd.git.commits import SUBMODULE_MODE, Commits, Difference, Range, reading_commits
from turnbackd.history.authorship import Checkout
from turnbackd.history.net import describe_paths, net_changes, worth_listing
from turnbackd.history.queries import History
from turnbackd.history.turn_queries import Turn
from turnbackd.paths import AbsolutePath
from turnbackd.recording.view import WorkspaceView
from turnbackd.shell.runners.project import read_text
from turnbackd.storage.records import format_time
from turnbackd.workspace.worker import Worker

# Seven digits or more are the start of a commit's id.
_TURNS = re.compile(r"(?:[Tt]\d+|\d{1,6})\s*\.\.\s*(?:[Tt]\d+|\d{1,6})")


class Worktrees(NamedTuple):
    """The workspaces in which a repository's commits may have been made."""

    # The first is the one that asks, and the others are its worktrees.
    workers: Sequence[Worker]
    # The workspaces whose folders are gone. There may be hundreds, so only their indexes are opened.
    removed: Sequence[AbsolutePath]
    open_index: Callable[[AbsolutePath], sqlite3.Connection | None]


class _Site(NamedTuple):
    """One worktree's record."""

    # For one whose folder is gone, the workspace that asks.
    workspace: WorkspaceView
    checkout: Checkout
    # None if its folder is gone.
    present: InputFiles | None


def names_commits(target: str | None) -> bool:
    return ".." in (target or "") and not _TURNS.fullmatch((target or "").strip())


def gather_commits(worktrees: Worktrees, target: str) -> tuple[PackSubject, Lineage]:
    own = worktrees.workers[0].opened.result()
    if own.repository is None:
        message = f"{target[:64]!r} is no range of turns, and this workspace is in no git repository"
        raise TurnbackError(ErrorKind.INVALID_PARAMS, message, "turns are named as in `T3..T7`")
    with ExitStack() as stack:
        commits = stack.enter_context(reading_commits(own.repository))
        span = commits.range(target)
        tree = commits.tree(span.tip)
        sites = [_open(stack, worker, commits, tree) for worker in worktrees.workers]
        for root in worktrees.removed:
            if index := worktrees.open_index(root):
                history = History(stack.enter_context(closing(index)))
                if _has_worked_on(history, commits):
                    sites.append(_Site(own, Checkout(root, history, own.store.read), None))
                else:
                    index.close()
        lineage = _gather(sites, commits, span, tree)
    return PackSubject(lineage.id, (), target=span.name), lineage


def _open(stack: ExitStack, worker: Worker, commits: Commits, tree: Tree) -> _Site:
    worker.ready.result()
    workspace, present = worker.opened.result(), worker.run(lambda writer: writer.checks.input_files(tree))
    worker.finish_scans()
    brought_in = commits.brought_in(workspace.repository) if workspace.repository else ()
    history = stack.enter_context(workspace.reading()).history
    return _Site(workspace, Checkout(worker.root, history, workspace.store.read, brought_in), present)


def _has_worked_on(history: History, commits: Commits) -> bool:
    """Whether any turn began on one of this repository's commits. If not, it is another project's history."""
    heads = {turn.began.head.commit or "" for turn in history.turns() if turn.began.head} - {""}
    return bool(heads - commits.scratch.missing(heads))


def _gather(sites: Sequence[_Site], commits: Commits, span: Range, tree: Tree) -> Lineage:
    workspace, base_tree = sites[0].workspace, commits.tree(span.base)

    def differences(steps: Sequence[str]) -> list[Difference]:
        found = [each for _, each in commits.differences(steps)]
        paths = {each.path for each in found}
        return [each for each in found if not is_pack_file(each.path, paths)]

    net, steps = differences([f"{span.tip} {span.base}"]), differences(span.commits)
    renames = {each.path: each.old_path for each in (*steps, *net) if each.old_path}
    crediting = Credits([site.checkout for site in sites], {each.path for each in (*steps, *net)}, renames)
    changes, credits = FileChanges([], Counter()), dict[Difference, Credit]()
    for each, before, after in _contents(commits, list(dict.fromkeys([*net, *steps]))):
        credits[each] = crediting.of(each.path, before, after)
        if len(credits) <= len(net):
            changes.add(each.path, before, after, each.old_path)
    # Work that a later commit overwrote is in the range too.
    authors = {author for credit in credits.values() for author in credit.authors() if author}
    began_at = format_time(span.began)
    lineage = gathering.blank_lineage(
        workspace,
        sites[0].checkout.history,
        lineage_id(began_at, workspace.root, "commits", span.name),
    )
    lineage.goal, lineage.created_at, lineage.title = span.subject, began_at, span.subject
    lineage.updated_at = began_at
    lineage.commit, lineage.base, lineage.commit_count = span.tip, span.base, len(span.commits)
    lineage.files, lineage.credits = changes.files, [credits[each] for each in net]
    lineage.agents = sorted({author.name for author in authors if author.kind == "agent"})
    lineage.agent = lineage.agents[0] if len(lineage.agents) == 1 else None
    lineage.redactions = {"files": changes.secrets}
    changed = sorted({path for each in net for path in (each.path, each.old_path) if path})
    manifest = workspace.manifest()
    checks = [check for check in manifest.checks if any(map(check.globs.match, changed))]
    hint = _add_checks(lineage, sites, commits, tree, checks)
    for site in sites:
        numbers = sorted({author.turn for author in authors if author.root == site.checkout.root})
        _add_turns(lineage, site, list(map(site.checkout.history.turn, numbers)), checks, changed)
        if site.present and (ran_at := _latest_deciding_run(lineage, site)):
            lineage.findings += site.workspace.disarming_beneath(
                site.checkout.history, numbers, ran_at, span.tip
            )
    if manifest.limitation or not checks:
        lineage.warnings.insert(0, manifest.limitation or "no check is relevant to what changed")
    is_trusted = not manifest.refusal and _has_manifest(lineage, workspace, commits, tree, changed)
    is_trusted = is_trusted and _has_scripts(lineage, workspace, commits, tree, changed)
    if unseen := [each.path for each in lineage.credits if None in each.authors()]:
        lineage.unseen.insert(0, f"not all of the change was seen being made in {describe_paths(unseen)}")
    if outside := commits.changed_outside(span):
        gap = f"this pack covers only {lineage.prefix}, and the commits also change {describe_paths(outside)}"
        lineage.unseen.insert(0, gap)
    lineage.policy_issues = sum(map(bool, (not is_trusted, workspace.settings.error)))
    lineage.verdict = verdict_on_work(lineage, has_changes=bool(net), is_trusted=is_trusted, to_verify=hint)
    lineage.sessions = [gathering.direct_session(lineage, span.name)]
    lineage.content = content_of(tree, (span.base, base_tree), span.tip, lineage, checks, changed)
    return lineage


def _contents(
    commits: Commits, differences: Sequence[Difference]
) -> Iterator[tuple[Difference, bytes | None, bytes | None]]:
    def is_blob(entry: TreeEntry | None) -> bool:
        return entry is not None and entry.mode != SUBMODULE_MODE

    def read(entry: TreeEntry | None) -> bytes | None:
        return next(blobs)[1] if is_blob(entry) else entry and f"Subproject commit {entry.id}\n".encode()

    entries = [entry for each in differences for entry in (each.before, each.after)]
    blobs = commits.blobs([entry.id for entry in entries if entry and is_blob(entry)])
    return ((each, read(each.before), read(each.after)) for each in differences)


def _add_checks(
    lineage: Lineage, sites: Sequence[_Site], commits: Commits, tree: Tree, checks: Sequence[Check]
) -> str:
    """Adds each check's state, and returns what to do about a check that has no result.

    A run counts if it was on exactly the files that the commit holds, at any time and in any worktree.
    """
    if not checks:
        return ""
    hint, manifest = "Run `turnback verify`, and export again.", sites[0].workspace.manifest()
    is_trusted = manifest.state == "trusted"
    results: dict[str, list[AssessedCheck]] = {check.id: [] for check in checks}
    terms: dict[str, int] = {}
    for site in sites:
        if site.present:
            terms = terms_of_commit(commits, tree, site.checkout.root, site.present)
        for check in checks:
            log = CheckLog(site.checkout.history.database)
            inputs, scripts = digest_of(terms, check), digest_of_scripts(check, manifest.scripts)
            results[check.id].append(assess(check, inputs, scripts, log, is_trusted=is_trusted))
        if site is sites[0] and site.present:
            paths = [
                path
                for path in differing_paths(terms, site.present)
                if any(each.globs.match(path) for each in checks)
            ]
            if paths:
                hint = (
                    "Run `turnback verify` on just what the commit holds."
                    f" The worktree differs from it in {describe_paths(paths)}."
                )
    for check in checks:
        best = max(results[check.id], key=lambda each: (each.is_fresh, each.run.at if each.run else ""))
        lineage.checks.append(CheckOutcome.of(best, best.state))
    return hint


def _latest_deciding_run(lineage: Lineage, site: _Site) -> str | None:
    """When the last of the runs that decide the lineage's checks ended, of those in this worktree."""
    log = CheckLog(site.checkout.history.database)
    return max(
        (each.at for each in lineage.checks if each.at and log.between(each.at, each.at)), default=None
    )


def _add_turns(
    lineage: Lineage, site: _Site, turns: Sequence[Turn], checks: Sequence[Check], changed: Sequence[str]
) -> None:
    if not turns:
        return
    history, numbers, paths = site.checkout.history, [turn.number for turn in turns], set(changed)
    nets = [net for net in worth_listing(net_changes(history.changes_of(numbers))) if net.path in paths]
    lineage.findings += site.workspace.weigh(Findings(history.database).of_turns(numbers), history)
    if site.checkout.root == lineage.root:
        lineage.journal = lineage.journal._replace(first_seq=turns[0].seq)
    lineage.turns += [turn.id for turn in turns]
    lineage.updated_at = max(lineage.updated_at, *(turn.ended_at or turn.began_at for turn in turns))
    gathering.add_remarks(lineage, site.workspace, history, turns, nets, checks)
    gathering.add_review(lineage, site.workspace, history, turns)


def _has_manifest(
    lineage: Lineage, workspace: WorkspaceView, commits: Commits, tree: Tree, changed: Sequence[str]
) -> bool:
    """Whether the checks that the commit holds, if any, are the trusted ones."""
    path = workspace.manifest().path
    if path in changed:
        lineage.warnings.insert(0, f"this work changes {path}, which lists the checks")
    if path is None:
        return True
    if path not in tree:
        lineage.warnings.insert(0, f"{path} is not committed, so the checks are the author's own")
        return True
    ((_, content),) = commits.blobs([tree[path].id])
    spellings = (content, content.replace(b"\n", b"\r\n"))
    if workspace.trusted.manifest in [fingerprint_of(path, each) for each in spellings]:
        return True
    lineage.warnings.insert(0, f"the commit holds another {path} than the one that is trusted")
    return False


def _has_scripts(
    lineage: Lineage, workspace: WorkspaceView, commits: Commits, tree: Tree, changed: Sequence[str]
) -> bool:
    """Whether the scripts that the checks lead to are the trusted ones, as these commits leave them."""
    places = workspace.auditing.policy().places

    def read(absolute: str) -> str | None:
        if (path := places.relative(absolute)) not in changed:
            return read_text(absolute)
        if path not in tree or tree[path].mode == SUBMODULE_MODE:
            return None
        ((_, content),) = commits.blobs([tree[path].id])
        return content.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")

    scripts = scripts_of(workspace.manifest().checks, places, read)
    paths = sorted({each.path for each in changed_scripts(scripts, workspace.trusted.scripts)})
    lineage.warnings[:0] = [
        f"the commit holds another script in {path} than the one that is trusted" for path in paths
    ]
    return not paths
