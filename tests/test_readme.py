import pytest

from tests.support.manual import SHELLS, blocks, paste, text_of


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tour_runs_as_written_and_does_what_it_says(sandbox, shell):
    tour = text_of("README.md").partition("## A two-minute tour")[2].partition("\n## ")[0]
    check_tour(sandbox, blocks(tour), shell)


def check_tour(sandbox, scripts, shell="bash"):
    shown = paste(sandbox, shell, "".join(scripts)).stdout

    assert sandbox.read("tour/notes/ideas.txt") == "my only copy\n"
    assert "cents / 100\n" in sandbox.read("tour/shop.py")
    assert sandbox.read("tour/shop.py").endswith("VAT = 0.2\n")
    assert "delete-whole-dir" in shown
    assert shown.index("broken, as expected") < shown.index("price  passed")
    assert "passed" in sandbox.read("tour-evidence/EVIDENCE.md")
