"""Ties the results of checks, which ran on a worktree's files, to what a commit holds."""

import hashlib
import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from turnback.protocol.content import WITHHELD, Content, Inputs, Tree, TreeEntry, encoded
from turnback.protocol.errors import TurnbackError
from turnbackd.audit.sensitive import secret_kind
from turnbackd.checks.freshness import InputFiles, content_term, digest_of, link_terms, stat_term
from turnbackd.checks.globs import can_be_input
from turnbackd.checks.manifest import MANIFEST_FILES, Check
from turnbackd.evidence.lineage import Lineage
from turnbackd.git.commits import (
    EXECUTABLE_MODE,
    FILE_MODE,
    SUBMODULE_MODE,
    SYMLINK_MODE,
    Commits,
    blob_id,
    reading_commits,
)
from turnbackd.git.repository import repository_at
from turnbackd.git.scratch import Formats
from turnbackd.paths import ancestors
from turnbackd.paths.small_files import read_regular
from turnbackd.recording.check_results import Survey
from turnbackd.text.secrets import find_secrets
from turnbackd.workspace.worker import Worker

_LISTED_FILES = 1000
_LARGEST_READ = 1024 * 2**20
_CACHED_BLOBS = 500_000
# The SHA-256 of each blob, by its id, so that a second look at a tree reads only what is new.
_blob_digests: dict[str, str] = {}


def terms_of_commit(commits: Commits, tree: Tree, root: str, present: InputFiles) -> dict[str, int]:
    """What `present.terms` would be, if the worktree at `root` held exactly this tree."""
    files = {
        path: entry
        for path, entry in tree.items()
        if entry.mode != SUBMODULE_MODE and can_be_input(path) and path not in present.uncounted
    }
    digests = {entry.id: known for entry in files.values() if (known := _blob_digests.get(entry.id))}
    unread = {entry.id for entry in files.values()} - digests.keys()
    digests |= {blob: hashlib.sha256(content).hexdigest() for blob, content in commits.blobs(unread)}
    if len(_blob_digests) > _CACHED_BLOBS:
        _blob_digests.clear()
    _blob_digests.update(digests)
    links = dict(commits.blobs({entry.id for entry in files.values() if entry.mode == SYMLINK_MODE}))
    terms = {}
    for path, entry in files.items():
        if entry.mode == SYMLINK_MODE:
            plain, masked = link_terms(path, links[entry.id])
            terms[path] = masked if present.terms.get(path) == masked else plain
        else:
            terms[path] = content_term(path, digests[entry.id], entry.mode == EXECUTABLE_MODE)
        if terms[path] != present.terms.get(path):
            on_disk = _on_disk(root, path, present, len(entry.id))
            if on_disk and entry in on_disk:
                terms[path] = present.terms[path]
    submodules = {path: entry.id for path, entry in tree.items() if entry.mode == SUBMODULE_MODE}
    for path, commit in list(submodules.items()):
        if (checked_out := repository_at(Path(root, path))) and checked_out.head().commit != commit:
            terms[path] = content_term(path, submodules.pop(path), None)
    if submodules:
        inner = (path for path in present.terms if not submodules.keys().isdisjoint(ancestors(path)))
        terms |= {path: present.terms[path] for path in inner}
    return terms


def differing_paths(terms: dict[str, int], present: InputFiles) -> list[str]:
    return sorted(path for path in {*terms, *present.terms} if terms.get(path) != present.terms.get(path))


def worktree_content(worker: Worker, survey: Survey, lineage: Lineage) -> Content | None:
    """The content of work that may be uncommitted. None unless its checks pass on the present files."""
    repository = worker.opened.result().repository
    head = repository.head().commit if repository else None
    if not (repository and head and lineage.verification == "passed") or lineage.is_superseded:
        return None
    assessed = [each for each in survey.checks if each.check.id in {check.id for check in lineage.checks}]
    # The pack is still useful without this, as where git is not installed.
    with suppress(TurnbackError), reading_commits(repository) as commits:
        committed = commits.tree(head)
        present = worker.run(lambda writer: writer.checks.input_files(committed))
        if all(digest_of(present.terms, each.check) == each.inputs for each in assessed):
            return _uncommitted(
                commits, (head, committed), present, lineage, [each.check for each in assessed]
            )
    return None


