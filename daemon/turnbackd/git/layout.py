"""Where a repository keeps its files."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Layout:
    work_tree: Path
    git_dir: Path
    # What the worktrees of one repository share.
    common_dir: Path
    # From the work tree to the workspace: empty, or ending in `/`.
    prefix: str = ""
