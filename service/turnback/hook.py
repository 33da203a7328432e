"""The hook: hands an agent's event to the daemon, and prints the reply. Whatever fails, the agent goes on.

An agent waits for this twice a call, so it runs under `python -IS`, loaded as a top-level module, and on its
usual path imports only modules written in C. Importing `json` alone would double its time.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import binascii
import posix
import sys
import time

# Longer than a first snapshot may delay a prompt, and shorter than the timeout that agents are given.
PATIENCE_S = 8.0
# After one timeout, wait less for the next events, so that a hung daemon does not delay each in full.
_PATIENCE_AFTER_STALL_S = 1.0
_STALL_MEMORY_S = 60
_STDIN_PATIENCE_S = 1.0
# As base64, this still fits in a message.
_LARGEST_PAYLOAD = 8 << 20
_LARGEST_STDIN = 256 << 20
_LONGEST_STRING = 256 << 10
_LARGEST_DROPS_FILE = 64 << 10
_REQUEST = (
    b'{"jsonrpc":"2.0","id":1,"method":"hook","params":'
    b'{"agent":"%s",%s"deadline":%.3f,"child_of_agent":true,"payload_b64":"%s"}}\n'
)
# A last argument that says which of several hooks this is.
_SCOPES = ("project", "shared", "self-test")
_OUTPUT_FIELD = b'"output_b64":"'
_LONGEST_CHAT_COMMAND = 1000
_CHAT_FLAGS_WITH_VALUE = ("--path", "--keep", "--call", "--conflicts", "--unsure", "--hunk", "--plan-id")
UNANSWERED = (
    "Turnback's daemon did not answer. In a terminal, `turnback log` shows whether anything was undone."
)


class _DroppedError(Exception):
    """Its argument is the cause, as one word."""


def main(agent: str, state_dir: str, config_file: str) -> None:
    """Exits at once when done, since a clean shutdown of Python takes longer than the daemon's answer."""
    output = payload = b""
    try:
        _signal.signal(_signal.SIGALRM, _give_up)
        try:
            if payload := _read_stdin():
                output = _exchange(agent, payload, state_dir, config_file)
        finally:
            _set_alarm(0)
    except Exception as error:
        output = held_command(agent, payload)
        _note_drop(state_dir, agent, str(error) if isinstance(error, _DroppedError) else "failed", payload)
    finally:
        try:
            if not output and (agent == "cursor" or (agent == "claude" and b'"cursor_version"' in payload)):
                output = b"{}\n"  # Cursor may take silence for a refusal.
            while output:
                output = output[posix.write(1, output) :]
        finally:
            posix._exit(0)


def _give_up(*_: object) -> None:
    raise _DroppedError("timeout")


def _set_alarm(seconds: float) -> None:
    _signal.setitimer(_signal.ITIMER_REAL, seconds)


def _read_stdin() -> bytes:
    chunks, size = [], 0
    give_up_at = time.monotonic() + PATIENCE_S / 2
    try:
        _set_alarm(_STDIN_PATIENCE_S)
        while size <= _LARGEST_STDIN and time.monotonic() < give_up_at and (chunk := posix.read(0, 1 << 16)):
            chunks.append(chunk)
            size += len(chunk)
            _set_alarm(_STDIN_PATIENCE_S)
    except _DroppedError:
        if not chunks:
            raise _DroppedError("unreadable") from None
        # Otherwise the agent has written its event, and only left the pipe open.
    if size > _LARGEST_STDIN:
        raise _DroppedError("oversized")
    return b"".join(chunks).strip()


def _exchange(agent: str, payload: bytes, state_dir: str, config_file: str) -> bytes:
    stall_file = state_dir + "/hook.stalled"
    try:
        stalled_at = posix.stat(stall_file).st_mtime
    except OSError:
        stalled_at = 0
    now = time.time()
    patience = _PATIENCE_AFTER_STALL_S if 0 <= now - stalled_at < _STALL_MEMORY_S else PATIENCE_S
    _set_alarm(patience)
    if len(payload) > _LARGEST_PAYLOAD:
        payload = _shortened(payload)
    if not (agent.isascii() and agent.isalnum()):
        raise _DroppedError("unreadable")
    scope = b'"scope":"%s",' % sys.argv[-1].encode() if sys.argv[-1] in _SCOPES else b""
    request = _REQUEST % (agent.encode(), scope, now + patience, binascii.b2a_base64(payload, newline=False))
    try:
        connection = _connect(state_dir) or _start_daemon(state_dir, config_file)
        connection.sendall(request)
        output = _receive(connection)
    except _DroppedError as error:
        if str(error) == "timeout":
            open(stall_file, "wb").close()
        raise
    if stalled_at:
        try:  # noqa: SIM105 (contextlib is slow to import)
            posix.unlink(stall_file)
        except OSError:
            pass
    return output


def _connect(state_dir: str) -> "_socket.socket | None":
    path = state_dir + "/turnback.sock"
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        if posix.lstat(path).st_mode & 0o170000 == 0o120000:
            path = posix.readlink(path)
        # A link into /tmp can outlive its target, and anyone may then take the name.
        if posix.stat(path).st_uid != posix.getuid():
            raise PermissionError
        connection.connect(path)
    except (FileNotFoundError, ConnectionRefusedError):
        connection.close()
        return None
    except PermissionError:
        raise _DroppedError("refused") from None
    return connection


