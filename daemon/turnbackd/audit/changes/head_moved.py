"""A switch, pull, merge, rebase or reset. Its one finding stands for all that git itself wrote."""

from turnbackd.audit.rule import ExampleRule, Hit
from turnbackd.git.repository import Head

RULE = ExampleRule(
    id="head-moved",
    title="Git's HEAD moved",
    severity="info",
    reason="The turn switched branches, or brought in or dropped commits. What git wrote is not judged"
    " file by file.",
    advice="To take this back, use git: undoing the files alone would make the next commit revert those"
    " commits.",
    matches=("git switch other", "git merge other", "git reset --hard HEAD~1", "git switch -c topic"),
    passes=("git commit --allow-empty -m next", "git stash"),
)


def check(since: Head, until: Head, how: str | None) -> Hit | None:
    """`how` says what brought in or dropped commits, such as "merge", if anything did."""
    if how is None and since.branch == until.branch:
        return None
    message = f"a {how or 'switch'} moved HEAD from {_described(since)} to {_described(until)}"
    return RULE.hit(message, "low" if how == "reset" else "info")


def _described(head: Head) -> str:
    return " ".join(filter(None, (head.branch, head.commit and head.commit[:7]))) or "nothing"
