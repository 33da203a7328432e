"""What every rule is made of."""

import logging
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, ParamSpec

from turnback.protocol.audit import SEVERITIES, Severity
from turnbackd.settings.model import RuleAction
from turnbackd.shell.model import Command
from turnbackd.shell.places import Places

P = ParamSpec("P")

log = logging.getLogger(__name__)


class Hit(NamedTuple):
    """What a rule saw. The message may still hold a secret: it is redacted on becoming a finding."""

    rule: "Rule"
    severity: Severity
    message: str
    path: str | None = None
    line: int | None = None
    # What the hit is about, beyond its path. Only a hash of it is kept.
    content: str = ""
    # All that its command may destroy is recorded, so that the command can be judged by what it did.
    is_loss_recorded: bool = False

    @property
    def rank(self) -> int:
        return SEVERITIES.index(self.severity)


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A rule that finds several kinds of thing has one of these for each, all with the same `id`."""

    id: str
    title: str
    severity: Severity
    reason: str
    advice: str
    # Set on a user's own rule. The others' actions are in `[audit.rules]`.
    action: RuleAction | None = None

    def hit(
        self,
        message: str,
        severity: Severity | None = None,
        *,
        path: str | None = None,
        line: int | None = None,
        content: str = "",
    ) -> Hit:
        return Hit(self, severity or self.severity, message, path, line, content)


@dataclass(frozen=True, kw_only=True)
class ExampleRule(Rule):
    """Its examples are tested, and make the rule reference. Commands run in /home/me/app."""

    matches: tuple[str, ...]
    passes: tuple[str, ...]


class Example(NamedTuple):
    """Files before and after a turn. A name that ends in `*` is executable; `TOKEN` stands for a real one."""

    note: str
    before: dict[str, str]
    after: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class ChangeRule(Rule):
    matches: tuple[Example, ...]
    passes: tuple[Example, ...]


CommandCheck = Callable[[Command, Places], Iterable[Hit]]

RULE_FAILED = Rule(
    id="rule-failed",
    title="A rule failed",
    severity="low",
    reason="A rule stopped with an error, so it may have missed something. The call and the capture went"
    " ahead.",
    advice="Look at the call or the change yourself. The daemon's log says where the rule failed.",
)


def guarded(rule: Rule, check: Callable[P, Iterable[Hit]], *args: P.args, **kwargs: P.kwargs) -> list[Hit]:
    """The hits of a rule's function. If that raises, one more hit reports the failure."""
    hits: list[Hit] = []
    try:
        hits.extend(check(*args, **kwargs))
    except Exception as error:
        # The error's own text may quote what was being judged, which may be a secret.
        where = "".join(traceback.format_tb(error.__traceback__, limit=-3))
        log.error("the rule %s failed with %s:\n%s", rule.id, type(error).__name__, where)
        hits.append(RULE_FAILED.hit(f"the rule {rule.id} failed with {type(error).__name__}"))
    return hits
