"""What the observer has seen of a command that is under way, for the credit of its changes. No I/O."""

from dataclasses import dataclass, field

from turnbackd.paths import WorkspacePath, ancestors


@dataclass(eq=False)
class Observation:
    # Names the call or run to its observer.
    owner: str
    # Until the observer says so, the command may be running without it.
    is_filtered: bool = False
    # What the command's processes have written, or may still be writing.
    written: set[WorkspacePath] = field(default_factory=set)
    written_below: set[WorkspacePath] = field(default_factory=set)
    # The hidden files that a program keeps for itself. Only their destruction is the command's work.
    own_state: set[WorkspacePath] = field(default_factory=set)
    # Why something may have gone unseen.
    missed: list[str] = field(default_factory=list)
    # It connected to a server on this machine, which may have written for it.
    has_asked_server: bool = False
    # The programs, and whether the losses, that the user said yes to before it ran.
    approved_programs: frozenset[str] = frozenset()
    has_approved_losses: bool = False

    @property
    def is_exact(self) -> bool:
        """Whether a change that it does not cover is surely someone else's."""
        return self.is_filtered and not (self.missed or self.has_asked_server)

    def covers(self, path: WorkspacePath) -> bool:
        if path in self.written:
            return True
        return bool(self.written_below) and not self.written_below.isdisjoint((path, *ancestors(path)))
