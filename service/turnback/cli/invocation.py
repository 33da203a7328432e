"""One use of the command: where it acts, its connection to the daemon, and how it answers."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

from turnback import api
from turnback.cli.errors import usage_error
from turnback.cli.silence import WatchfulClient
from turnback.client import Client, Message
from turnback.display.terminal import Progress, Text, out, print_json, warn
from turnback.display.words import byte_size, plural
from turnback.protocol.errors import ErrorKind, TurnbackError

R = TypeVar("R")
Page = TypeVar("Page", bound="api.PagedResult | api.CatResult")


class Invocation:
    def __init__(self) -> None:
        self.json = False
        # Each `-C`, relative to the one before it.
        self.directory_steps: list[str] = []
        # What to do with each kind of notification, besides showing progress.
        self.listeners: dict[str, Callable[[Message], None]] = {}
        self._client: Client | None = None
        self._progress = Progress()

    @cached_property
    def directory(self) -> str:
        """The real path of where the command acts. It may have been deleted."""
        path = os.path.join("", *self.directory_steps)
        return os.path.realpath(path if os.path.isabs(path) else os.path.join(_working_directory(), path))

    def path(self, typed: str) -> str:
        """The absolute path that the user means. A symlink at its end is not followed."""
        if not typed:
            # Most likely an unset shell variable, which must not come to mean everything.
            raise usage_error("a path is empty", "`.` is the whole of this folder")
        parent, name = os.path.split(os.path.join(self.directory, typed))
        if name in ("", ".", ".."):
            return os.path.realpath(os.path.join(parent, name))
        return os.path.join(os.path.realpath(parent), name)

    @property
    def client(self) -> Client:
        """Starts the daemon if need be."""
        if self._client is None:
            self._client = WatchfulClient(self._show_progress)
        return self._client

    def call(self, method: api.Method[R], /, **params: Any) -> R:
        """Calls a method, by default on this workspace. Params that are None are left out."""
        params = params if "workspace" in params else {"workspace": self.directory, **params}
        try:
            return api.ask(self.client, method, **params)
        finally:
            self._progress.clear()

    def pages(self, method: api.Method[Page], /, **params: Any) -> Iterator[Page]:
        yield (page := self.call(method, **params))
        while page.next_cursor:
            yield (page := self.call(method, **params | {"cursor": page.next_cursor}))

    def collect(self, method: api.Method[Page], items: Callable[[Page], list[Any]], /, **params: Any) -> Page:
        """A paged method's first page, with its list of `items` joined from all of them."""
        result, *later = self.pages(method, **params)
        items(result).extend(item for page in later for item in items(page))
        result.next_cursor = None
        return result

    def emit(self, result: R, render: Callable[[R], Iterable[Text]], *, paged: bool = False) -> None:
        """Prints the result, as JSON or as `render`'s lines. Then warns of its `problems`."""
        if self.json:
            print_json(result)
        else:
            out(render(result), paged=paged)
        warn_of(getattr(result, "problems", ()))

    def close(self) -> None:
        if self._client:
            self._client.close()
            self._client = None

    def _show_progress(self, method: str, params: Message) -> None:
        if method in self.listeners:
            self.listeners[method](params)
        elif method == "progress" and "step" in params:
            count = f": {params['done']:,} of {params['total']:,}" if params["total"] else ""
            self._progress.show(params["step"] + count)
        elif method == "progress" and "files" in params:
            self._progress.show(
                f"First snapshot: {plural(params['files'], 'file')}, {byte_size(params['bytes'])}"
            )


def warn_of(problems: Iterable[api.Problem]) -> None:
    for problem in problems:
        warn(problem.message, *problem.hint.splitlines())


def _working_directory() -> str:
    with suppress(FileNotFoundError):
        return os.getcwd()
    # It was deleted, perhaps by the very turn that is to be undone.
    with suppress(OSError):
        return os.readlink("/proc/self/cwd").removesuffix(" (deleted)")
    if os.path.isabs(remembered := os.environ.get("PWD", "")):
        return remembered
    raise TurnbackError(
        ErrorKind.NOT_FOUND, "the current directory is gone", "name it with `-C /its/full/path`"
    )
