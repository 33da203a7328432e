"""Hands spans to the collector, by way of the process in `otlp.py`."""

import json
import os
import select
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.storage import codec
from turnbackd.telemetry.destination import Destination
from turnbackd.telemetry.spans import Span

# The collector will never take this request, however often it is sent.
_REJECTED = (400, 413, 422)
# Added to the exporter's timeout, to let its process start. A reply that trickles in is cut off only by this.
_SPARE_S = 20
_CAUSES = {
    "ConnectionError": "cannot be reached",
    "ConnectTimeout": "cannot be reached",
    "ProxyError": "cannot be reached through the proxy",
    "ReadTimeout": "does not answer",
    "SSLError": "has a certificate that is not trusted, or does not speak TLS",
    "InvalidHeader": "cannot be sent one of the headers",
    "OSError": "needs a certificate or key whose file cannot be read",
}


class Sender:
    """One thread sends. Any may `close` it, which ends a request that hangs."""

    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        arguments = (destination.timeout_s, destination.protocol, os.getpid())
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "turnbackd.telemetry.otlp", *map(str, arguments)],
            env={
                **{name: os.environ[name] for name in ("HOME", "PYTHONPATH") if name in os.environ},
                # Otherwise a login in `~/.netrc` would replace the `Authorization` header.
                "NETRC": os.devnull,
                **destination.variables,
                "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": destination.url,
            },
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    @property
    def is_usable(self) -> bool:
        return self._process.poll() is None

    def deliver(self, spans: Sequence[Span]) -> int:
        """Returns how many were rejected for good. Raises if they should be sent again."""
        if (outcome := self._post(spans)) not in _REJECTED:
            return self._require_success(outcome)
        # If it rejects even an empty request, the fault is not in these spans.
        self._require_success(self._post([]))
        return self._deliver_halves(spans)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _deliver_halves(self, spans: Sequence[Span]) -> int:
        if len(spans) == 1:
            return 1
        rejected = 0
        for half in (spans[: len(spans) // 2], spans[len(spans) // 2 :]):
            outcome = self._post(half)
            rejected += self._deliver_halves(half) if outcome in _REJECTED else self._require_success(outcome)
        return rejected

    def _post(self, spans: Sequence[Span]) -> int | str:
        """An HTTP status, or the name of an exception."""
        given, answers = self._process.stdin, self._process.stdout
        assert given and answers
        with suppress(BrokenPipeError):
            given.write(codec.encode(spans) + b"\n")
            given.flush()
        waiting = select.poll()
        waiting.register(answers, select.POLLIN)
        if not waiting.poll((self.destination.timeout_s + _SPARE_S) * 1000):
            self.close()
            return "ReadTimeout"
        if not (line := answers.readline()):
            self.close()
            hint = "check the `OTEL_*` variables, or install Turnback anew as `turnback[telemetry]`"
            raise TurnbackError(ErrorKind.FAILED, "OpenTelemetry's exporter does not run", hint)
        outcome: int | str = json.loads(line)
        return outcome

    def _require_success(self, outcome: int | str) -> int:
        if isinstance(outcome, int) and 200 <= outcome < 300:
            return 0
        cause = (
            f"answers HTTP {outcome}"
            if isinstance(outcome, int)
            else _CAUSES.get(outcome, f"fails ({outcome})")
        )
        key = "headers" if outcome in (401, 403, "InvalidHeader") else "endpoint"
        raise TurnbackError(
            ErrorKind.UNREACHABLE,
            f"the collector at {self.destination.shown} {cause}",
            f"it is tried again, and nothing is lost; if this lasts, check `telemetry.{key}`",
        )
