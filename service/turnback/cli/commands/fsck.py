import click

from turnback import api
from turnback.cli.command import Section, command
from turnback.cli.invocation import Invocation
from turnback.display.terminal import Lines, Styled, labelled, out, print_json
from turnback.display.words import plural
from turnback.protocol.errors import ErrorKind, TurnbackError

_LISTED = 20


@command(
    Section.MAINTAIN,
    examples={
        "turnback fsck": "is this workspace's record whole?",
        "turnback fsck --repair": "repair what can be repaired",
    },
)
@click.option("--repair", is_flag=True, help="Rebuild the index, and store again what the files still hold.")
@click.option("-a", "--all", "everything", is_flag=True, help="Every workspace, as it is outside of one.")
def fsck(app: Invocation, repair: bool, everything: bool) -> None:
    """Verify the journal's chain, the stored content and the index.

    Exits 4 if anything is damaged, and names the turns that are affected.
    """
    result = app.call(api.FSCK, workspace=None if everything else app.directory, repair=repair)
    if not app.json:
        out(_lines(result))
    elif result.ok:
        print_json(result)
    if not result.ok:
        hints = dict.fromkeys(problem.hint for problem in result.problems)
        left = ["that cannot be repaired; the other turns still undo, and retention drops it in time"]
        message = f"{plural(result.problem_count, 'problem')} {'left' if repair else 'found'}"
        raise TurnbackError(ErrorKind.GATE, message, *(left if repair else hints), report=result)


def _lines(result: api.FsckResult) -> Lines:
    yield from (labelled("repaired", "green", done) for done in result.repaired)
    for problem in result.problems[:_LISTED]:
        yield labelled("damage", "bold red", problem.message)
        if turns := problem.turns:
            named = ", ".join(turns[:_LISTED]) + (" and more" if len(turns) > _LISTED else "")
            yield f"  It affects {named} of {problem.workspace}."
    if result.problem_count > _LISTED:
        yield Styled(f"… and {result.problem_count - _LISTED:,} more; `--json` lists them", "dim")
    counts = f"{plural(result.records, 'record')} and {plural(result.objects, 'object')}"
    verdict = ": all is well" if result.ok else ""
    yield f"Checked {counts} of {plural(result.workspaces, 'workspace')}{verdict}."
