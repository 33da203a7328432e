"""One request: what it asks, its connection to the daemon, and the ways to answer it."""

import os
import re
import secrets
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar
from urllib.parse import parse_qs

import psutil
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from turnback import api, json_bytes
from turnback.client import Client
from turnback.console.rendering import render, url
from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError

R = TypeVar("R")

_STATUSES = {
    400: ("invalid_params", "bad_config"),
    403: ("forbidden", "refused"),
    404: ("not_found", "not_watched", "expired"),
    409: ("conflict", "stale", "nothing_to_do", "untrusted", "gate"),
    413: ("limit",),
    503: ("unreachable", "not_ready"),
}


class Notice(NamedTuple):
    text: str
    tone: Literal["good", "warn", "bad"] = "good"


@dataclass
class Console:
    root: str
    # The latest actions' notices, by key. A URL holds only the key, so no link can fake a notice.
    notices: deque[tuple[str, Notice]] = field(default_factory=lambda: deque(maxlen=32))


class Visit:
    def __init__(self, request: Request, body: bytes = b"") -> None:
        self._request = request
        self._console: Console = request.app.state.console
        self._client: Client | None = None
        self.root = self._console.root
        self.query = {name: values[-1] for name, values in _fields(request.scope["query_string"]).items()}
        self.form = _fields(body)

    def __getitem__(self, name: str) -> str:
        """A part of the route, a field of the form, or a param of the query. Empty if there is none."""
        given = self._request.path_params.get(name) or self.form.get(name, [""])[-1]
        return given or self.query.get(name, "")

    def number(self, name: str) -> int | str:
        """A field as an integer. Anything else stays text, for the daemon to refuse."""
        return int(self[name]) if re.fullmatch(r"\s*[0-9]{1,15}\s*", self[name]) else self[name]

    def path(self) -> str:
        """The `path` that was asked for, from the root. Empty if there is none."""
        if not (named := self["path"]):
            return ""
        absolute = os.path.normpath(os.path.join(self.root, named))
        is_plain = ".." not in named.split("/") and "\0" not in named
        # A symlink at its end is the file that is meant, wherever it leads.
        folder = absolute if absolute == self.root else os.path.dirname(absolute)
        if not (is_plain and os.path.commonpath([self.root, os.path.realpath(folder)]) == self.root):
            message = f"{readable(named)[:200]} leads out of the workspace, or holds `..`"
            raise TurnbackError(ErrorKind.REFUSED, message, "for such a path, use the command line")
        return os.path.relpath(absolute, self.root)

    def call(self, method: api.Method[R], /, **params: Any) -> R:
        """A method of the socket, by default on this workspace. None and "" leave a param out."""
        given = {name: value for name, value in params.items() if value != ""}
        return api.ask(self._connection(), method, **{"workspace": self.root} | given)

    def call_unless(self, kind: ErrorKind, method: api.Method[R], /, **params: Any) -> R | None:
        """None if the method fails in that way."""
        try:
            return self.call(method, **params)
        except TurnbackError as error:
            if error.kind != kind:
                raise
            return None

    def attempt(self, method: api.Method[R], /, **params: Any) -> tuple[R | None, dict[str, str] | None]:
        """The result or else the error, for a part of a page whose failure must not fail the whole."""
        try:
            return self.call(method, **params), None
        except TurnbackError as error:
            return None, error.summary()

    def refuse_an_agent(self) -> None:
        """Asks the daemon whether the request's sender is an agent. By itself it sees only our process."""
        sender = _process_at(self._request.scope["client"], self._request.scope["server"])
        if api.ask(self._connection(), api.HELLO, relays_for=sender).agent:
            message = "an agent may not act through the console"
            raise TurnbackError(ErrorKind.FORBIDDEN, message, "ask the user to do it")

    def here(self, **changes: object) -> str:
        """This page's address, from its start, with some params changed."""
        kept = {
            name: value for name, value in self.query.items() if name not in ("token", "notice", "cursor")
        }
        return url(self._request.url.path, **kept | changes)

    def page(self, template: str, /, *, status: int = 200, **context: Any) -> Response:
        notice = dict(self._console.notices.copy()).get(self["notice"])
        text = render(template, visit=self, notice=notice, **context)
        return HTMLResponse(text.encode(errors="replace"), status)

    def json(self, content: object, status: int = 200) -> Response:
        return Response(json_bytes.dumps(content), status, media_type="application/json")

    def done(self, notice: str | Notice, path: str, /, **query: object) -> Response:
        """Sends the browser on, to a page that says what was done."""
        key = secrets.token_hex(4)
        self._console.notices.append((key, Notice(notice) if isinstance(notice, str) else notice))
        location = url(path, **query, notice=key)
        if wants_json(self._request):
            return self.json({"location": location})
        return RedirectResponse(location, 303)

    def failure(self, error: TurnbackError, status: int | None = None) -> Response:
        status = status or status_of(error)
        if wants_json(self._request):
            # With these, a form shows the message beside the field that it is about.
            place = {name: error.data[name] for name in ("field", "entry") if name in error.data}
            return self.json({"error": error.summary() | place}, status)
        return self.page("error.html", status=status, error=error.summary())

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _connection(self) -> Client:
        # An open page must not bring back a daemon that the user has stopped.
        self._client = self._client or Client(start=False)
        return self._client


def status_of(error: TurnbackError) -> int:
    return next((status for status, kinds in _STATUSES.items() if error.kind in kinds), 500)


def is_bad_input(error: TurnbackError) -> bool:
    """Whether something that was typed is at fault, and not the daemon or the workspace."""
    return error.kind in ("invalid_params", "refused", "not_found", "expired", "limit")


def wants_json(request: Request) -> bool:
    return request.scope["path"].startswith("/api/") or request.headers.get("accept") == "application/json"


def _fields(encoded: bytes) -> dict[str, list[str]]:
    """Parses a query or a form, keeping the bytes of file names that are not UTF-8."""
    return parse_qs(os.fsdecode(encoded), keep_blank_values=True, errors="surrogateescape")


def _process_at(client: tuple[str, int], server: tuple[str, int]) -> int | None:
    """The pid at the client's end of a TCP connection. On macOS only root can find it."""
    with suppress(psutil.AccessDenied):
        for each in psutil.net_connections("tcp"):
            if each.laddr and each.raddr and (each.laddr.port, each.raddr.port) == (client[1], server[1]):
                return each.pid
    return None
