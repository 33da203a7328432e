"""The findings that a task's review raises. They hold whatever the audit's settings are."""

from turnbackd.audit.rule import Rule

FORBIDDEN = Rule(
    id="task-forbidden-change",
    title="A task changed what it may not",
    severity="high",
    reason="A task changed a sensitive or protected path, what its own checks run, or a file that no"
    " confirmed finding allows.",
    advice="Look at the change. If it is right, dismiss this finding; otherwise discard or undo the task.",
)
OUT_OF_SCOPE = Rule(
    id="task-out-of-scope",
    title="A task left its scope",
    severity="medium",
    reason="A task changed a file outside its `--scope`.",
    advice="Make sure that the goal needed this change.",
)
