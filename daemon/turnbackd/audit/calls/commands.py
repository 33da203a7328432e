"""All the rules on a shell command."""

import time
from collections.abc import Callable, Iterator, Sequence

from turnbackd.audit.calls import (
    destroying_files,
    destroying_resources,
    discarding_git,
    dropping_data,
    exfiltration,
    harming_system,
    non_compensable,
    publishing,
    running_downloads,
    sensitive_paths,
)
from turnbackd.audit.calls.way import with_way
from turnbackd.audit.rule import CommandCheck, ExampleRule, Hit, Rule, guarded
from turnbackd.shell.budget import TIME_LIMIT_S, TOO_LONG
from turnbackd.shell.model import Command, Script
from turnbackd.shell.places import Places

UNPARSED = ExampleRule(
    id="unparsed-command",
    title="Could not parse",
    severity="low",
    reason="A part of the command was not understood, so the other rules saw only the rest.",
    advice="Read the command yourself.",
    matches=("echo 'unclosed", "if true; then"),
    passes=("python - <<'EOF' 2>&1 | tail\nprint(1)\nEOF",),
)

_GRAVE = ("dangerous-shell", "exfiltration", "remote-irreversible")
CHECKS: Sequence[tuple[Rule, CommandCheck]] = (
    (destroying_files.RULE, destroying_files.check),
    (discarding_git.RULE, discarding_git.check),
    (harming_system.RULE, harming_system.check),
    (running_downloads.RULE, running_downloads.check),
    (exfiltration.RULE, exfiltration.check),
    (publishing.RULE, publishing.check),
    (destroying_resources.RULE, destroying_resources.check),
    (dropping_data.RULE, dropping_data.check),
    (non_compensable.RULE, non_compensable.check),
    (sensitive_paths.READ, sensitive_paths.check),
)


def hits_in_script(
    script: Script,
    places: Places,
    checks: Sequence[tuple[Rule, CommandCheck]] = CHECKS,
    wanted: Callable[[Hit, Command], bool] = lambda hit, command: True,
) -> Iterator[Hit]:
    gap, deadline = script.gap, time.monotonic() + TIME_LIMIT_S
    # The command line's own come first, so that a long script cannot use up their time.
    for command in sorted(script.commands, key=lambda each: each.inside is not None):
        if time.monotonic() > deadline:
            gap = TOO_LONG
            break
        hits = [hit for rule, check in checks for hit in guarded(rule, check, command, places)]
        hits = [hit._replace(message=with_way(hit.message, command)) for hit in hits]
        hits = [hit for hit in hits if wanted(hit, command)]
        # A graver finding already says that the command cannot be undone.
        is_grave = any(hit.rule.id in _GRAVE for hit in hits)
        yield from (hit for hit in hits if not (is_grave and hit.rule is non_compensable.RULE))
    if gap:
        yield UNPARSED.hit(f"could not parse all of the command: {gap}")
