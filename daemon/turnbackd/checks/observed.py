"""Which checks an agent's shell command runs, if its exit status can be taken for theirs."""

import os
import re
import shlex
from collections.abc import Sequence

from turnbackd.checks.manifest import Check

_LEADING_CD = re.compile(r"""cd +('[^']*'|"[^"$`\\]*"|[\w./@+-]+) *&& *""")
_MERGED_OUTPUT = " 2>&1"
_OPERATOR = re.compile(r"[;&|#\n]|^(?:cd|export|source|\.|exec|exit|set|alias)\b")


def checks_run_by(command: str, workdir: str, root: str, checks: Sequence[Check]) -> list[Check]:
    """The trusted command as it stands, or several joined by `&&`, in the root.

    A pipe would hide the status, and another flag or variable could change what is checked.
    """
    command = command.strip()
    if change := _LEADING_CD.match(command):
        moved = os.path.join(workdir, shlex.split(change[1])[0])
        if found := _run_in(command[change.end() :], moved, root, checks):
            return found
    return _run_in(command, workdir, root, checks)


def _run_in(command: str, workdir: str, root: str, checks: Sequence[Check]) -> list[Check]:
    whole = [check for check in checks if _plain(check.command) == _plain(command)]
    parts = [_plain(part) for part in command.split("&&")]
    chained = [check for check in checks if _plain(check.command) in parts]
    is_chain = set(parts) == {_plain(check.command) for check in chained}
    found = whole or (chained if is_chain and not any(map(_OPERATOR.search, parts)) else [])
    return found if found and os.path.realpath(workdir) == root else []


def _plain(command: str) -> str:
    command = command.strip().removesuffix(_MERGED_OUTPUT).strip()
    return command if re.search(r"""['"\\\n]""", command) else " ".join(command.split())
