"""A judge on loopback. As Jev, it holds each request and its own answers to the vendor SDK's types."""

import json
import math
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from pydantic import ValidationError
from typesafe_sdk._schemas import models as wire

# The scanner does not know it for a secret.
KEY = "plain-judge-key"


class Raw(NamedTuple):
    """A reply that is sent as it is."""

    status: int = 200
    body: str | dict = ""
    headers: dict = {}


class Heard(NamedTuple):
    path: str
    headers: dict
    body: dict


# Replies that never end: one that sends nothing, and one that sends a byte now and then.
HANG, DRIP = "hang", "drip"


class MockJudge:
    """Each request takes the next step of `script`, and then `usual`. A number is the probability of yes."""

    def __init__(self):
        self.reset()
        self.closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.judge = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self):
        self.script, self.usual, self.heard = [], 0.95, []

    def close(self):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def config(self, **settings):
        settings = {"backend": "jev", "url": self.url, "key_env": "JUDGE_KEY", **settings}
        return "[judge]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())

    @property
    def state(self):
        return self.heard[-1].body["state"]

    def reply_to(self, heard):
        self.heard.append(heard)
        step = self.script.pop(0) if self.script else self.usual
        if not isinstance(step, float):
            return step
        if heard.headers.get("Authorization") != f"Bearer {KEY}":
            return Raw(401, {"detail": f"{heard.headers.get('Authorization')} is no key of ours"})
        if heard.path == "/v1/chat/completions":
            return completion({"Yes": step, "No": 1 - step})
        if heard.path != "/v1/systemone":
            return Raw(404)
        try:
            request = wire.SystemOneRequest.model_validate(heard.body, strict=True, extra="forbid")
        except ValidationError as error:
            return Raw(422, {"detail": json.loads(error.json())})
        answers = {name: _answer(question.root, step) for name, question in request.questions.items()}
        usage = wire.Usage(input_tokens=12, output_tokens=3)
        return Raw(200, wire.SystemOneResponse(model="jev-test", answers=answers, usage=usage).model_dump())


def completion(probabilities, written="Yes"):
    top = [{"token": token, "logprob": math.log(share)} for token, share in probabilities.items()]
    choice = {"message": {"content": written}, "logprobs": {"content": [{"top_logprobs": top}]}}
    return Raw(200, {"model": "local", "choices": [choice]})


def _answer(question, share):
    """The first option gets `share`, and the others the rest."""
    if question.type == "noul":
        return wire.NoulAnswer(type="noul", noul=share)
    count = len(question.criteria)
    shares = [share] + [(1 - share) / (count - 1)] * (count - 1)
    if question.type == "choice":
        by_name = dict(zip(question.criteria, shares, strict=True))
        choice = max(by_name, key=by_name.get)
        return wire.ChoiceAnswer(type="choice", choice=choice, confidence=max(shares), probabilities=by_name)
    return wire.ScoreAnswer(
        type="score",
        score=sum(level * each for level, each in enumerate(shares)),
        confidence=max(shares),
        legend={str(level): each for level, each in enumerate(question.criteria)},
        probabilities={str(level): each for level, each in enumerate(shares)},
    )


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        judge = self.server.judge
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = judge.reply_to(Heard(self.path, dict(self.headers), body))
        if reply == HANG:
            self.rfile.read(1)
            return
        status, content, headers = Raw(body=" " * 100_000) if reply == DRIP else reply
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        try:
            while reply == DRIP and not judge.closing.wait(0.02):
                self.wfile.write(b" ")
            self.wfile.write(content)
        except OSError:
            pass  # The client has given up.

    def log_message(self, *_):
        pass
