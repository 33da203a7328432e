"""What a plan for git is made of, and what its planner may ask of the present."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from turnback.protocol.history import Attribution
from turnbackd.git_state.pieces import Piece, Pieces, value_of
from turnbackd.git_state.records import ObjectFile
from turnbackd.history.git_net import GitNet
from turnbackd.paths import WorkspacePath
from turnbackd.undo.plan.model import Outcome
from turnbackd.undo.plan.reversal import Conflict, Contents


class GitPresent(Protocol):
    @property
    def pieces(self) -> Mapping[WorkspacePath, Pieces]:
        """By git directory."""

    @property
    def own(self) -> Collection[WorkspacePath]:
        """The git directories of the checkouts whose files are in the workspace."""

    def lost_for_good(self, git_dir: WorkspacePath) -> Sequence[ObjectFile]:
        """The object files that the repository needs, and of which the store has no sound copy."""

    def piece(self, git_dir: WorkspacePath, name: str) -> Piece | None: ...

    def missing(self, git_dir: WorkspacePath, ids: Collection[str]) -> set[str]:
        """The objects that neither the repository nor the store has."""

    def reverse_staging(
        self,
        git_dir: WorkspacePath,
        before: Piece | None,
        after: Piece | None,
        now: Piece | None,
        contents: Contents,
    ) -> Piece | Conflict:
        """The index with that change taken out."""


@dataclass
class GitItem:
    net: GitNet
    now: Piece | None
    target: Piece | None
    attribution: Attribution
    credit: str
    outcome: Outcome = Outcome.TAKEN_BACK
    message: str = ""
    # Only lost settings are put back. Those that the turn added stay, unless `--git` is given.
    is_partial: bool = False
    overwrites: bool = False

    @property
    def writes(self) -> bool:
        return value_of(self.now) != value_of(self.target)

    def leave(self, outcome: Outcome, message: str) -> None:
        self.target, self.outcome, self.message = self.now, outcome, message


@dataclass
class GitPlan:
    contents: Contents
    items: list[GitItem] = field(default_factory=list)
    # What only `--git` takes back.
    left: list[GitNet] = field(default_factory=list)

    @property
    def writes(self) -> list[GitItem]:
        return [item for item in self.items if item.writes]

    def final(self, git_dir: WorkspacePath, present: GitPresent) -> Pieces:
        planned = {item.net.name: item.target for item in self.items if item.net.git_dir == git_dir}
        pieces = {**present.pieces.get(git_dir, {}), **planned}
        return {name: piece for name, piece in pieces.items() if piece}
