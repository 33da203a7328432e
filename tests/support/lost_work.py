"""Ways of losing work to an agent, each as a few lines of shell in the words of `lost_work.sh`."""

import shlex
import tomllib
from pathlib import Path

import pytest

_WORDS = Path(__file__).with_suffix(".sh")


def cases_in(file, quick=()):
    """As a test's parameters. Only those whose name holds one of the words in `quick` run without `--all`."""
    return [
        pytest.param(
            case["steps"],
            id=case["name"],
            marks=() if any(word in case["name"] for word in quick) else pytest.mark.full,
        )
        for case in tomllib.loads(Path(file).read_text())["case"]
    ]


def run_case(box, steps, env=None, prefix=()):
    """`box` is an `own_sandbox`. The steps start in an empty folder in its home, and each must succeed."""
    project = box.user.home / "project"
    project.mkdir()
    script = f". {shlex.quote(str(_WORDS))}\ntrap 'echo \"failed: $BASH_COMMAND\"' ERR\n{steps}"
    box.execute(*prefix, "bash", "-c", script, cwd=project, env={"SCRATCH": str(box.out), **(env or {})})
