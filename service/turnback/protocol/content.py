"""The content that a pack vouches for, as git names it, and how a commit is compared with that. Pure."""

import hashlib
import os
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from msgspec import Struct

ENVELOPE_FILE = "pack.dsse.json"
PACK_FILES = (
    *("EVIDENCE.md", "evidence.json", "risk.json", "verify.json", "diffstat.json", "lineage.json"),
    *("attestation.json", "redactions.json", "findings.sarif", ENVELOPE_FILE),
)
# In place of the mark of a file that may hold a secret.
WITHHELD = ""


class TreeEntry(NamedTuple):
    mode: str
    id: str

    @property
    def mark(self) -> str:
        """A short hash, to name files that differ. Only the digest decides whether any does."""
        return hashlib.sha256(f"{self.mode} {self.id}".encode()).hexdigest()[:4]


Tree = dict[str, TreeEntry]


class PathRule(Struct, frozen=True):
    """One pattern of a check's `files`, as a regular expression over bytes, written in Latin-1."""

    expression: str
    includes: bool
    # If not, it is matched against the last name in a path.
    anchored: bool
    only_directories: bool


class Inputs(Struct, frozen=True):
    """The files of one check. The path decides before its folders, and a later rule before an earlier one."""

    rules: list[PathRule]
    by_default: bool

    def match(self, path: str) -> bool:
        if path.startswith(("/", ".turnback/")):
            return False
        name, is_directory = os.fsencode(path), False
        while name:
            for rule in reversed(self.rules):
                subject = name if rule.anchored else name.rpartition(b"/")[2]
                applies = is_directory or not rule.only_directories
                if applies and re.fullmatch(rule.expression.encode("latin-1"), subject, re.DOTALL):
                    return rule.includes
            name, is_directory = name.rpartition(b"/")[0], True
        return self.by_default


class Content(Struct, kw_only=True):
    """Paths are percent-encoded, and start at the workspace."""

    # From the top of the repository to the workspace.
    prefix: str
    # The commit that holds it. Null if it had not been committed.
    commit: str | None
    checks_passed: bool
    # It covers the files of these checks, and these paths.
    inputs: list[Inputs]
    paths: list[str]
    # Over the path, mode and object id of each covered file.
    sha256: str = ""
    # Each file's mark, or null for none, where it differs from the commit `base`. With no base, all files.
    base: str | None = None
    marks: dict[str, str | None] = {}

    def covered(self, paths: Collection[str]) -> set[str]:
        named = set(map(decoded, self.paths))
        return {path for path in paths if path in named or any(each.match(path) for each in self.inputs)}

    def digest_of(self, tree: Mapping[str, TreeEntry]) -> str:
        covered = sorted((encoded(path), *tree[path]) for path in self.covered(tree))
        return hashlib.sha256("".join(" ".join(each) + "\n" for each in covered).encode()).hexdigest()


def encoded(path: str) -> str:
    return quote(os.fsencode(path))


def decoded(path: str) -> str:
    return os.fsdecode(unquote_to_bytes(path))


def is_pack_file(path: str, paths: Collection[str]) -> bool:
    """Whether this is a file of a pack. No check depends on those, or exporting would make it stale."""
    folder, slash, name = path.rpartition("/")
    return name in PACK_FILES and folder + slash + ENVELOPE_FILE in paths


def read_tree(listing: bytes, prefix: str) -> Tree:
    """From the output of `git ls-tree -r -z`: what lies below `prefix`, but for packs."""
    tree = {}
    for line in os.fsdecode(listing).split("\0")[:-1]:
        fields, _, path = line.partition("\t")
        mode, _, object_id = fields.split()
        if path.startswith(prefix):
            tree[path.removeprefix(prefix)] = TreeEntry(mode, object_id)
    return {path: entry for path, entry in tree.items() if not is_pack_file(path, tree)}
