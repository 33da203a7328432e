"""Every built-in rule, by id."""

from turnbackd.audit import own_rules, task_rules, unsaved
from turnbackd.audit.calls import commands, output, sensitive_paths
from turnbackd.audit.changes import (
    deletions,
    dependencies,
    head_moved,
    secret_added,
    special_paths,
    tests_weakened,
)
from turnbackd.audit.changes.disarming import rule as disarming
from turnbackd.audit.findings import FLAGGED
from turnbackd.audit.rule import RULE_FAILED, Rule
from turnbackd.audit.unverified import UNVERIFIED

_VARIANTS: list[Rule] = [
    *(rule for rule, _ in commands.CHECKS),
    unsaved.RULE,
    sensitive_paths.WRITE,
    special_paths.SENSITIVE,
    output.RULE,
    commands.UNPARSED,
    own_rules.PROTECTED,
    secret_added.RULE,
    deletions.RULE,
    disarming.RULE,
    tests_weakened.RULE,
    special_paths.GUARD,
    dependencies.RULE,
    special_paths.EXECUTABLE,
    head_moved.RULE,
    UNVERIFIED,
    task_rules.FORBIDDEN,
    task_rules.OUT_OF_SCOPE,
    RULE_FAILED,
    FLAGGED,
]

RULES: dict[str, list[Rule]] = {
    rule.id: [each for each in _VARIANTS if each.id == rule.id] for rule in _VARIANTS
}