def _uncommitted(
    commits: Commits, head: tuple[str, Tree], present: InputFiles, lineage: Lineage, checks: Sequence[Check]
) -> Content | None:
    (commit, committed), root = head, lineage.root
    tree, id_length = dict(committed), 2 * Formats.of(commits.repository.common_dir / "config").id_bytes
    for path in differing_paths(terms_of_commit(commits, committed, root, present), present):
        if path not in present.terms:
            tree.pop(path, None)
        elif on_disk := _on_disk(root, path, present, id_length):
            tree[path] = on_disk[0]
        else:
            return None
    changed = [
        path for file in lineage.files for path in (file.path, file.old_path) if path and can_be_input(path)
    ]
    return content_of(tree, head, commit if tree == committed else None, lineage, checks, changed)


def content_of(
    tree: Tree,
    base: tuple[str, Tree],
    commit: str | None,
    lineage: Lineage,
    checks: Sequence[Check],
    changed: Collection[str],
) -> Content:
    """A small tree is listed whole. A large one is listed as its differences from `base`."""
    base_commit, base_tree = base if len(tree) > _LISTED_FILES else (None, {})
    listed = sorted(path for path in {*tree, *base_tree} if tree.get(path) != base_tree.get(path))
    nameable = {path for path in {*listed[:_LISTED_FILES], *changed} if not find_secrets(path)}
    sensitive = {file.path for file in lineage.files if file.is_sensitive}
    can_name_changes = len(changed) <= _LISTED_FILES and nameable.issuperset(changed)
    manifests = MANIFEST_FILES if commit else ()
    content = Content(
        prefix=encoded(lineage.prefix),
        commit=commit,
        checks_passed=lineage.verification == "passed",
        inputs=[check.globs.as_inputs() for check in checks] if can_name_changes else [Inputs([], True)],
        paths=sorted(map(encoded, {*manifests, *(changed if can_name_changes else ())})),
        base=base_commit,
    )
    content.sha256 = content.digest_of(tree)
    if len(listed) > _LISTED_FILES or not nameable.issuperset(listed):
        # With some marks missing, a reader would name files that do not differ. So give none.
        content.base = commit or base[0]
        return content
    for path in listed:
        is_withheld = path in sensitive or secret_kind(path)
        content.marks[encoded(path)] = (
            None if path not in tree else WITHHELD if is_withheld else tree[path].mark
        )
    return content


def _on_disk(root: str, path: str, present: InputFiles, id_length: int) -> list[TreeEntry]:
    """How git might store it: as it is, with LF for CRLF, or in LFS. Empty unless it is as in `present`."""
    file, algorithm = Path(root, path), "sha1" if id_length == 40 else "sha256"
    with suppress(OSError):
        if path in present.terms and file.is_symlink():
            target = os.fsencode(os.readlink(file))
            terms = *link_terms(path, target), stat_term(path, file.lstat())
            return [TreeEntry(SYMLINK_MODE, blob_id(target, algorithm))] * (present.terms[path] in terms)
        if path in present.terms:
            content, status = read_regular(file, limit=_LARGEST_READ), file.lstat()
            digest, is_executable = hashlib.sha256(content).hexdigest(), bool(status.st_mode & 0o100)
            if present.terms[path] in (content_term(path, digest, is_executable), stat_term(path, status)):
                pointer = (
                    f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(content)}\n"
                )
                spellings = content, content.replace(b"\r\n", b"\n"), pointer.encode()
                mode = EXECUTABLE_MODE if is_executable else FILE_MODE
                return [TreeEntry(mode, blob_id(each, algorithm)) for each in spellings]
    return []
