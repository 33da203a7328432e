"""What the user has said yes to in a call that is to be observed, so that it is not stopped again."""

from collections.abc import Sequence

from turnbackd.audit import unsaved
from turnbackd.audit.calls.verdict import Verdict
from turnbackd.history.open_turns import SessionKey
from turnbackd.sessions.calls import DescribedCall
from turnbackd.sessions.observer_start import ExpectedCall
from turnbackd.shell.model import UNKNOWN, Command
from turnbackd.shell.options import Options, names
from turnbackd.workspace.worker import Worker

# The first operand says which of their jobs they do.
_OF_MANY_JOBS = names("git gh npm pnpm yarn uv cargo python node ruby")


def approval_of(command: Command) -> str:
    """What a yes to this command covers. One to `git reset` says nothing of `git push`."""
    job = Options(command.args, "-C -c").operands[:1] if command.program in _OF_MANY_JOBS else []
    return " ".join([command.program, *(word for word in job if UNKNOWN not in word)])


def expected_call(
    workers: Sequence[Worker], key: SessionKey, described: DescribedCall, verdict: Verdict
) -> ExpectedCall:
    """The first worker is that of the call's own workspace."""
    (own, *others), (call, effects, *_) = workers, described
    # If it runs after a question, the user has said yes.
    asked = [hit for hit, action in verdict.hits if action == "ask"]
    commands = effects.script.commands if asked and effects.script else []
    return ExpectedCall(
        own,
        key,
        call.call,
        call.command or "",
        other_roots=tuple(each.root for each in others),
        approved_programs=frozenset(map(approval_of, commands)),
        has_approved_losses=any(hit.rule is unsaved.RULE for hit in asked),
    )
