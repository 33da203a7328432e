"""The one error type that crosses the socket."""

from enum import StrEnum
from typing import Any


class ErrorKind(StrEnum):
    PARSE_ERROR = "parse_error"
    INVALID_REQUEST = "invalid_request"
    UNKNOWN_METHOD = "unknown_method"
    INVALID_PARAMS = "invalid_params"
    INTERNAL = "internal"

    FAILED = "failed"
    UNREACHABLE = "unreachable"
    NOT_WATCHED = "not_watched"
    NOT_FOUND = "not_found"
    NOT_READY = "not_ready"
    REFUSED = "refused"
    FORBIDDEN = "forbidden"
    BAD_CONFIG = "bad_config"
    LIMIT = "limit"
    DISK_FULL = "disk_full"
    IO_ERROR = "io_error"
    DAMAGED = "damaged"
    NEWER_FORMAT = "newer_format"
    EXPIRED = "expired"
    NOTHING_TO_DO = "nothing_to_do"
    CONFLICT = "conflict"
    STALE = "stale"
    ROLLBACK_FAILED = "rollback_failed"
    UNTRUSTED = "untrusted"
    GATE = "gate"
    UNAVAILABLE = "unavailable"


_RESERVED_CODES = {
    ErrorKind.PARSE_ERROR: -32700,
    ErrorKind.INVALID_REQUEST: -32600,
    ErrorKind.UNKNOWN_METHOD: -32601,
    ErrorKind.INVALID_PARAMS: -32602,
    ErrorKind.INTERNAL: -32603,
}
_DOMAIN_CODE = 1000


class TurnbackError(Exception):
    """What failed and why (`message`), and what to do next (`hints`). Programs branch on `kind`."""

    def __init__(self, kind: str, message: str, *hints: str, **data: Any) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.hints = hints
        self.data = data

    def summary(self) -> dict[str, str]:
        return {"kind": str(self.kind), "message": self.message, "hint": "\n".join(self.hints)}

    def to_wire(self) -> dict[str, Any]:
        code = next((code for kind, code in _RESERVED_CODES.items() if kind == self.kind), _DOMAIN_CODE)
        data = {**self.data, "kind": str(self.kind), "hint": "\n".join(self.hints)}
        return {"code": code, "message": self.message, "data": data}

    @classmethod
    def from_wire(cls, error: dict[str, Any]) -> "TurnbackError":
        data = dict(error["data"])
        kind, hint = data.pop("kind"), data.pop("hint")
        return cls(kind, error["message"], *filter(None, hint.split("\n")), **data)
