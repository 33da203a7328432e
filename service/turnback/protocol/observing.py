"""Messages between the observer and the daemon. They are no interface for other programs."""

from typing import Annotated, Literal

from msgspec import Meta

from turnback.protocol.base import AnyPath, Params, Result

# How the observer treats a path; `turnback/observer/zones.py` explains each.
Zone = Literal["store", "passed", "covered", "git", "uncovered", "output"]
Verb = Literal["append", "chmod", "rewrite", "truncate", "remove", "move", "replace"]


class ObserveBeginParams(Params, kw_only=True):
    # A wrapped command's id. Without one, the call is found by the text that its shell was given.
    run: str | None = None
    command: str = ""
    deadline: float


class ObserveBeginResult(Result, kw_only=True):
    # The file to write notes into. Null if the command is not to be observed.
    trail: str | None = None
    workspace: str = ""
    owner: str = ""
    home: str = ""
    zones: dict[str, Zone] = {}
    cache_names: list[str] = []
    unjudged_programs: list[str] = []


class _ObservedParams(Params, kw_only=True):
    workspace: AnyPath
    owner: str
    deadline: float


class ObserveChangeParams(_ObservedParams, kw_only=True):
    verb: Verb
    path: AnyPath
    is_own_state: bool = False
    # It lies in a folder such as `build`, which a tool is never kept from clearing.
    is_output: bool = False
    # Someone else has written the file since the command began.
    is_edited: bool = False
    # It was held before, perhaps under another name. All that is left to do is to turn a loan into a copy.
    is_on_loan: bool = False
    # It could not be saved when it was moved here.
    is_unsaved: bool = False
    # Files that the program will probably remove next.
    neighbours: Annotated[list[AnyPath], Meta(max_length=1000)] = []


class ObserveProgramParams(_ObservedParams, kw_only=True):
    arguments: Annotated[list[str], Meta(min_length=1)]
    cwd: str


class ObserveResult(Result, kw_only=True):
    # Why the call must fail, and what to do about it.
    refusal: str = ""
    # The positions of the neighbours that were saved.
    held: list[int] = []
    # The change may go ahead although some of the path has no copy.
    is_unsaved: bool = False
    # The call or run has ended, so nothing more of it is recorded.
    is_over: bool = False
