import re
from pathlib import Path

import pytest

from tests.server import method_reference
from turnback.cli import commands

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_method_reference_is_current():
    assert method_reference.PAGE.read_text() == method_reference.page(), method_reference.__doc__


def test_every_command_is_in_the_manual():
    manual = (CHECKOUT / "docs/commands.md").read_text()
    names = [file.stem.replace("_", "-") for file in Path(commands.__path__[0]).glob("[a-z]*.py")]
    assert [name for name in names if not re.search(rf"`(turnback )?{name}\b", manual)] == []
