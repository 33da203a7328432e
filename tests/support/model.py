"""A language model on loopback that follows a script, in the four wire formats that clients speak."""

import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Say(NamedTuple):
    """An answer with no tool call, on which the agent stops."""

    text: str


class Tool(NamedTuple):
    """A call in the client's own terms. Text in place of a dict of arguments makes it a free-form tool."""

    name: str
    arguments: dict | str
    namespace: str | None = None


class Together(NamedTuple):
    """Several calls in one answer. Only for clients that speak chat completions."""

    calls: list[Tool]


class ScriptedModel:
    """Answers each request that offers tools with the next step, and with `last_step` once there is none."""

    def __init__(self):
        self.steps = []
        self.last_step = Say("done")
        # The steps of each subagent, by a word of its task that the main script never sends as a prompt.
        self.subagents = {}
        # The body of each request that took a step.
        self.requests = []
        self.call_numbers = itertools.count(1)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def has_read(self, text):
        """Whether `text` reached the model: in a prompt, as context or as a tool's result."""
        return any(json.dumps(text)[1:-1] in json.dumps(request) for request in self.requests)

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        if not request.get("tools"):
            return Say("A title")  # Clients make such requests on the side.
        self.requests.append(request)
        turns = request.get("messages") or request.get("input") or []
        first = json.dumps(list(itertools.takewhile(_is_not_by_the_model, turns)))
        steps = next((steps for task, steps in self.subagents.items() if task in first), self.steps)
        step = steps.pop(0) if steps else self.last_step
        return step() if callable(step) else step


def _is_not_by_the_model(message):
    return message.get("role") in ("system", "developer", "user")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server.model
        step = model.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        call_id = f"call_{next(model.call_numbers)}"
        if self.path.endswith("/responses"):
            events = _responses(step, call_id)
        elif self.path.endswith("/chat/completions"):
            events = _chat_completions(step, call_id)
        elif "/v1/messages" in self.path:
            events = _messages(step, call_id)
        else:
            events = _gemini(step)
        streams = ":generateContent" not in self.path and ":countTokens" not in self.path
        body = "".join(map(self._framed, events)) if streams else events[0]
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def _framed(self, event):
        name = f"event: {json.loads(event)['type']}\n" if "/v1/messages" in self.path else ""
        return f"{name}data: {event}\n\n"

    def log_message(self, *_):
        pass


def _responses(step, call_id):
    if isinstance(step, Say):
        item = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": step.text}],
        }
    elif isinstance(step.arguments, str):
        item = {"type": "custom_tool_call", "call_id": call_id, "name": step.name, "input": step.arguments}
    else:
        item = {"type": "function_call", "call_id": call_id, "name": step.name}
        item["arguments"] = json.dumps(step.arguments)
        item |= {"namespace": step.namespace} if step.namespace else {}
    response = {"id": f"response_{call_id}"}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    events = [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {**response, "usage": usage}},
    ]
    return [json.dumps(event) for event in events]


def _chat_completions(step, call_id):
    if isinstance(step, Say):
        delta, reason = {"content": step.text}, "stop"
    else:
        calls = [
            {
                "index": index,
                "id": f"{call_id}_{index}" if index else call_id,
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
            }
            for index, call in enumerate(step.calls if isinstance(step, Together) else [step])
        ]
        delta, reason = {"tool_calls": calls}, "tool_calls"
    chunk = {"id": call_id, "object": "chat.completion.chunk", "created": 0, "model": "m"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    return [
        json.dumps({**chunk, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}),
        json.dumps(
            {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}
        ),
        "[DONE]",
    ]


def _messages(step, call_id):
    if isinstance(step, Say):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step.text}
    else:
        block = {"type": "tool_use", "id": call_id, "name": step.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"message_{call_id}", "type": "message", "role": "assistant", "model": "scripted"}
    reason = "end_turn" if isinstance(step, Say) else "tool_use"
    events = [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]
    return [json.dumps(event) for event in events]


def _gemini(step):
    if isinstance(step, Say):
        part = {"text": step.text}
    else:
        part = {"functionCall": {"name": step.name, "args": step.arguments}}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}
    return [json.dumps({"candidates": [candidate], "usageMetadata": usage, "totalTokens": 1})]
