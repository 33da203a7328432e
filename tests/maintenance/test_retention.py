"""What retention drops, and what it spares."""

import hashlib
import json
import os
import shutil

import pytest

from tests.support.stores import alter_journal, is_stored, noise
from turnback import TurnbackError
from turnback.protocol.audit import DecideParams
from turnbackd.audit.queries import Filter, Findings
from turnbackd.audit.records import Finding
from turnbackd.checks.records import CheckRan, Trusted
from turnbackd.checks.tables import CheckLog
from turnbackd.history.records import TurnBegan, TurnEnded
from turnbackd.storage.entries import File
from turnbackd.storage.objects import ObjectWriter
from turnbackd.watching.records import Change
from turnbackd.workspace.past import content_at, point_of

KIB, MIB = 1024, 1024**2


def pin(rig, turn, pinned=True):
    return rig.maintenance.pin(rig.workspace.directory, turn, pinned=pinned)


def restart_without_derived_files(rig):
    rig.stop()
    for name in ("index.db", "tree.cache"):
        (rig.locations.workspaces_dir / "project" / name).unlink()
    rig.start()


def refusal(action):
    with pytest.raises(TurnbackError) as caught:
        action()
    return caught.value


def test_old_turns_expire_with_their_content_and_the_rest_still_undo(rig):
    rig.turn({"a": noise(1)})
    rig.turn({"a": noise(2)})
    rig.pass_days(20)
    rig.turn({"a": noise(3)})
    rig.pass_days(20)

    assert rig.maintenance.collect().turns == 2

    assert [is_stored(rig.locations, noise(seed)) for seed in (1, 2, 3)] == [False, True, True]
    expired = refusal(lambda: rig.undo("T2"))
    assert (expired.kind, expired.message[:14]) == ("expired", "T2 has expired")
    assert refusal(lambda: rig.undo("T9")).kind == "not_found"
    restart_without_derived_files(rig)
    assert rig.checkpoint() is None
    rig.undo("T3")
    assert (rig.root / "a").read_bytes() == noise(2)
    assert rig.maintenance.fsck().ok


def test_with_every_turn_gone_the_files_stay_protected_and_no_number_is_used_again(rig):
    rig.turn({"a": "1"})
    rig.turn({"a": "2"})
    for _ in range(3):
        rig.pass_days(40)
        rig.maintenance.collect()
    restart_without_derived_files(rig)

    assert rig.turn_ids() == []
    assert rig.turn({"constant": None}) == "T3"
    rig.undo("T3")
    assert (rig.root / "constant").read_text() == "never changed\n"


def test_what_is_left_of_the_journal_is_still_one_chain(rig):
    for day in range(5):
        rig.turn({"a": str(day)})
        rig.pass_days(10)
    pin(rig, "T1")
    rig.maintenance.collect()

    directory = rig.workspace.ledger.journal.directory
    header = json.loads((directory / "carried.ndjson").read_bytes().splitlines()[0])
    previous, seq = header["sha256"], header["through"]
    for line in b"".join(path.read_bytes() for path in sorted(directory.glob("*.jsonl"))).splitlines():
        assert (json.loads(line)["prev"], json.loads(line)["seq"]) == (previous, seq + 1)
        previous, seq = hashlib.sha256(line).hexdigest(), seq + 1
    assert seq == rig.workspace.ledger.journal.head.seq > header["through"] > 0


@pytest.mark.parametrize("config", ["days = 0", "max_size = 1"])
def test_the_last_48_hours_go_neither_for_their_age_nor_for_a_cap_that_cannot_be_met(rig, config):
    rig.turn({"a": "1"})
    rig.pass_days(3)
    recent = [rig.turn({"a": str(number)}) for number in range(2, 9)]
    rig.pass_days(1.9)
    rig.locations.config_file.write_text(f"[retention]\n{config}\n")

    rig.maintenance.collect()

    assert rig.turn_ids() == recent


def test_a_pinned_turn_outlives_many_collections_until_it_is_unpinned(rig):
    rig.turn({"a": noise(1), "b": "1"})
    rig.turn({"a": noise(2)})
    rig.turn({"b": "2"})
    assert pin(rig, "T2").changed
    for _ in range(3):
        rig.pass_days(40)
        rig.maintenance.collect()
    restart_without_derived_files(rig)

    assert rig.turn_ids() == ["T2"]
    assert not pin(rig, "T2").changed
    assert rig.store.read(
        content_at(rig.workspace, "a", point_of(rig.workspace, "T2", None))[1].sha256
    ) == noise(1)
    rig.undo("T2")
    assert (rig.root / "a").read_bytes() == noise(1)

    rig.pass_days(40)
    rig.maintenance.collect()
    assert "already undone" in refusal(lambda: rig.undo("T2")).message
    pin(rig, "T2", pinned=False)
    rig.pass_days(40)
    rig.maintenance.collect()
    assert rig.turn_ids() == []
    assert not is_stored(rig.locations, noise(2))


