"""What agents tell us and what we answer, in no agent's dialect."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from turnback.protocol.base import LONGEST_PATH
from turnback.protocol.history import CallKind
from turnbackd.agents.payload import Payload


class SessionStart(Struct, frozen=True):
    pass


class Prompt(Struct, frozen=True):
    text: str


class PossiblePrompt(Struct, frozen=True):
    """A new prompt, unless the agent is already at work on the prompt that this message belongs to."""

    text: str


class RunStart(Struct, frozen=True):
    """The agent sets to work, so its last run is over. The prompt may be reported before, after or never."""


class Typed(Struct, frozen=True):
    """Text that the client knows the user typed. It may be a chat command, and is not yet a prompt."""

    text: str
    # The client can ask the user a question, and send the answer as if they had typed it.
    has_dialog: bool = False


class Notification(Struct, frozen=True):
    """The agent is woken, though not by the user: these jobs have something to say."""

    jobs: tuple[str, ...] = ()
    # Those of them that are over.
    ended: tuple[str, ...] = ()


class WakeUp(Struct, frozen=True):
    """A prompt that the agent has scheduled for itself. It will arrive just as one of the user's does."""

    job: str
    prompt: str
    # In seconds since the epoch; 0 if unknown.
    due: float = 0


class JobEnd(Struct, frozen=True):
    """A subagent or a background command is over."""

    job: str


class UnnamedSubagent(Struct, frozen=True, kw_only=True):
    """A subagent starts or ends whose events, even its stop, look just like the agent's own."""

    is_running: bool


class Replacement(NamedTuple):
    """What an edit tool says that it will do to its file."""

    old: str
    new: str
    everywhere: bool = False


class CallBegin(Struct, frozen=True, kw_only=True):
    # Empty if the agent gives its calls no ids. `signature` then pairs the begin with its end.
    call: str
    signature: str = ""
    tool: str
    # None for a tool that the adapter does not know. Its other fields are then guesses.
    kind: CallKind | None
    # As the agent wrote them: absolute, from `~`, or relative to the message's `cwd`.
    paths: tuple[str, ...] = ()
    command: str | None = None
    # Where the command runs, if the call says; written like a path.
    workdir: str | None = None
    url: str | None = None
    # An unknown tool's argument that may be SQL.
    statement: str = ""
    # The program that runs the command. Empty for the user's own shell.
    shell: str = ""
    # That shell has run earlier calls too, so their variables may still be set.
    keeps_shell: bool = False
    # False if the only sign of its end is the agent's next event.
    reports_end: bool = True
    starts_subagent: bool = False
    # A prompt that this call schedules. The client will send it later, as if the user had typed it.
    schedules: str = ""
    # Of an edit to one file, if the tool gives them.
    replacements: tuple[Replacement, ...] = ()


class CallWaits(Struct, frozen=True):
    """The user is being asked whether a call that was announced may run. It is known only by its input."""

    call: CallBegin


class CallEnd(Struct, frozen=True, kw_only=True):
    call: str
    signature: str = ""
    outcome: Literal["ok", "failed", "denied", "interrupted"] = "ok"
    output: str = ""
    exit_code: int | None = None
    # Set if its work goes on in the background, as a command or a subagent: the id that the agent gave that.
    job: str = ""
    # How long it ran, without any wait for permission.
    duration_ms: int | None = None


class CallsOver(Struct, frozen=True):
    """The model has the results of these calls. Any that has not reported its end was not allowed to run."""

    calls: tuple[str, ...]


class Answer(Struct, frozen=True):
    """What the model said, from an agent that leaves it out of its `Stop`."""

    text: str


class Stop(Struct, frozen=True, kw_only=True):
    """The agent says that it is done. If it has a stop gate, the reply can send it back."""

    last_message: str = ""
    # False if a `TurnEnd` will follow once no hook has sent the agent back.
    ends_turn: bool = True
    # The ids of all the session's jobs that go on, if the agent lists them.
    running: tuple[str, ...] | None = None
    wake_ups: tuple[WakeUp, ...] = ()


