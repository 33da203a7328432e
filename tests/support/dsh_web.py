"""A session of DSH's web server, driven through the API that its page uses."""

import json
import os
import signal
import subprocess
import uuid
from contextlib import contextmanager
from urllib.request import ProxyHandler, Request, build_opener

from tests.support.npm import node_bin
from tests.support.sandbox import wait_for

# The page gets questions through a WebSocket, which Python's library lacks.
_PRINTS_A_QUESTION = """
new WebSocket(process.argv[1]).onmessage = ({ data }) => {
  if (JSON.parse(data).payload.type !== "approval/requested") return;
  process.stdout.write(data, () => process.exit());
};
"""


class WebSession:
    def __init__(self, url, project):
        self._url = url
        self.id = self._call("session.create", cwd=str(project))["sessionId"]

    def send(self, text):
        self._call(
            "session.prompt", sessionId=self.id, mode="queue", content=[{"type": "text", "text": text}]
        )

    def prompt(self, text):
        with self.until_the_turn_ends():
            self.send(text)

    def command(self, line):
        """What the page shows for a slash command."""
        done = self._call("commands/execute", args={"agentId": self.id, "line": line, "images": []})
        return done["result"]["text"]

    def interrupt(self):
        self._call("session.cancel", sessionId=self.id)

    def question(self):
        """Waits until an approval is asked for."""
        address = self._url.replace("http", "ws", 1) + "/api/events.mux"
        listener = [node_bin() / "node", "-e", _PRINTS_A_QUESTION, address]
        return json.loads(subprocess.run(listener, env={}, capture_output=True, timeout=60).stdout)

    def answer(self, question, outcome):
        value = {"sessionId": self.id, "approvalId": question["payload"]["approvalId"], "outcome": outcome}
        result = {"ok": True, "value": value}
        assert self._post("respond", type="client-response", rpcId=question["rpcId"], result=result)[
            "accepted"
        ]

    @contextmanager
    def until_the_turn_ends(self):
        def ended():
            return json.dumps(self._call("session.history", sessionId=self.id)).count('"turn/end"')

        before = ended()
        yield
        wait_for(lambda: ended() > before, "the end of DSH's turn", patience_s=60)

    def _call(self, method, /, **payload):
        envelope = {
            "type": "client-request",
            "rpcId": str(uuid.uuid4()),
            "method": method,
            "payload": payload,
        }
        result = self._post(method, **envelope)["result"]
        assert result["ok"], result
        return result["value"]

    def _post(self, path, /, **body):
        headers = {"Content-Type": "application/json"}
        request = Request(f"{self._url}/api/{path}", json.dumps(body).encode(), headers)
        with build_opener(ProxyHandler({})).open(request, timeout=60) as answer:
            return json.load(answer)


@contextmanager
def web_session(client, **variables):
    with subprocess.Popen(
        [client.program, "web", "--no-open", "--host", "127.0.0.1", "--port", "0"],
        cwd=client.project,
        env={**client.environment, **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as server:
        try:
            url = next(line for line in server.stdout if line.startswith("dsh web: ")).split()[2]
            yield WebSession(url.rstrip("/"), client.project)
        finally:
            os.killpg(server.pid, signal.SIGTERM)
