"""The program that agents run. It lives in the state folder, so their settings outlast an upgrade."""

import json
import os
import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from string import Template

from turnback.paths import Locations
from turnback.protocol.agents import MissingNotice
from turnback.system.edits import write_atomically

PROGRAM_NAME = "turnback-hook"
_PROGRAM = rf"""[^\s']*/{PROGRAM_NAME}|'([^']|'"'"')*/{PROGRAM_NAME}'"""
# Stands for the program in hooks that a project commits.
SHARED = Path("turnback")
# An agent that was started from the Dock lacks pipx's folder.
_SHARED_CALL = "PATH=$PATH:~/.local/bin turnback hook"
_CALL = rf"(({_PROGRAM}) \w+ (project )?|{re.escape(_SHARED_CALL)} \w+ shared )2>/dev/null"
_SAYS_ONCE = r"""( \|\| \{ mkdir [^']* && echo '\{[^']*\}'; \})?"""
_HOOK_COMMAND = re.compile(rf"(\{{ )?{_CALL}{_SAYS_ONCE}( \|\| echo \{{\}})? \|\| true(; \}})?")
MISSING = (
    "Turnback is not installed here, so nothing is recorded and undo will not work."
    " Install it with `pipx install .` in its clone, and run `turnback hooks install`."
)
_LONGEST_SHEBANG = 127

_BODY = """\
# Written by `turnback hooks install`.
import sys
sys.path.append({package!a})
try:
    from hook import main
except ImportError:  # The package has moved, as it does with a new Python.
    import site
    site.main()
    from turnback.hook import main
main(sys.argv[1], {state!a}, {config!a})
"""


def program_path(locations: Locations) -> Path:
    return locations.state_dir / PROGRAM_NAME


def call_of(program: Path) -> str:
    """How a hook's shell command begins."""
    return _SHARED_CALL if program == SHARED else shlex.quote(str(program))


def hook_command(
    program: Path, agent: str, *, project: bool = False, never_silent: bool = False, if_missing: str = ""
) -> str:
    """The shell command in an agent's settings. `if_missing` is the reply if Turnback is gone.

    It succeeds even then, and hides stderr, which Gemini would read as our reply. Codex's approval is tied to
    this text.
    """
    scope = " shared" if program == SHARED else " project" * project
    steps = [f"{call_of(program)} {agent}{scope} 2>/dev/null"]
    if if_missing:
        # The shell's parent is the agent, so this folder can be made once in a session.
        folder = '"${TMPDIR:-/tmp}/turnback-missing-$PPID"'
        steps.append(f"{{ mkdir {folder} 2>/dev/null && echo {shlex.quote(if_missing)}; }}")
    if never_silent:
        # Cursor appends the event as a here-document, which without the braces would go to `true` alone.
        return f"{{ {' || '.join(steps)} || echo {{}} || true; }}"
    return f"{' || '.join(steps)} || true"


def reply_if_missing(notice: MissingNotice, event: str) -> str:
    """Empty for every event but the one that carries the notice."""
    return Template(notice.reply).substitute(notice=json.dumps(MISSING)) if event == notice.event else ""


def is_hook_command(text: object) -> bool:
    """Whether this is exactly our command. One that the user has extended counts as theirs."""
    return isinstance(text, str) and bool(_HOOK_COMMAND.fullmatch(text.strip()))


def write_program(locations: Locations) -> None:
    """Writes the hook's program, pointed at this installation of Turnback."""
    first_lines = f"#!{sys.executable} -IS\n"
    if len(os.fsencode(first_lines)) > _LONGEST_SHEBANG or len(first_lines.split()) > 2:
        # The second line is a command to the shell, and a string to Python.
        first_lines = f"#!/bin/sh\n'''exec' {shlex.quote(sys.executable)} -IS \"$0\" \"$@\"\n' '''\n"
    body = _BODY.format(
        package=str(Path(__file__).parents[1]),
        state=str(locations.state_dir),
        config=str(locations.config_file),
    )
    content = os.fsencode(first_lines + body)
    path = program_path(locations)
    with suppress(FileNotFoundError):
        if path.read_bytes() == content and os.access(path, os.X_OK):
            return
    locations.create_state_dir()
    write_atomically(path, content, mode=0o700)


def is_program_usable(locations: Locations) -> bool:
    """Whether it is there, and so is the Python that it names."""
    try:
        first, second, *_ = os.fsdecode(program_path(locations).read_bytes()).split("\n")
        python = shlex.split(second)[1] if first == "#!/bin/sh" else first.removeprefix("#!").split()[0]
    except (OSError, ValueError, IndexError):
        return False
    return os.access(python, os.X_OK)


def refresh_program(locations: Locations) -> None:
    """After an upgrade that moved Turnback, keeps installed hooks working."""
    if program_path(locations).exists():
        with suppress(OSError):
            write_program(locations)
