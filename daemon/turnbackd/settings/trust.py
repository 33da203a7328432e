"""Which of a project's settings apply before they are trusted: those that cannot lower protection."""

from collections.abc import Callable
from typing import Any, get_args

from turnbackd.settings.document import Key
from turnbackd.settings.model import RuleAction, Settings, VerificationMode

# A project's patterns come after the user's, rather than in their place.
EXTENDED_LISTS = frozenset(
    {("include",), ("exclude",), ("audit", "protected_paths"), ("audit", "custom"), ("audit", "allow")}
)
# The rules that ask by default, at least about some calls.
_MAY_ASK = ("dangerous-shell", "protected-path", "unsaved-loss")
# An action for one of these takes the place of `unsaved-loss` for what is not on this machine.
_REPLACE_UNSAVED_LOSS = ("dangerous-shell", "remote-irreversible")


def _at_least(order: Any, value: str, floor: str) -> bool:
    return get_args(order).index(value) >= get_args(order).index(floor)


def _only_adds(patterns: tuple[str, ...]) -> bool:
    return not any(pattern.startswith("!") for pattern in patterns)


# Given the project's value, and the user's settings.
_HARMLESS: dict[Key, Callable[[Any, Settings], bool]] = {
    ("watcher",): lambda value, user: True,
    ("observe",): lambda value, user: value == user.observe,
    ("notify",): lambda value, user: value == user.notify,
    ("turn_gap_ms",): lambda value, user: value <= user.turn_gap_ms,
    ("max_file_size",): lambda value, user: value >= user.max_file_size,
    # `include` beats `exclude`, so it could pull in what the user chose to keep out of the store.
    ("include",): lambda value, user: not value or (_only_adds(value) and not user.exclude),
    ("exclude",): lambda value, user: not value,
    ("full_scan_minutes",): lambda value, user: 1 <= value <= user.full_scan_minutes,
    ("idle_turn_minutes",): lambda value, user: value == user.idle_turn_minutes,
    ("retention", "days"): lambda value, user: value >= user.retention.days,
    ("retention", "max_size"): lambda value, user: value >= user.retention.max_size,
    ("audit", "enabled"): lambda value, user: value >= user.audit.enabled,
    ("audit", "protected_paths"): lambda value, user: _only_adds(value),
    ("audit", "advice"): lambda value, user: value >= user.audit.advice,
    ("audit", "custom"): lambda value, user: True,
    ("audit", "allow"): lambda value, user: not value,
    ("verification", "mode"): lambda value, user: _at_least(VerificationMode, value, user.verification.mode),
    ("verification", "max_repairs"): lambda value, user: value == user.verification.max_repairs,
    ("mcp", "max_bytes"): lambda value, user: True,
}


def applies_at_once(key: Key, value: Any, user: Settings) -> bool:
    match key:
        case ("audit", "rules", rule):
            chosen = {str(name): action for name, action in user.audit.rules.items()}
            floors = [chosen.get(rule, "ask" if rule in _MAY_ASK else "record")]
            if rule in _REPLACE_UNSAVED_LOSS and rule not in chosen:
                floors.append(chosen.get("unsaved-loss", "ask"))
            return all(_at_least(RuleAction, value, floor) for floor in floors)
        case ("tools", tool):
            return bool(value == user.tools.get(tool, "shell"))
    return key in _HARMLESS and _HARMLESS[key](value, user)
