"""Packs from plain lineages, with no daemon."""

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.support.packs import Pack
from turnback import TurnbackError
from turnback.protocol.evidence import Round
from turnback.protocol.pack import inspect, read_pack
from turnbackd.evidence.building import PackContext, build_pack
from turnbackd.evidence.lineage import CheckOutcome, JournalRange, Lineage
from turnbackd.evidence.pack_folder import write_pack
from turnbackd.storage.disk import Disk

NOW = "2026-01-02T03:04:05.000Z"


def pack_of(rounds, goal="fix it"):
    lineage = Lineage(
        id="lineage_20260102_030405_00000000",
        goal=goal,
        created_at=NOW,
        updated_at=NOW,
        final_status="accepted",
        stop_reason="success",
        next_action="Apply it.",
        turns=["T1"],
        journal=JournalRange(1, 9, "ab"),
        task_id="task-1",
        checks=[CheckOutcome("unit", "true", "passed", NOW)],
        rounds=[
            Round(
                iteration=number,
                task_id=f"task-{number}",
                role="main" if number == 1 else "fix_tests",
                status="done",
                terminal=number == rounds,
                verification_status="passed" if number == rounds else "failed",
                audit_verdict="pass",
                fail_checks=[] if number == rounds else ["unit: password=hunter2"],
                warn_checks=[],
                next_action="go on",
            )
            for number in range(1, rounds + 1)
        ],
    )
    return build_pack(lineage, PackContext(NOW, ".", ["verify"]), Ed25519PrivateKey.generate()).files


def test_many_rounds_are_cut_redacted_and_counted_truly(tmp_path):
    write_pack(pack_of(150, goal="long " * 100), tmp_path / "pack", Disk())
    pack = Pack(tmp_path / "pack")
    detail = pack["evidence"]["lineage"]
    assert (len(detail["goal"]), len(detail["rounds"]), detail["truncated"]) == (240, 12, True)
    assert detail["rounds"][-1]["terminal"]
    assert pack["lineage"]["task_counts"] == {"main": 1, "fix": 149, "cleanup": 0, "direct_sessions": 0}
    assert pack["verify"]["summary"] == {"total": 150, "passed": 1, "failed": 149}
    assert (pack["risk"]["count"], len(pack["risk"]["risks"])) == (149, 100)
    assert "hunter2" not in "".join(pack.texts.values())


class FailingDisk(Disk):
    def __init__(self, failing_at):
        self.left = failing_at

    def __getattribute__(self, name):
        if name in ("make_dir", "create", "sync", "rename"):
            self.left -= 1
            if self.left == 0:
                raise OSError(28, "No space left on device")
        return super().__getattribute__(name)


@pytest.mark.parametrize("failing_at", range(1, 26))
def test_whichever_write_fails_one_whole_pack_is_left(tmp_path, failing_at):
    write_pack(pack_of(1), tmp_path / "pack", Disk())
    with pytest.raises(TurnbackError, match="write the pack"):
        write_pack(pack_of(2), tmp_path / "pack", FailingDisk(failing_at))
    assert [file.name for file in tmp_path.iterdir()] == ["pack"]
    assert inspect(read_pack(tmp_path / "pack")).faults == []
