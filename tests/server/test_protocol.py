"""The socket, spoken to as a program in any language would."""

import json
import os
import socket
import stat

import pytest

from turnback import TurnbackError
from turnback.protocol import MAX_MESSAGE_BYTES, PROTOCOL

HELLO = b'{"jsonrpc":"2.0","id":"h","method":"hello"}\n'


@pytest.fixture
def wire(sandbox):
    sandbox.user.start()
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.path.realpath(sandbox.user.locations.socket))
        with connection.makefile("rb") as lines:
            connection.settimeout(30)
            yield connection, lambda: json.loads(lines.readline())


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        (b"{nope", -32700, "not valid JSON"),
        (b'"\xff"', -32700, "not valid JSON"),
        (b"[" * 200_000, -32700, "nested too deeply"),
        (b'{"jsonrpc":"2.0","id":NaN,"method":"hello"}', -32700, "NaN"),
        (b"[]", -32600, "batch"),
        (b"7", -32600, "a request is an object"),
        (b'{"id":1,"method":"hello"}', -32600, "jsonrpc"),
        (b'{"jsonrpc":"2.0","id":{},"method":"hello"}', -32600, '"id"'),
        (b'{"jsonrpc":"2.0","id":1,"method":"nope"}', -32601, "nope"),
        (b'{"jsonrpc":"2.0","id":1,"method":"log","params":[]}', -32602, "object"),
        (b'{"jsonrpc":"2.0","id":1,"method":"log","params":{"workspace":"here"}}', -32602, "workspace"),
        (
            b'{"jsonrpc":"2.0","id":1,"method":"undo","params":{"workspace":"/x","dryrun":true}}',
            -32602,
            "dryrun",
        ),
        (b"x" * (MAX_MESSAGE_BYTES + 1), 1000, "16 MiB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_message_gets_its_cause_and_the_connection_goes_on(wire, line, code, cause):
    connection, receive = wire
    connection.sendall(line + b"\n" + HELLO)
    error = receive()["error"]
    assert (error["code"], cause in error["message"], set(error["data"])) == (code, True, {"kind", "hint"})
    assert receive()["result"]["protocol"] == PROTOCOL


def test_requests_may_be_piped_batched_or_split_and_are_answered_in_order(wire):
    connection, receive = wire
    requests = [{"jsonrpc": "2.0", "id": number, "method": "hello"} for number in range(50)]
    notification = {"jsonrpc": "2.0", "method": "hello"}
    data = "".join(
        json.dumps(each) + "\r\n\n" for each in [notification, *requests, [notification, *requests[:2]]]
    )
    for start in range(0, len(data), 7):
        connection.sendall(data[start : start + 7].encode())
    assert [receive()["id"] for _ in requests] == list(range(50))
    assert [answer["id"] for answer in receive()] == [0, 1]


def test_a_client_that_has_closed_its_sending_side_still_gets_its_answer(wire):
    connection, receive = wire
    connection.sendall(HELLO.strip())
    connection.shutdown(socket.SHUT_WR)
    assert "undo" in receive()["result"]["capabilities"]


@pytest.mark.full
def test_a_client_that_never_reads_holds_up_nobody(wire, sandbox):
    connection, _ = wire
    connection.settimeout(0.5)
    with pytest.raises(TimeoutError):
        for _ in range(100_000):
            connection.sendall(HELLO * 100)
    assert sandbox.watch({"a": "1"}).call("checkpoint")["changes"] == 0


def test_the_socket_and_the_state_are_private(sandbox):
    path = sandbox.call("status")["daemon"]["socket"]
    modes = [stat.S_IMODE(os.stat(each).st_mode) for each in (path, os.path.dirname(path))]
    assert modes == [0o600, 0o700]
    assert stat.S_IMODE(sandbox.user.locations.state_dir.stat().st_mode) == 0o700


def test_a_subscriber_gets_what_it_missed_and_then_what_happens(sandbox):
    sandbox.watch()
    with sandbox.turn("first"):
        sandbox.write({"a": "1"})
    with sandbox.user.client(timeout=30) as client:
        client.call("subscribe", workspace=sandbox.root, since=0)
        with sandbox.turn("second"):
            sandbox.write({"a": "2"})
        events = (event for event in client.events() if event["type"].startswith("turn."))
        heard = [(event["type"], event["turn"]) for _, event in zip(range(4), events, strict=False)]
    assert heard == [("turn.begin", "T1"), ("turn.end", "T1"), ("turn.begin", "T2"), ("turn.end", "T2")]


@pytest.mark.full
def test_long_answers_come_in_pages_that_add_up(sandbox):
    big = os.urandom(2_500_000)
    sandbox.watch({"big": big})
    with sandbox.turn():
        sandbox.write({f"many/{number}": "x\n" for number in range(1100)} | {"big": None})
    with sandbox.user.client() as client:

        def pages(method, **params):
            return list(client.pages(method, workspace=sandbox.root, **params))

        for method, listed, params in (
            ("show", "changes", {}),
            ("diff", "changes", {}),
            ("undo", "details", {}),
        ):
            found = pages(method, **params)
            paths = [item["path"] for page in found for item in page[listed]]
            assert (len(found) > 1, len(paths), len(set(paths))) == (True, 1101, 1101)
        assert [page["size"] for page in pages("cat", path="big", before="T1")] == [len(big)] * 3
        assert [page["turns"][0]["id"] for page in pages("log", limit=1)] == ["T2", "T1"]
    assert (sandbox.root / "big").read_bytes() == big


@pytest.mark.parametrize(
    ("method", "params", "kind", "cause"),
    [
        ("show", {"turn": "T9"}, "not_found", "no turn T9"),
        ("undo", {"turns": ["banana"]}, "invalid_params", "banana"),
        ("undo", {}, "nothing_to_do", "nothing to undo"),
        ("redo", {}, "nothing_to_do", "nothing to redo"),
        ("rewind", {}, "invalid_params", "either a turn"),
        ("log", {"cursor": "x"}, "invalid_params", "cursor"),
        ("log", {"workspace": "/nowhere"}, "not_watched", "/nowhere is not watched"),
        ("watch", {"workspace": "/nowhere"}, "not_found", "No such file"),
        ("watch", {"workspace": "/"}, "refused", "whole file system"),
    ],
)
def test_a_request_that_cannot_be_met_names_the_cause(sandbox, method, params, kind, cause):
    with pytest.raises(TurnbackError, match=cause) as raised:
        sandbox.watch().call(method, **params)
    assert raised.value.kind == kind
