"""JSON-RPC 2.0: a line in, a line out. Every failure becomes an error message here."""

import json
import re
from typing import Any

import msgspec

from turnback.protocol import MAX_MESSAGE_BYTES
from turnback.protocol.base import Result
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.server.connection import Oversized
from turnbackd.server.request import Request
from turnbackd.server.table import METHODS
from turnbackd.storage import codec
from turnbackd.supervision import as_failure
from turnbackd.text.secrets import redact

_MAX_BATCH = 100
# JavaScript may cut a string between two surrogates. Those from U+DC80 to U+DCFF stay, since they stand for
# bytes of a file's name.
_HALF_A_PAIR = re.compile("[\ud800-\udc7f\udd00-\udfff]")


async def answer(line: bytes | Oversized, request: Request) -> bytes | None:
    """None if `line` holds only notifications."""
    if isinstance(line, Oversized):
        return error_line(TurnbackError(ErrorKind.LIMIT, "the message is larger than the limit of 16 MiB"))
    try:
        message = json.loads(line, parse_constant=_refuse_constant)
        if b"\\u" in line or b"\xed" in line:  # A surrogate can be written only in these two ways.
            message = json.loads(_HALF_A_PAIR.sub("\ufffd", json.dumps(message, ensure_ascii=False)))
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        return error_line(TurnbackError(ErrorKind.PARSE_ERROR, f"the message is not valid JSON: {cause}"))
    if not isinstance(message, list):
        return await _answer_one(message, request)
    if not 0 < len(message) <= _MAX_BATCH:
        return error_line(
            TurnbackError(ErrorKind.INVALID_REQUEST, f"a batch holds 1 to {_MAX_BATCH} requests")
        )
    answers = list(filter(None, [await _answer_one(each, request) for each in message]))
    return b"[" + b",".join(answers) + b"]" if answers else None


def error_line(error: TurnbackError, request_id: object = None) -> bytes:
    return _line(request_id, "error", codec.encode(error.to_wire()))


async def _answer_one(message: Any, request: Request) -> bytes | None:
    request_id = message.get("id") if isinstance(message, dict) else None
    if type(request_id) not in (str, int, float):
        request_id = None
    if not _is_request(message):
        complaint = (
            'a request is an object with "jsonrpc": "2.0", a "method", and an "id" that is a string or number'
        )
        return error_line(TurnbackError(ErrorKind.INVALID_REQUEST, complaint), request_id)
    try:
        result = await _call(message["method"], message.get("params"), request)
        shown = _redacted(codec.as_json(result)) if request.connection.agent else result
        line = _line(request_id, "result", codec.encode(shown))
        if len(line) > MAX_MESSAGE_BYTES:
            raise TurnbackError(
                ErrorKind.LIMIT, "the answer is larger than the limit of 16 MiB", "ask for less"
            )
    except TurnbackError as error:
        if request.connection.agent:
            error = TurnbackError(error.kind, *_redacted([error.message, *error.hints]))
        line = error_line(error, request_id)
    except UnicodeEncodeError:
        complaint = f"wrong params for `{message['method']}`: only a path may hold bytes that are not UTF-8"
        line = error_line(TurnbackError(ErrorKind.INVALID_PARAMS, complaint), request_id)
    except Exception as error:
        line = error_line(as_failure(error, f"answer `{message['method']}`"), request_id)
    return line if "id" in message else None


async def _call(name: str, fields: Any, request: Request) -> Result:
    method = METHODS.get(name)
    if method is None:
        raise TurnbackError(
            ErrorKind.UNKNOWN_METHOD, f"there is no method {name[:80]!r}", "`hello` lists the methods"
        )
    try:
        params = msgspec.convert({} if fields is None else fields, method.params)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise TurnbackError(
            ErrorKind.INVALID_PARAMS, f"wrong params for `{name}`: {str(error)[:300]}"
        ) from error
    if method.user_only and request.calling_agent():
        raise TurnbackError(
            ErrorKind.FORBIDDEN, f"an agent may not {method.user_only}", "ask the user to do it"
        )
    return await method.handler(request, params)


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(item) for key, item in value.items() if not key.endswith("_b64")}
    if isinstance(value, list):
        return list(map(_redacted, value))
    return redact(value).text if isinstance(value, str) else value


def _is_request(message: Any) -> bool:
    return (
        isinstance(message, dict)
        and message.get("jsonrpc") == "2.0"
        and isinstance(message.get("method"), str)
        and type(message.get("id")) in (str, int, float, type(None))
    )


def _line(request_id: object, field: str, value: bytes) -> bytes:
    return b'{"jsonrpc":"2.0","id":%b,"%b":%b}' % (json.dumps(request_id).encode(), field.encode(), value)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")