class TurnEnd(Struct, frozen=True, kw_only=True):
    """The turn is over, whatever we reply."""

    interrupted: bool = False


class SessionEnd(Struct, frozen=True):
    pass


CallEvent = CallBegin | CallWaits | CallEnd | CallsOver
Input = Prompt | PossiblePrompt | RunStart | Typed | Notification
Event = SessionStart | Input | CallEvent | JobEnd | UnnamedSubagent | Answer | Stop | TurnEnd | SessionEnd


class Message(Struct, frozen=True, kw_only=True):
    """One payload, translated. It has no events if it is of no concern to us."""

    session: str
    events: tuple[Event, ...]
    cwd: str = ""
    # The session that started this one, if this one is a subagent's.
    parent: str = ""
    # The id of a subagent that speaks under its parent's session.
    subagent: str = ""
    # The agent's own id of the prompt that it is working on.
    prompt_id: str = ""
    # Set by an agent that may send one event through several hooks. It is the same in each copy.
    delivery: str = ""
    # In seconds since the epoch, from an agent whose events may overtake each other.
    sent_at: float = 0
    # False if nobody is there to answer a question.
    attended: bool = True

    @property
    def folder(self) -> str:
        """`cwd`, or nothing if no folder could be called that."""
        return (
            self.cwd if self.cwd[:1] == "/" and "\0" not in self.cwd and len(self.cwd) <= LONGEST_PATH else ""
        )


class Reply(Struct, frozen=True, kw_only=True):
    decision: Literal["pass", "ask", "deny"] = "pass"
    reason: str = ""
    # For the model to read.
    context: str = ""
    # For the user to read.
    message: str = ""
    # In reply to a `Stop`: why the agent must go on.
    send_back: str = ""
    # In reply to a chat command: for the user to read. The prompt must then not reach the model.
    instead: str = ""
    # Another of our hooks has delivered the same chat command, and got the same answer.
    is_echo: bool = False
    # In reply to a `CallBegin`: the script that its shell should read first, so as to be observed.
    start_script: str = ""


Output = dict[str, Any]


class SessionRecord(NamedTuple):
    """The JSON file in which an agent keeps the prompts that it does not send."""

    # From the session's id, and the hook's environment.
    path: Callable[[str, Mapping[str, str]], str]
    latest_prompt: Callable[[Payload], str]


class Adapter(Struct, frozen=True, kw_only=True):
    name: str
    read: Callable[[Payload], Message]
    # The JSON to print in answer to this payload; None to print nothing. Never an "allow", which would
    # skip the agent's own question to the user. An `ask` that the agent cannot put is written as a deny.
    write: Callable[[Payload, Reply], Output | None]
    can_ask: bool
    has_stop_gate: bool
    # `write` can answer a `Prompt` with `Reply.instead`. Without that, only `Typed` can be a chat command.
    can_hold_prompt: bool = False
    # If not, context waits for the end of the next call.
    takes_context_at_prompt: bool = True
    # Whether the user gets to see `Reply.message` at a stop.
    shows_stop_message: bool = True
    # A command that has not reported its end by the stop may still be running.
    commands_outlast_stop: bool = False
    # It does not wait for the hook after a call, so the end of its turn may be reported first.
    call_ends_come_late: bool = False
    # The hook's own directory tells where the agent works, if the message does not.
    runs_hooks_in_cwd: bool = False
    # Its shell can be made to read the script that starts the observer.
    can_be_observed: bool = False
    session_record: SessionRecord | None = None
    # The shell that it runs commands with, whichever the user has.
    shell: str = ""
    # It may run several calls in one shell.
    keeps_shell: bool = False


def without_blanks(**fields: Any) -> Output:
    return {name: value for name, value in fields.items() if value}
