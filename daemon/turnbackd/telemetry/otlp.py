"""The process that runs OpenTelemetry's exporter: a line of spans in, and a line with their fate out.

It has an environment of its own, which the exporter reads. It can be ended at any time, and keeps the
exporter's imports, work and log out of the daemon.
"""

import json
import socket
import sys
from typing import Any

import requests
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, Status, StatusCode, TraceFlags

from turnback.protocol import VERSION


class _Session(requests.Session):
    """Notes what happened. The exporter tells only success from failure, and takes a redirect for success."""

    fate: int | str = "Exception"

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        try:
            response = super().request(*arguments, **options)
        except Exception as error:
            self.fate = type(error).__name__  # Its text may quote a header.
            raise
        self.fate = response.status_code
        return response


def main(timeout_s: float) -> None:
    session = _Session()
    exporter = OTLPSpanExporter(timeout=timeout_s, session=session)
    own = {"service.name": "turnback", "service.version": VERSION, "host.name": socket.gethostname()}
    resource = Resource(own).merge(OTELResourceDetector().detect())
    for line in sys.stdin.buffer:
        session.fate = _Session.fate
        exporter.export([_readable(span, resource) for span in json.loads(line)])
        print(json.dumps(session.fate), flush=True)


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
    main(float(sys.argv[1]))