def test_nothing_reaches_across_a_gap_in_history(rig):
    rig.turn({"a": "1"})
    rig.turn({"b": "1"})
    pin(rig, "T1")
    rig.pass_days(40)
    rig.turn({"c": "1"})
    rig.maintenance.collect()

    for action in (
        lambda: rig.undo("T1..T3"),
        lambda: rig.take_back(lambda selector: selector.rewind("T1", "everyone")),
        lambda: rig.take_back(lambda selector: selector.restore("T1"), paths=["b"]),
        lambda: rig.take_back(lambda selector: selector.restore("T1"), paths=["."]),
        lambda: content_at(rig.workspace, "b", point_of(rig.workspace, "T1", None)),
    ):
        assert refusal(action).kind == "expired"
    assert rig.take_back(lambda selector: selector.rewind(None, "everyone")).turns == ["T3"]


def test_a_turn_that_began_before_the_cut_and_went_on_after_it_stays_whole(rig):
    (rig.root / "a").write_text("1")
    rig.workspace.catch_up()
    rig.pass_days(40)
    assert rig.turn({"b": "1"}) == "T1"

    rig.maintenance.collect()

    assert rig.workspace.ledger.journal.start.seq > 0
    assert rig.undo("T1").rewound == 2


def test_a_pinned_turn_keeps_the_turn_that_it_shares_a_change_with(rig):
    ledger = rig.workspace.ledger
    owners = [ledger.add(TurnBegan(turn=turn, kind="run")).seq for turn in ("T1", "T2")]
    ledger.add(Change(path="x", open=owners, before=None, after=File(ledger.objects.put(b"x"), 1, 0o644)))
    for turn in ("T1", "T2"):
        ledger.add(TurnEnded(turn=turn, reason="done"))
    pin(rig, "T1")
    rig.pass_days(40)

    rig.maintenance.collect()

    with rig.workspace.reading() as timeline:
        assert [each.attribution for each in timeline.change_infos(timeline.net_of([1]))] == ["unsure"]


def test_decisions_trust_and_the_latest_results_survive(rig):
    turn, ledger, findings = rig.turn({"a": "1"}), rig.workspace.ledger, rig.workspace.findings
    common = {"id": "", "fingerprint": "f", "rule": "r", "severity": "high", "message": "m", "advice": ""}
    decided, _ = findings.add([Finding(**common, key=key, action="record", turn=turn) for key in "ab"])
    findings.decide(
        DecideParams(workspace="/", ids=[decided.finding.id], decision="reject", reason="it is a fixture")
    )
    for version in ("old", "new"):
        rig.workspace.checks.trust(Trusted(manifest=version))
        output = ledger.objects.put(version.encode())
        fields = {"definition": "d", "inputs": version, "passed": True, "exit_code": 0, "duration_ms": 1}
        ledger.commit([CheckRan(id="unit", output=output, **fields)])
    for _ in range(2):
        rig.pass_days(40)
        rig.maintenance.collect()
    restart_without_derived_files(rig)

    with rig.workspace.ledger.index.reading() as database:
        (found,) = Findings(database).matching(Filter())
        result = CheckLog(database).latest("unit").record
    assert (found.finding.id, found.at, found.decided.reason) == (
        decided.finding.id,
        decided.at,
        "it is a fixture",
    )
    assert rig.workspace.trusted.manifest == "new"
    assert rig.store.read(result.output) == b"new"
    assert not is_stored(rig.locations, b"old")


def test_the_oldest_go_first_for_size_and_their_space_returns_to_the_disk(rig):
    for day in range(12):
        rig.turn({"large": noise(day, 1500 * KIB)})
        rig.pass_days(1)
    rig.locations.config_file.write_text('[retention]\nmax_size = "12MiB"\n')

    result = rig.maintenance.collect()

    assert 5 * MIB < rig.locations.objects_file.stat().st_size <= result.disk_bytes <= 0.85 * 12 * MIB
    kept = rig.turn_ids()
    assert kept == [f"T{number}" for number in range(13 - len(kept), 13)]
    rig.take_back(lambda selector: selector.rewind(kept[0], "everyone"))
    assert (rig.root / "large").read_bytes() == noise(11 - len(kept), 1500 * KIB)


def test_at_the_cap_capture_stops_loudly_and_goes_on_when_it_is_raised(rig):
    rig.turn({"a": "1"})
    rig.locations.config_file.write_text('[retention]\nmax_size = "3MiB"\n')
    rig.maintenance.collect_if_due()

    stopped = refusal(lambda: rig.turn({"large": noise(1, 8 * MIB)}))

    assert stopped.kind == "disk_full"
    assert "NOT PROTECTED" in stopped.message
    assert rig.maintenance.collect().disk_bytes < 3 * MIB
    rig.locations.config_file.write_text("")
    assert rig.checkpoint() == "T2"
    assert rig.maintenance.fsck().ok


