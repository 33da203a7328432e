"""The table of methods. A handler's annotation says which params it takes."""

import importlib
import pkgutil
import typing
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple, TypeVar

from turnback.protocol.base import Params, Result

Handler = Callable[[Any, Any], Coroutine[Any, Any, Result]]
H = TypeVar("H", bound=Handler)


class Method(NamedTuple):
    handler: Handler
    params: type[Params]
    # Set if only the user may call it. It completes "an agent may not …", as in "stop the daemon".
    user_only: str | None


METHODS: dict[str, Method] = {}


def method(name: str, *, user_only: str | None = None) -> Callable[[H], H]:
    """Declares `async def handler(request: Request, params: SomeParams) -> SomeResult`."""

    def declare(handler: H) -> H:
        METHODS[name] = Method(handler, typing.get_type_hints(handler)["params"], user_only)
        return handler

    return declare


def load_methods() -> None:
    package = importlib.import_module("turnbackd.server.methods")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
