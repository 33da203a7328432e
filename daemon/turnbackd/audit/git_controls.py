"""Git's hooks and configuration. They are outside what is captured, so the audit looks at them itself."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from turnback.protocol.base import readable
from turnbackd.audit.changes.special_paths import SENSITIVE
from turnbackd.audit.rule import Hit
from turnbackd.git.files import read_or_empty
from turnbackd.git.repository import Repository

CONFIG = ".git/config"
_MAX_BYTES = 1024 * 1024
# Git rewrites these in the course of ordinary work, and none of them runs a program or sends data elsewhere.
_ROUTINE_SECTIONS = re.compile(
    rb"(?ims)^[ \t]*\[(?:branch|user|gc|lfs|maintenance|rerere|pull|extensions)\b.*?(?=^[ \t]*\[|\Z)"
)
_ROUTINE_LINES = re.compile(rb"(?im)^[ \t]*(?:fetch|repositoryformatversion|filemode|autocrlf)[ \t]*=.*\n?")


def read_controls(repository: Repository) -> dict[str, str]:
    """A hash of the configuration and of each hook, by path."""
    config = read_or_empty(repository.common_dir / "config", limit=_MAX_BYTES)
    contents = {CONFIG: _ROUTINE_LINES.sub(b"", _ROUTINE_SECTIONS.sub(b"", config))}
    hooks = repository.common_dir / "hooks"
    with suppress(OSError):
        for name in sorted(os.listdir(hooks))[:100]:
            if not name.endswith(".sample"):
                runs = b"x" if os.access(hooks / name, os.X_OK) else b"-"
                contents[f".git/hooks/{readable(name)}"] = runs + read_or_empty(
                    hooks / name, limit=_MAX_BYTES
                )
    return {path: hashlib.sha256(content).hexdigest()[:16] for path, content in contents.items()}


def check(before: dict[str, str], after: dict[str, str]) -> Iterator[Hit]:
    for path in sorted(before.keys() | after.keys()):
        if before.get(path) == after.get(path):
            continue
        if path != CONFIG:
            verb = "adds" if path not in before else "changes" if path in after else "deletes"
            yield SENSITIVE.hit(f"{verb} a git hook", path=path, content=after.get(path, ""))
        elif path in before:
            yield SENSITIVE.hit("changes git's configuration", "medium", path=path, content=after[path])
