import pytest

from tests.support.packs import exported
from tests.support.tasks import FIX, ending
from turnback.display.turns import _short_ids


def verdicts(box, task):
    (card,) = box.call("export.list", lineage=task["lineage_id"])["lineages"]
    shown, (listed,) = box.call("task.show"), box.call("task.list")["tasks"]
    pack = exported(box, target=task["id"])
    return {ending(card), ending(shown), ending(listed), pack.verdict[:2]}, card["export_status"]


@pytest.mark.full
def test_every_view_agrees_once_the_work_is_discarded(project):
    box, task = project.box, project.run(FIX, worktree=True)
    assert verdicts(box, task) == ({("accepted", "success")}, "pending")
    assert verdicts(box, task)[1] == "exported"
    box.call("task.discard")
    assert verdicts(box, task) == ({("failed", "cancelled")}, "pending")
    assert ending(box.call("task.show")["result"]) == ("accepted", "success")


@pytest.mark.full
def test_a_later_edit_leaves_it_accepted_but_is_not_covered_by_its_pack(project):
    box, task = project.box, project.run(FIX)
    first = box.call("export")["path"]
    box.bash("git commit -qam fixed")
    box.call("checkpoint")
    box.write({"answer": "other\n"})
    box.bash("git commit -qam later")
    assert verdicts(box, task) == ({("accepted", "success")}, "exported")
    assert box.turnback("verify-pack", first, "--against", "HEAD", status=None).returncode
    box.bash("echo right > answer; git commit -qam back")
    box.turnback("verify-pack", f"{first}.accepted", "--against", "HEAD", "--require", "accepted")


@pytest.mark.full
def test_work_that_is_edited_before_its_commit_must_pass_again(project):
    box, task = project.box, project.run(FIX)
    box.write({"answer": "other\nright\n"})
    assert verdicts(box, task)[0] == {("needs_fix", "verification_failed")}
    box.call("verify")
    assert verdicts(box, task)[0] == {("accepted", "success")}


@pytest.mark.full
def test_it_stays_accepted_once_applied_and_tidied_up(project):
    box, task = project.box, project.run(FIX, worktree=True)
    for method in ("task.apply", "task.discard"):
        box.call(method)
        assert verdicts(box, task)[0] == {("accepted", "success")}


def test_the_log_does_not_cut_a_tasks_id_to_that_of_another():
    assert _short_ids({"task-1318", "0123456789"}) == {"task-1318": "task-1318", "0123456789": "01234567"}
