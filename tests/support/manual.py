"""Reads the manual's examples, and runs them as a reader would."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support import debian

CHECKOUT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(str(page.relative_to(CHECKOUT)) for page in CHECKOUT.glob("docs/**/*.md"))]
SHELLS = ["bash", pytest.param("zsh", marks=pytest.mark.full)]

# An interactive zsh would go on after a command that failed, or that it could not parse or expand.
_ZSH_START = "PS1= PS2=; unsetopt zle prompt_sp prompt_cr; precmd() { (( $? )) && exit 1 }\n"


def text_of(page):
    return (CHECKOUT / page).read_text()


def blocks(text, language="sh"):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def install_zsh():
    debian.install_unless(lambda: shutil.which("zsh"), "zsh")


def paste(sandbox, shell, script, **options):
    """Requires that each command succeeds. zsh reads it as if typed, where `#` starts no comment."""
    if shell == "bash":
        return sandbox.bash(script, **options)
    install_zsh()
    # In a session of its own, it cannot take over the terminal that runs the tests.
    typed = f"{_ZSH_START}{script}\nexit\n"
    return sandbox.execute("zsh", "-fis", input=typed, start_new_session=True, **options)
