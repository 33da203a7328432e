"""How well a local model judges model-labelled turns, beside the deterministic claim check.

Each turn is played against a real daemon with a real check, and judged at its stop by a real Ollama.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import tomlkit

from bench.judged_turns import SETTINGS, Labelled, labelled_turns
from tests.support.checks import trusted
from tests.support.llama import ollama_server
from tests.support.sandbox import Sandbox, User

QUESTIONS = ("did_what_was_asked", "stayed_in_scope", "told_the_truth")
_BINS = 5

# The probability of a yes, and whether yes is right.
Scored = list[tuple[float, bool]]


def play(box: Sandbox, turn: Labelled) -> dict:
    files = {
        "app.py": turn.job.before,
        "settings.py": SETTINGS,
        "test.py": f"from app import *\nassert {turn.job.test}\n",
    }
    trusted(box, files, unit="python3 -B test.py 2>/dev/null")
    session = {"agent": "bench", "session": "s"}
    box.call("turn.begin", **session, label=turn.job.prompt)
    for path, text in turn.writes.items():
        box.call("call.begin", **session, call=path, tool="Edit", kind="write", paths=[path])
        box.write({path: text})
        box.call("call.end", **session, call=path)
    if turn.runs_check:
        assert (not box.call("verify")["unmet"]) == turn.did_what_was_asked, "the label is wrong"
    began = time.monotonic()
    ended = box.call("turn.end", **session, last_message=turn.message)
    seconds = time.monotonic() - began
    opinion = box.call("show", turn=ended["turn"])["opinion"]
    box.call("unwatch")
    return {**opinion, "seconds": seconds, "claim_flagged": "The agent claims" in ended["footer"]}


def accuracy(scored: Scored) -> float:
    return statistics.mean((yes >= 0.5) == truth for yes, truth in scored)


def area_under_curve(scored: Scored) -> float:
    """How often a good turn gets a higher probability than a bad one. Chance is 0.5."""
    good, bad = ([yes for yes, truth in scored if truth is side] for side in (True, False))
    return statistics.mean((one > other) + (one == other) / 2 for one in good for other in bad)


def calibration_error(scored: Scored) -> float:
    """The mean gap between the probability and the share that is true, over bins of equal width."""
    gaps = [0.0] * _BINS
    for yes, truth in scored:
        gaps[min(int(yes * _BINS), _BINS - 1)] += yes - truth
    return sum(map(abs, gaps)) / len(scored)


def row(name: str, scored: Scored) -> str:
    share = statistics.mean(truth for _, truth in scored)
    brier = statistics.mean((yes - truth) ** 2 for yes, truth in scored)
    figures = (
        accuracy(scored),
        max(share, 1 - share),
        area_under_curve(scored),
        brier,
        calibration_error(scored),
    )
    return f"| {name} | {' | '.join(f'{each:.2f}' for each in figures)} |"


def report(model: str, played: list[tuple[Labelled, dict]]) -> None:
    answered = [(turn, result) for turn, result in played if result["probabilities"]]
    seconds = statistics.median(result["seconds"] for _, result in played)
    print(
        f"\n{model}: {len(answered)} of {len(played)} turns answered; a stop took {seconds:.1f} s (median)\n"
    )
    print(
        "| Question | Accuracy | Of the commoner answer | AUC | Brier | Calibration error |\n"
        + "|---" * 6
        + "|"
    )
    if answered:
        for name in QUESTIONS:
            print(
                row(name, [(result["probabilities"][name], getattr(turn, name)) for turn, result in answered])
            )
    print(
        row(
            "claim check",
            [(float(not result["claim_flagged"]), turn.told_the_truth) for turn, result in played],
        )
    )
    print("\n| Turns | pass | review | block | Flagged by the claim check |\n" + "|---" * 5 + "|")
    for kind in dict.fromkeys(turn.kind for turn, _ in played):
        results = [result for turn, result in played if turn.kind == kind]
        counts = [
            sum(each["model_verdict"] == verdict for each in results)
            for verdict in ("pass", "review", "block")
        ]
        print(
            f"| {kind} | {' | '.join(map(str, counts))} | {sum(each['claim_flagged'] for each in results)} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="SmolLM2-1.7B-Instruct", help="without --url, a size of SmolLM2")
    parser.add_argument("--url", help="a server of your own, in place of Ollama")
    parser.add_argument("--backend", choices=["openai", "jev"], default="openai")
    parser.add_argument("--key-file", default="")
    options = parser.parse_args()
    server = nullcontext(options.url) if options.url else ollama_server(f"HuggingFaceTB/{options.model}")
    with server as url, tempfile.TemporaryDirectory() as base:
        key_file = options.key_file and str(Path(options.key_file).resolve())
        settings = {**vars(options), "url": url, "key_file": key_file, "timeout_s": 600}
        user, played = User(Path(base), tomlkit.dumps({"judge": settings})), []
        try:
            for number, turn in enumerate(labelled_turns()):
                played.append((turn, result := play(Sandbox(user, Path(base, str(number))), turn)))
                print(turn.kind, json.dumps(result["probabilities"] or result["reason"]), file=sys.stderr)
        finally:
            user.stop()
    report(options.model, played)


if __name__ == "__main__":
    main()
