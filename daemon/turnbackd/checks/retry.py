"""When an agent is sent back to work. The stop gate and tasks share this, with different bounds. Pure."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from turnbackd.settings.model import Verification, VerificationMode

Step = Literal["accept", "retry", "max_iterations_reached", "no_progress"]


class Attempt(NamedTuple):
    passed: bool
    # A digest of what the agent left behind.
    inputs: str


class RetryPolicy(NamedTuple):
    max_retries: int
    stops_without_progress: bool

    @classmethod
    def at_stop(cls, settings: Verification, mode: VerificationMode) -> "RetryPolicy":
        if mode == "hold":
            return cls(max(settings.max_holds, settings.max_repairs), stops_without_progress=True)
        return cls(settings.max_repairs, stops_without_progress=False)

    def after(self, tries: Sequence[Attempt]) -> Step:
        """`tries` come oldest first. Going back to files that have failed before is no progress either."""
        *earlier, latest = tries
        if latest.passed:
            return "accept"
        if self.stops_without_progress and latest in earlier:
            return "no_progress"
        return (
            "retry"
            if sum(not each.passed for each in earlier) < self.max_retries
            else "max_iterations_reached"
        )