def test_at_the_cap_what_needs_no_room_is_recorded_and_undo_spares_only_what_is_unstored(rig):
    rig.turn({"kept": "only copy", "grows": "1", "lines": "1\n2\n3\n4\n"})
    rig.turn({"lines": "one\n2\n3\n4\n"})
    rig.turn({"lines": "one\n2\n3\nfour\n"})
    rig.locations.config_file.write_text("[retention]\nmax_size = 1\n")
    rig.maintenance.collect_if_due()

    assert refusal(lambda: rig.turn({"kept": None, "grows": "12", "new": "123"})).kind == "disk_full"

    assert {each.path for each in rig.undo().details if each.outcome == "not_back"} == {"grows", "new"}
    assert "grows cannot be stored first" in refusal(lambda: rig.undo("T1")).message
    assert "name the turn" in refusal(rig.undo).hints[0]
    rig.undo("T2")
    assert [(rig.root / name).read_text() for name in ("kept", "grows", "new", "lines")] == [
        "only copy",
        "12",
        "123",
        "1\n2\n3\nfour\n",
    ]
    rig.locations.config_file.write_text("")
    assert rig.undo(rig.checkpoint()).rewound == 2
    assert rig.maintenance.fsck().ok


def test_a_tasks_worktree_does_not_count_against_the_cap(rig):
    rig.locations.worktrees_dir.mkdir()
    (rig.locations.worktrees_dir / "large").write_bytes(noise(1, 4 * MIB))
    assert rig.maintenance.size_limit.used() < MIB


def test_a_deleted_root_does_not_expire_for_size(rig):
    shutil.rmtree(rig.root)
    rig.checkpoint()
    rig.pass_days(10)
    rig.locations.config_file.write_text("[retention]\nmax_size = 1\n")

    rig.maintenance.collect()

    rig.undo("T1")
    assert (rig.root / "constant").read_text() == "never changed\n"


def test_content_that_a_writer_found_stored_is_not_collected_under_it(rig):
    rig.turn({"a": noise(1, 3 * MIB)})
    rig.turn({"a": None})
    rig.pass_days(40)
    writer = ObjectWriter(rig.store)
    name = writer.put(noise(1, 3 * MIB))

    rig.maintenance.collect()
    assert rig.store.read(name) == noise(1, 3 * MIB)

    writer.release()
    assert rig.maintenance.collect().objects == 4


def test_a_reservation_that_ends_during_a_collection_still_holds(rig):
    early = ObjectWriter(rig.store)
    with rig.store.reservations.collecting() as is_reserved:
        names = [early.put(b"early"), ObjectWriter(rig.store).put(b"late")]
        early.release()
        assert all(is_reserved(bytes.fromhex(name)) for name in names)


@pytest.mark.parametrize(
    ("harm", "kind"),
    [
        (lambda rig: alter_journal(rig.workspace.directory, b'"path":"a"', b'"path":"z"'), "damaged"),
        (lambda rig: rig.locations.config_file.write_text("[retention]\ndays = 365 days\n"), "bad_config"),
    ],
)
def test_nothing_is_deleted_while_the_journal_or_the_settings_are_in_doubt(rig, harm, kind):
    rig.turn({"a": noise(1)})
    rig.turn({"b": "1", "constant": None})
    rig.pass_days(40)
    harm(rig)

    rig.maintenance.collect_if_due()

    assert rig.maintenance.failure.kind == kind
    assert rig.turn_ids() == ["T1", "T2"]
    assert is_stored(rig.locations, b"never changed\n")


@pytest.mark.parametrize("daemon", ["runs on", "is restarted", "never noted the time"])
def test_a_jump_of_the_clock_expires_nothing(rig, daemon):
    turn = rig.turn({"a": "1"})
    rig.pass_days(1)
    rig.turn({"a": "2"})
    if daemon != "runs on":
        rig.stop()
    if daemon == "never noted the time":
        (rig.locations.state_dir / "clock.json").unlink()
        for segment in rig.locations.workspaces_dir.glob("*/journal/*.jsonl"):
            os.utime(segment, (rig.clock(), rig.clock()))
    for wrong_by_days in (400, 800, 0, -400, 0):
        rig.clock.wrong_by = wrong_by_days * 86_400
        if rig.workspace is None:
            rig.start()
        assert [rig.maintenance.collect().turns for _ in range(2)] == [0, 0]
    assert turn in rig.turn_ids()
    rig.pass_days(40)
    assert rig.maintenance.collect().turns == 2


def test_a_long_shutdown_is_believed_in_the_end(rig):
    rig.turn({"a": "1"})
    rig.clock.wrong_by = 400 * 86_400
    assert rig.maintenance.collect().turns == 0
    rig.pass_days(1)
    rig.turn({"a": "2"})
    rig.pass_days(28)
    assert rig.maintenance.collect().turns == 0
    rig.pass_days(3)
    assert rig.maintenance.collect().turns == 2
