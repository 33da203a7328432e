import re
from pathlib import Path

README = (Path(__file__).parents[1] / "README.md").read_text()


def test_the_tour_runs_as_written_and_does_what_it_says(sandbox):
    tour = README.partition("## A two-minute tour")[2].partition("\n## ")[0]
    check_tour(sandbox, re.findall(r"```sh\n(.*?)```", tour, re.DOTALL))


def check_tour(sandbox, scripts):
    shown = sandbox.bash("".join(scripts)).stdout

    assert sandbox.read("tour/notes/ideas.txt") == "my only copy\n"
    assert "cents / 100\n" in sandbox.read("tour/shop.py")
    assert sandbox.read("tour/shop.py").endswith("VAT = 0.2\n")
    assert "delete-whole-dir" in shown
    assert shown.index("broken, as expected") < shown.index("price  passed")
    assert "passed" in sandbox.read("tour-evidence/EVIDENCE.md")
