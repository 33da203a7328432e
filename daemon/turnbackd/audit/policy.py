"""The audit's settings, made ready for use: which hits count, and what is done about them."""

from turnback.protocol.audit import Action
from turnbackd.audit import unsaved
from turnbackd.audit.own_rules import PROTECTED, Allowances, OwnRule
from turnbackd.audit.rule import RULE_FAILED, Hit
from turnbackd.settings.model import Audit, Matcher, RuleAction
from turnbackd.shell.model import Command
from turnbackd.shell.places import Places

# A call is never stopped merely because the rules could not judge it.
_NEVER_STOP = (RULE_FAILED.id, "unparsed-command")


class Policy:
    def __init__(self, settings: Audit, places: Places) -> None:
        self.settings = settings
        self.places = places
        self.own_rules = [OwnRule.from_settings(custom, places) for custom in settings.custom]
        if settings.protected_paths:
            self.own_rules.append(OwnRule(PROTECTED, Matcher(paths=settings.protected_paths), places))
        self._actions = {str(rule): action for rule, action in settings.rules.items()}
        self._allowances = Allowances(settings.allow, places)

    def wants(self, hit: Hit, command: Command | None = None) -> bool:
        return (
            self.settings.enabled and self._chosen(hit) != "off" and not self._allowances.allow(hit, command)
        )

    def action_before_call(self, hit: Hit) -> Action:
        chosen = self._chosen(hit) or (
            "ask" if hit.severity == "critical" or hit.rule is unsaved.RULE else "record"
        )
        return "record" if chosen == "off" or hit.rule.id in _NEVER_STOP else chosen

    def has_action_for(self, hit: Hit) -> bool:
        """Whether the user has said what to do about such a hit."""
        return self._chosen(hit) is not None

    def _chosen(self, hit: Hit) -> RuleAction | None:
        return hit.rule.action or self._actions.get(hit.rule.id)
