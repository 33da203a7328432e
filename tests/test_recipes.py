import re

import pytest

from tests.support.manual import SHELLS, paste, text_of

PAGE = text_of("docs/recipes.md")
# A word of each question, and a pattern for its whole answer.
ANSWERS = {
    "Recipes": r".*",
    "last hour": r"T3 .*README.*T2 .*shop\.py.*T1 .*tax\.py.*",
    "about the prices": r"T2 [^\n]*Tidy the prices\n",
    "this text": r"T1 .*\+VAT = 0\.2\n+",
    "this line": r"T2 [^\n]*RETRIES = 5\n.*T2 [^\n]*cents / 10\n.*",
    "broke": r".*T2.*Tidy the prices.*shop\.py.*turnback undo T2.*",
    "look like": r".*2 files.*",
    "one file": r"RETRIES = 3\n.*cents / 100\n.*",
    "one change": r".*shop\.py.*",
    "go back": r".*README.*shop\.py.*just before T2.*",
    "two attempts": r".*-up\n\+down\n.*\nup\n",
    "renamed": r".*T1 [^\n]*Add VAT\n",
    "another disk": r".*T3 [^\n]*Write a README\n",
}


@pytest.mark.full
@pytest.mark.parametrize("shell", SHELLS)
def test_each_recipe_runs_as_written_and_answers_its_question(sandbox, shell):
    recipes = re.findall(r"^##? (.*?)\n.*?```sh\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE)
    assert all(word in question for (question, _), word in zip(recipes, ANSWERS, strict=True))
    check_recipes(sandbox, [script for _, script in recipes], shell=shell)


def check_recipes(sandbox, scripts, without=(), shell="bash"):
    """`without` names the recipes that an earlier release did not have."""
    expected = [(word, pattern) for word, pattern in ANSWERS.items() if word not in without]
    answers = paste(sandbox, shell, "printf '\\0'\n".join(scripts)).stdout.split("\0")

    for answer, (word, pattern) in zip(answers, expected, strict=True):
        assert re.fullmatch(pattern, answer, re.DOTALL), f"{word}\n{answer}"
    assert sandbox.read("morning/shop.py").startswith("RETRIES = 3")
    assert sandbox.read("copy/shop.py") == sandbox.read("morning/shop.py").replace("3", "5")
