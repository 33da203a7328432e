"""An OTLP receiver on loopback, which decodes what it gets with `opentelemetry-proto`."""

import base64
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.sandbox import wait_for


class Collector:
    """`answer` is given each request, and returns its status. With None, the request hangs."""

    def __init__(self):
        self.requests = []
        self.answer = lambda request: 200
        self.closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.collector = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def spans(self, name="", status=200):
        """Those whose name starts so, of the requests that got this answer."""
        requests = [request for request in self.requests if request.status == status]
        return [span for request in requests for span in request.spans if span.name.startswith(name)]

    def wait_for(self, name, count=1, status=200):
        wait_for(lambda: len(self.spans(name, status)) >= count, f"{count} of {name!r}", patience_s=60)
        return self.spans(name, status)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        collector, body = self.server.collector, self.rfile.read(int(self.headers["Content-Length"]))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        if self.headers["Content-Type"] == "application/json":
            export = ParseDict(json.loads(body, object_hook=_ids_from_hex), ExportTraceServiceRequest())
        else:
            export = ExportTraceServiceRequest.FromString(body)
        request = SimpleNamespace(path=self.path, headers=self.headers, body=body, spans=_spans_in(export))
        request.status = collector.answer(request)
        collector.requests.append(request)
        if request.status is None:
            collector.closing.wait()
            return
        self.send_response(request.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def _ids_from_hex(fields):
    ids = {name: bytes.fromhex(value) for name, value in fields.items() if name.endswith("Id")}
    return fields | {name: base64.b64encode(value).decode() for name, value in ids.items()}


def _spans_in(export):
    return [
        SimpleNamespace(
            name=span.name,
            id=(span.trace_id, span.span_id),
            parent=(span.trace_id, span.parent_span_id) if span.parent_span_id else None,
            links=[(link.trace_id, link.span_id) for link in span.links],
            times=(span.start_time_unix_nano, span.end_time_unix_nano),
            failed=span.status.code == span.status.STATUS_CODE_ERROR,
            facts=_as_dict(span.attributes),
            resource=_as_dict(of_resource.resource.attributes),
        )
        for of_resource in export.resource_spans
        for of_scope in of_resource.scope_spans
        for span in of_scope.spans
    ]


def _as_dict(attributes):
    return {attribute.key: _plain(attribute.value) for attribute in attributes}


def _plain(value):
    held = getattr(value, kind := value.WhichOneof("value"))
    return [_plain(each) for each in held.values] if kind == "array_value" else held
