import pytest

from tests.support.packs import exported
from tests.support.tasks import FIX, ending


def verdicts(box, task):
    (card,) = box.call("export.list", lineage=task["lineage_id"])["lineages"]
    shown, (listed,) = box.call("task.show"), box.call("task.list")["tasks"]
    pack = exported(box, target=task["id"])
    return {ending(card), ending(shown), ending(listed), pack.verdict[:2]}, card["export_status"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("worktree", "verdict"), [(True, ("failed", "cancelled")), (False, ("needs_fix", "verification_failed"))]
)
def test_every_view_agrees_once_the_work_is_discarded_or_edited(project, worktree, verdict):
    box, task = project.box, project.run(FIX, worktree=worktree)
    assert verdicts(box, task) == ({("accepted", "success")}, "pending")
    assert verdicts(box, task)[1] == "exported"
    if worktree:
        box.call("task.discard")
    else:
        box.write({"answer": "other\n"})
    assert verdicts(box, task) == ({verdict}, "pending")


@pytest.mark.full
def test_it_stays_accepted_once_applied_and_tidied_up(project):
    box, task = project.box, project.run(FIX, worktree=True)
    for method in ("task.apply", "task.discard"):
        box.call(method)
        assert verdicts(box, task)[0] == {("accepted", "success")}
