"""Which effects of a command no undo can reverse. This applies even when the audit is turned off."""

from turnbackd.audit.calls import destroying_resources, dropping_data, non_compensable, publishing
from turnbackd.audit.calls.commands import hits_in_script
from turnbackd.audit.rule import Hit
from turnbackd.history.records import LABEL_LENGTH
from turnbackd.shell.model import UNKNOWN, Command, Script, shown
from turnbackd.shell.places import Places, Zone
from turnbackd.text.secrets import redact

_CHECKS = [
    (rules.RULE, rules.check) for rules in (publishing, destroying_resources, dropping_data, non_compensable)
]
_EFFECTS_PER_CALL = 10


def beyond_undo(script: Script, places: Places, *, saves_targets: bool = False) -> list[str]:
    """A sentence for each. With `saves_targets`, the files that the script names can be brought back."""

    def is_manual(hit: Hit, by: Command) -> bool:
        if not (saves_targets and by.location.machine != "remote"):
            return True
        if hit.rule is dropping_data.RULE:
            return not dropping_data.is_in_a_file(by)
        return hit.path is None or places.zone(hit.path) is Zone.SYSTEM or shown(UNKNOWN) in hit.path

    hits = hits_in_script(script, places, _CHECKS, is_manual)
    rules = [rule for rule, _ in _CHECKS]
    messages = list(dict.fromkeys(hit.message for hit in hits if hit.rule in rules))
    manual = [redact(message, LABEL_LENGTH).text for message in messages[:_EFFECTS_PER_CALL]]
    if unlisted := len(messages) - len(manual):
        manual.append(f"has {unlisted} more such effects")
    return manual
