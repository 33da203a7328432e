import json
import os

import click

from turnback import api
from turnback.cli.command import Section, command
from turnback.cli.invocation import Invocation, warn_of
from turnback.cli.prompts import confirm, yes_option
from turnback.display.terminal import Lines, Styled, note, out, print_json

_DIFF_STYLES = {"+": "green", "-": "red"}


@command(Section.CHECK, examples={"turnback trust --dry-run": "only show what would be trusted"})
@click.option("-n", "--dry-run", is_flag=True, help="Only show it.")
@yes_option
def trust(app: Invocation, dry_run: bool, yes: bool) -> None:
    """Show and accept the project's checks and settings.

    Checks then run with this shell's PATH and toolchain variables, until they or their scripts change.
    """
    environment = dict(os.environ)
    shown = app.call(api.TRUST, dry_run=True, environment=environment)
    if dry_run:
        app.emit(shown, _lines)
        return
    if not app.json:
        out(_lines(shown))
    elif not yes:
        note(*_lines(shown))
    warn_of(shown.problems)
    confirm("Trust this? The commands run with your rights, also when an agent asks for them.", yes=yes)
    result = app.call(api.TRUST, fingerprint=shown.fingerprint, environment=environment)
    if app.json:
        print_json(result)
    else:
        out(["Trusted. `turnback verify` runs the checks." if result.checks else "Trusted."])


def _lines(result: api.TrustResult) -> Lines:
    if result.manifest:
        yield f"Checks in {result.manifest}:"
    for check in result.checks:
        files = ", ".join(check.files) or "any file"
        yield ["  ", Styled(check.id, "bold"), Styled(f"  {files}; up to {check.timeout_s:g} s", "dim")]
        yield from (f"    $ {line}" for line in check.command.strip("\n").split("\n"))
        for script in (each for each in result.scripts if each.check == check.id):
            name = script.path if script.name == script.path else f"{script.name} in {script.path}"
            if script.difference is None:
                yield Styled(f"    which runs {name}:", "dim")
                yield from (f"      {line}" for line in script.text.splitlines())
            else:
                yield Styled(f"    {name} has changed since you trusted it:", "bold yellow")
                yield from (
                    Styled(f"      {line}", _DIFF_STYLES.get(line[:1], "dim"))
                    for line in script.difference.splitlines()
                )
    if result.checks:
        yield f"They run with: {', '.join(result.environment)}"
    if result.settings:
        yield "Settings in .turnback/config.toml:"
    for key, value in result.settings.items():
        yield f"  {key} = {json.dumps(value, ensure_ascii=False)}"
