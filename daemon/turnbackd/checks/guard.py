"""Keeps an agent's file tools from the manifest. A change made through a shell makes it untrusted."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from turnbackd.audit.changes.special_paths import GUARD
from turnbackd.audit.rule import Hit, Rule
from turnbackd.checks.manifest import MANIFEST_FILES
from turnbackd.paths import is_within

_RULE: Rule = replace(GUARD, advice="Only the user changes the checks. Tell them what you would change.")


def manifest_writes(root: str, paths: Sequence[str]) -> Iterator[Hit]:
    """`paths` are absolute, and about to be written or deleted."""
    targets = {os.path.realpath(path).casefold() for path in paths if "\0" not in path}
    for name in MANIFEST_FILES:
        file = os.path.realpath(os.path.join(root, name))
        goes_with_folder = os.path.exists(file) and any(is_within(file.casefold(), each) for each in targets)
        if file.casefold() in targets or goes_with_folder:
            yield _RULE.hit("changes the checks that verify its own work", path=name)