def _receive(connection: "_socket.socket") -> bytes:
    received = b""
    while chunk := connection.recv(1 << 16):
        *lines, received = (received + chunk).split(b"\n")
        for line in lines:
            if b'"method":' in line[:40]:
                _set_alarm(PATIENCE_S)  # A notification: the daemon is alive, and running checks.
            elif _OUTPUT_FIELD in line:
                return binascii.a2b_base64(line.partition(_OUTPUT_FIELD)[2].partition(b'"')[0])
            else:
                raise _DroppedError("unreadable" if b'"invalid_params"' in line else "failed")
    raise _DroppedError("failed")


def _start_daemon(state_dir: str, config_file: str) -> "_socket.socket":
    """Starts it from a process that has the installed packages, and that carries on if we time out."""
    import subprocess

    starter = subprocess.Popen(
        [sys.executable, "-P", "-m", "turnback.launch", state_dir, config_file],
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    while True:
        finished = starter.poll() is not None
        if connection := _connect(state_dir):
            return connection
        if finished:
            raise _DroppedError("down")
        time.sleep(0.01)


def _shortened(payload: bytes) -> bytes:
    """The payload with huge strings and lists cut. Paths stay, and so do a patch's headers."""
    import json

    def shorten(value: object) -> object:
        if isinstance(value, dict):
            return {key: shorten(item) for key, item in value.items()}
        if isinstance(value, list):
            return [shorten(item) for item in value[:1000]]
        if isinstance(value, str) and len(value) > _LONGEST_STRING:
            lines = value.split("\n") if "*** Begin Patch" in value[:1000] else []
            return (
                "\n".join([line for line in lines if line.lstrip().startswith("*** ")])
                or value[:_LONGEST_STRING]
            )
        return value

    try:
        payload = json.dumps(
            shorten(json.loads(payload.decode("utf-8-sig", "replace"), strict=False))
        ).encode()
    except ValueError:
        raise _DroppedError("unreadable") from None
    if len(payload) > _LARGEST_PAYLOAD:
        raise _DroppedError("oversized")
    return payload


def chat_command(prompt: str) -> list[str]:
    """The verb and arguments of a command to Turnback. Empty for a sentence that only has the words in it.

    The daemon uses this too. It stands here because the hook must know a command while the daemon is down.
    """
    import re
    import shlex

    text = prompt.strip() if len(prompt) <= _LONGEST_CHAT_COMMAND else ""
    # People copy the command with its backticks, and `opencode run` puts quotes around its argument.
    if text[:1] in "`\"'" and text[-1:] == text[:1]:
        text = text[1:-1].strip()
    pattern = r"(?i)/?turnback[^\S\n]+(undo|redo|yes|no|diff|log|show)((?:[^\S\n].*)?)"
    if not (found := re.fullmatch(pattern, text)):
        return []
    try:
        # A keyboard that corrects text makes a long dash out of `--`.
        arguments = shlex.split(re.sub(r"(?<=\s)[\u2013\u2014](?=\w)", "--", found[2]))
    except ValueError:
        return []
    for before, word in zip(["", *arguments], arguments, strict=False):
        is_turn_or_flag = re.match(r"[Tt]?[0-9]+(\.\.[Tt]?[0-9]+)?\Z|--?\w", word)
        if not (is_turn_or_flag or before in _CHAT_FLAGS_WITH_VALUE):
            return []
    return [found[1].lower(), *arguments]


def held_command(agent: str, payload: bytes) -> bytes:
    """The reply that keeps an unanswered chat command from the model, which might claim to have obeyed it."""
    import json

    try:
        fields = json.loads(payload)
        text = fields.get("prompt") or fields.get("text") or fields["event"]["text"]
        if not chat_command(text if isinstance(text, str) else text[0]["text"]):
            return b""
        denial = {"permissionDecision": "deny", "permissionDecisionReason": UNANSWERED}
        block = {"decision": "block", "reason": UNANSWERED}
        replies = {
            "UserPromptSubmit": {"hookSpecificOutput": denial} if agent == "kimi" else block,
            "BeforeAgent": {"decision": "deny", "reason": UNANSWERED},  # Gemini CLI
            "beforeSubmitPrompt": {"continue": False, "user_message": UNANSWERED},  # Cursor
            "typed": {"instead": UNANSWERED},  # opencode
            "input": {"instead": UNANSWERED},  # pi
        }
        return json.dumps(replies[fields["hook_event_name"]]).encode() + b"\n"
    except Exception:  # It is no prompt.
        return b""


def _note_drop(state_dir: str, agent: str, cause: str, payload: bytes) -> None:
    """Logs a lost event for `status` and `undo`. Only its folder is kept: the rest may hold secrets."""
    import json

    try:
        fields = json.loads(payload.decode("utf-8-sig", "replace"), strict=False)
        roots = fields.get("workspace_roots") or fields.get("workspaceRoots")
        folder = (fields.get("cwd") or fields.get("working_dir") or roots[0])[:4096]
        folder = folder.encode(errors="surrogateescape")
    except Exception:
        folder = b""
    path, name = state_dir + "/hook-drops.log", agent.encode() if agent.isalnum() else b"unknown"
    with open(path, "ab") as drops:
        drops.write(b"%.3f@%s %s %s\n" % (time.time(), binascii.hexlify(folder), name, cause.encode()))
        if drops.tell() > _LARGEST_DROPS_FILE:
            posix.rename(path, path + ".1")
