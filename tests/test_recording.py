import re
import shutil

import pytest

from bench import recording
from tests.support import debian


@pytest.mark.full
def test_the_readmes_recording_shows_what_turnback_prints_today(own_sandbox):
    debian.install_unless(lambda: shutil.which("make"), "make")
    lines = [re.sub(r"\d+ s ago", "just now", line) for line in recording.play(own_sandbox)]

    assert "deleted thesis.md (never committed)" in lines[1]
    assert recording.animation(lines) == recording.PICTURE.read_text(), "run `scripts/bench recording`"
