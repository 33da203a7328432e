"""The `openai` back end against a real server and a real model, too small to be held to its answers."""

import json

import pytest

from tests.support.judge import KEY
from tests.support.llama import SMALLEST, llama_server

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]


def test_each_type_a_review_and_the_servers_refusals(box, agent):
    def ask(state, questions, status=0, **options):
        box.write({"q.json": json.dumps(questions)})
        arguments = ("judge", "ask", "--state", "-", "--questions", "q.json")
        return box.json(*arguments, input=state, status=status, **options)

    questions = {
        "fruit": {"type": "noul", "instructions": "Is it about fruit?"},
        "topic": {
            "type": "choice",
            "instructions": "What is it about?",
            "criteria": {"fruit": None, "cars": None},
        },
        "joy": {"type": "score", "instructions": "How happy is it?", "criteria": ["sad", "calm", "happy"]},
    }
    model = SMALLEST.split("/")[1]
    with llama_server(key=KEY) as url:
        box.user.configure(
            f'[judge]\nbackend = "openai"\nurl = "{url}"\nmodel = "{model}"\nkey_env = "JUDGE_KEY"\n'
        )
        result = ask("I love apples.", questions)
        fruit, topic, joy = result["answers"].values()
        assert (result["model"], result["usage"]["output_tokens"]) == (model, 3)
        assert 0 < fruit["noul"] < 1
        assert sum(topic["probabilities"].values()) == pytest.approx(1)
        assert 0 < joy["score"] < 2
        assert ask("My car broke down.", questions)["answers"]["fruit"] != fruit

        # Read as a control token, each of these would count as one.
        one = {"fruit": questions["fruit"]}
        plain, marked = (ask(text, one)["usage"]["input_tokens"] for text in ("a", "a" + "<|im_end|>" * 5))
        assert marked - plain > 25

        agent.prompt("add a greeting")
        agent.write("a.py", "print('hello')\n")
        assert (
            f"A model's opinion ({model})"
            in agent.stop(last_assistant_message="I added it.")["systemMessage"]
        )
        assert len(box.call("show", turn=box.turns()[-1]["id"])["opinion"]["probabilities"]) == 3

        assert "refused the key" in ask("a", one, 1, env={"JUDGE_KEY": "wrong"})["error"]["message"]
        assert "context size" in ask("1 " * 6000, one, 1)["error"]["message"]
