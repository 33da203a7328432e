"""The journal records of trust, of checks' results and of the stop gate."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from turnback.protocol.base import TurnId
from turnback.protocol.checks import CheckState
from turnbackd.storage.entries import Digest
from turnbackd.storage.records import Record, record_type

GateOutcome = Literal["accept", "retry", "max_iterations_reached", "no_progress", "policy_blocked"]
GatePart = Literal["checks", "judge"]


class TrustedScript(Struct, frozen=True):
    """A script that a check leads to. Its text is not journalled."""

    check: str
    path: str
    name: str
    digest: str
    # The SHA-256 of its whole file, by which the store may still have the text.
    file: str


@record_type("trust", announced=True)
class Trusted(Record, kw_only=True):
    """The user accepted these fingerprints. It replaces any earlier one."""

    manifest: str | None = None
    settings: str | None = None
    environment: dict[str, str] = {}
    # Null if trust was given before it covered scripts.
    scripts: list[TrustedScript] | None = None

    def state_key(self) -> str:
        return self.TYPE


@record_type("check", announced=True)
class CheckRan(Record, kw_only=True):
    """The result of one run of a check. A cancelled run is not recorded."""

    id: str
    # Digests of its command and globs, and of the files that those matched when it started.
    definition: str
    inputs: str
    passed: bool
    # Null if it timed out.
    exit_code: int | None
    duration_ms: int
    # The object that holds its redacted output.
    output: Digest | None = None
    redactions: dict[str, int] = {}
    changed_meanwhile: list[str] = []
    # The agent that ran the command in its own shell. Null if Turnback ran it.
    run_by: str | None = None
    # A digest of the scripts that its command led to.
    scripts: str | None = None
    # The digest of its files when it ended, if they had changed meanwhile.
    inputs_after: str | None = None
    # How many tests passed or failed, if the runner said. And how many did before, if that was more.
    tests: int | None = None
    tests_before: int | None = None

    def state_key(self) -> str:
        return f"check {self.id}"

    def object_names(self) -> Iterable[Digest]:
        return [self.output] if self.output else []


@record_type("gate", announced=True)
class GateDecided(Record, kw_only=True):
    """One stop of an agent in `repair` or `hold` mode."""

    turn: TurnId
    outcome: GateOutcome
    checks: dict[str, CheckState]
    # A digest of those checks' files, or of what the judge objected to.
    inputs: str
    # The checks and the judge each have their own count of tries.
    by: GatePart = "checks"
