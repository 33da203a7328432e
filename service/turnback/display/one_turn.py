"""One turn in full, as `show` gives it."""

from turnback import api
from turnback.display.findings import finding_lines
from turnback.display.opinions import opinion_line
from turnback.display.terminal import Lines, Styled, Text, table
from turnback.display.turns import change_lines, changed_files, git_lines, shown_author, shown_path, turn_tags
from turnback.display.words import ago, local_time, one_line, plural

_OUTCOME_STYLES = {"ok": "green", "failed": "red", "denied": "bold red", "open": "cyan"}


def turn_lines(result: api.ShowResult) -> Lines:
    turn = result.turn
    who = f"{turn.agent}, session {turn.session}" if turn.kind == "agent" else shown_author(turn.kind)
    yield [Styled(turn.id, "bold yellow"), " ", who, turn_tags(turn, in_brief=False)]
    where = f", on {turn.branch}" if turn.branch else ""
    yield Styled(f"{local_time(turn.began_at)} ({ago(turn.began_at)}){where}", "dim")
    if result.observed.extent != "none" or result.observed.why:
        yield _observed(result.observed)
    if turn.label:
        yield ""
        yield from (["  ", line] for line in turn.label.splitlines())
    if turn.lost:
        yield from ("", Styled(f"{turn.id} {turn.lost}", "bold red"))
    yield from ("", changed_files(turn) if result.changes else "No files changed.")
    yield from change_lines(result.changes, attributed=turn.kind == "agent")
    if result.claimed:
        yield Styled(f"  claimed by you: {one_line(', '.join(map(shown_path, result.claimed)), 400)}", "dim")
    if result.git:
        yield from ("", "In git")
        yield from git_lines(result.git, attributed=turn.kind == "agent")
    if result.findings:
        yield from ("", plural(len(result.findings), "finding"))
        yield from finding_lines(result.findings, indent="  ", with_turn=False)
    if result.opinion:
        yield from ("", opinion_line(result.opinion))
    if result.calls:
        yield from ("", plural(len(result.calls), "call"))
        numbered = enumerate(result.calls, start=1)
        yield from table(
            [[Styled(f"{turn.id}.{at}", "dim"), *_call_cells(call)] for at, call in numbered], indent="  "
        )


def _call_cells(call: api.CallInfo) -> list[Text]:
    outcome = call.outcome or "open"
    subject = one_line(call.command) if call.command else ", ".join(call.paths)
    return [
        Styled(outcome, _OUTCOME_STYLES.get(outcome, "yellow")),
        call.tool,
        subject,
        _observed(call.observed),
    ]


def _observed(observed: api.ObservedInfo) -> Text:
    words = {"whole": "observed", "part": "observed in part", "none": "not observed" if observed.why else ""}
    return Styled(": ".join(filter(None, [words[observed.extent], observed.why])), "dim")
