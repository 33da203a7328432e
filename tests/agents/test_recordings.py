"""Events that the real clients sent, replayed through the daemon."""

import base64
from pathlib import Path

import pytest

RECORDINGS = Path(__file__).with_name("recordings")
# Each turn's calls: the first letter of the kind, then nothing if it ended well, or else how it ended.
# The recording hook also sent agents back at their stop, which Gemini and opencode report as a prompt.
EXPECTED = {
    "claude": ["w s s:failed"],
    "claude-background": ["w s"],
    "claude-subagent": ["r s w"],
    "claude-timeout": ["w s"],
    "cline": ["w w:failed s s:failed r"],
    "codex": ["w w s w d w:lost s w:lost s:lost s"],
    "codex-code": ["w s s:lost"],
    "codex-edge": ["s s s s s s s s s s s w s:lost s"],
    "codex-err": [""],
    "codex-intr": ["s:interrupted"],
    "codex-odd-replies": ["s s s:lost"],
    "codex-sub": ["r s s"],
    "codex-trust": ["w w s"],
    "copilot": ["w w:failed s s:failed r w s"],
    "gemini": ["w w s w:failed s:failed w:lost s:lost", "s"],
    "gemini-ask": ["s:None"],
    "gemini-edge": ["s s s:lost s s s:lost s s s s", ""],
    "gemini-err": [""],
    "gemini-esc": ["s:interrupted"],
    "gemini-intr": ["s:lost"],
    "gemini-odd-replies": ["s:lost s s s:lost", ""],
    "gemini-project": ["w w s", ""],
    "gemini-sub": ["r w", ""],
    "goose": ["w w:failed s s:failed s"],
    "kimi": ["w w:failed s s:failed r w s"],
    "opencode": ["w w s w:failed s:failed w:failed", ""],
    "opencode-err": [""],
    "opencode-esc": ["s:interrupted"],
    "opencode-patch": ["w r s"],
    "opencode-tui": ["w w s w:failed s:failed w:failed", "s"],
    "pi": ["w w s w:failed s:failed w:failed s:failed w s"],
    "pi-err": [""],
    "pi-esc": ["s:interrupted"],
    "qwen": ["w r w:failed s s:failed r w"],
}
# These end while the client is still waiting.
STILL_OPEN = ("gemini-ask", "gemini-esc")


@pytest.mark.parametrize("name", [path.stem for path in sorted(RECORDINGS.glob("*.jsonl"))])
def test_a_recording_replays_into_its_turns_and_calls(sandbox, name):
    agent = name.partition("-")[0]
    recording = (RECORDINGS / f"{name}.jsonl").read_text().replace("/home/user/project", str(sandbox.root))
    with sandbox.user.client() as client:
        for line in recording.splitlines():
            reply = client.call("hook", agent=agent, payload_b64=base64.b64encode(line.encode()).decode())
            assert reply == {"output_b64": ""}

    turns = sandbox.turns()
    calls = [sandbox.call("show", turn=turn["id"])["calls"] for turn in turns]
    written = [" ".join(f"{call['kind'][0]}:{call['outcome']}" for call in each) for each in calls]
    assert [line.replace(":ok", "") for line in written] == EXPECTED[name]
    assert {(turn["kind"], turn["agent"], turn["session"]) for turn in turns} == {
        ("agent", agent, turns[0]["session"])
    }
    # Cline's prompt is in no event.
    assert turns[0]["label"].strip('"') in (("",) if agent == "cline" else ("do the task", "tidy up"))
    assert (turns[-1]["ended_at"] is None) == (name in STILL_OPEN)
    assert not any(path.startswith(("/", "@")) for each in calls for call in each for path in call["paths"])
