"""The process that runs OpenTelemetry's exporter: it reads a line of spans, and prints how sending went.

It has an environment of its own, which the exporter reads. It can be ended at any time, and keeps the
exporter's imports, work and log out of the daemon.
"""

import base64
import json
import os
import socket
import sys
import threading
import time
from typing import Any

import requests
from google.protobuf.json_format import MessageToDict  # type: ignore[import-untyped]
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, Status, StatusCode, TraceFlags

from turnback.protocol import VERSION


class _Session(requests.Session):
    """Notes what happened. The exporter tells only success from failure, and takes a redirect for success."""

    # An HTTP status, or the name of an exception.
    outcome: int | str = "Exception"
    sends_json = False

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        options["allow_redirects"] = False
        if self.sends_json:
            options["data"] = _as_json(options["data"])
            options["headers"] = {**(options.get("headers") or {}), "content-type": "application/json"}
        try:
            response = super().request(*arguments, **options)
        except Exception as error:
            self.outcome = type(error).__name__  # Its text may quote a header.
            raise
        self.outcome = response.status_code
        return response


def main(timeout_s: float, protocol: str, daemon_pid: int) -> None:
    threading.Thread(target=_end_with, args=(daemon_pid,), daemon=True).start()
    session = _Session()
    session.sends_json = protocol == "http/json"
    exporter = OTLPSpanExporter(timeout=timeout_s, session=session)
    own = {"service.name": "turnback", "service.version": VERSION, "host.name": socket.gethostname()}
    resource = Resource(own).merge(OTELResourceDetector().detect())
    for line in sys.stdin.buffer:
        session.outcome = _Session.outcome
        exporter.export([_readable(span, resource) for span in json.loads(line)])
        print(json.dumps(session.outcome), flush=True)


def _end_with(daemon_pid: int) -> None:
    """Otherwise a request that hangs would keep this process after the daemon has been killed."""
    while os.getppid() == daemon_pid:
        time.sleep(1)
    os._exit(0)


def _as_json(protobuf: bytes) -> bytes:
    """The exporter writes only protobuf. OTLP's JSON is protobuf's own, but with ids in hex."""
    request = MessageToDict(ExportTraceServiceRequest.FromString(protobuf), use_integers_for_enums=True)
    for of_resource in request.get("resourceSpans", ()):
        for span in (span for of_scope in of_resource["scopeSpans"] for span in of_scope["spans"]):
            for fields in (span, *span.get("links", ())):
                for name in fields.keys() & {"traceId", "spanId", "parentSpanId"}:
                    fields[name] = base64.b64decode(fields[name]).hex()
    return json.dumps(request).encode()


def _readable(span: dict[str, Any], resource: Resource) -> ReadableSpan:
    return ReadableSpan(
        span["name"],
        _context(*span["id"]),
        _context(*span["parent"]) if span["parent"] else None,
        resource,
        span["attributes"],
        links=[Link(_context(*each)) for each in span["links"]],
        status=Status(StatusCode.ERROR if "error.type" in span["attributes"] else StatusCode.UNSET),
        start_time=span["start_ms"] * 1_000_000,
        end_time=span["end_ms"] * 1_000_000,
        instrumentation_scope=InstrumentationScope("turnback", VERSION),
    )


def _context(trace: str, span: str) -> SpanContext:
    return SpanContext(int(trace, 16), int(span, 16), False, TraceFlags(TraceFlags.SAMPLED))


if __name__ == "__main__":
    main(float(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
