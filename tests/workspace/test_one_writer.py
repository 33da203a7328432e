"""A handler that writes from the wrong thread fails mypy."""

import re

import pytest
from mypy import api

_HANDLER = """
from turnbackd.workspace.worker import Worker

def handler(worker: Worker) -> None:
    worker.submit(lambda writer: writer.ledger.flush())
    view = worker.opened.result()
    view.reading()
    view.ledger.flush()
    view.recorder.mark_boundary()
    view.journal.append([])
    view.captured.tree.put("a", None)
    view.captured.tree.unprotected.clear()
    view.captured.has_tree = False
    view.journal.head = view.journal.start
"""


@pytest.mark.full
def test_only_a_job_is_handed_the_writer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report, _, _ = api.run(["--strict", "-c", _HANDLER])
    assert re.findall(r'has no attribute "(\w+)"', report) == ["ledger", "recorder", "append", "put", "clear"]
    assert re.findall(r'Property "(\w+)" .* is read-only', report) == ["has_tree", "head"]
    assert report.count("error:") == 7
