"""Each kind of damage is found, costs only the turns that are named, and is mended where it can be."""

import pytest

from tests.support.stores import alter_journal, noise, run_sql, spoil
from turnback import TurnbackError


@pytest.fixture
def rig(rig):
    """T1 makes three files. T2, T3 and T4 change one each."""
    rig.turn({"a": noise(1), "b": noise(2), "c": noise(3)})
    for seed, name in enumerate("abc", start=4):
        rig.pass_days(1)
        rig.turn({name: noise(seed)})
    return rig


def faults(result):
    return [(problem.kind, problem.turns) for problem in result.problems]


def test_a_sound_store_has_no_problems_and_a_repair_changes_nothing(rig):
    head = rig.workspace.ledger.journal.head
    result = rig.maintenance.fsck(repair=True)
    assert (result.ok, result.records, result.objects, result.repaired) == (True, head.seq, 8, [])
    assert rig.workspace.ledger.journal.head == head


def test_lost_old_content_names_its_turns_and_the_others_still_undo(rig):
    spoil(rig.locations, noise(2))

    assert (
        faults(rig.maintenance.fsck())
        == faults(rig.maintenance.fsck(repair=True))
        == [("object", ["T1", "T3"])]
    )
    with pytest.raises(TurnbackError, match="missing"):
        rig.undo("T3")
    assert (rig.root / "b").read_bytes() == noise(5)
    rig.undo("T2", "T4")

    rig.turn({"found again": noise(2)})
    assert rig.maintenance.fsck().ok


def test_repair_stores_again_what_the_workspace_still_holds(rig):
    large = noise(9, 2_500_000)
    rig.turn({"large": large})
    for content in (noise(4), b"never changed\n", large[: 1024**2]):
        spoil(rig.locations, content)

    assert sorted(problem.paths for problem in rig.maintenance.fsck().problems) == [
        ["a"],
        ["constant"],
        ["large"],
    ]
    assert rig.maintenance.fsck(repair=True).ok
    rig.undo("T2", "T5")


@pytest.mark.parametrize("cached", [True, False])
def test_with_the_whole_store_lost_a_repair_protects_the_present_files(rig, cached):
    rig.stop()
    rig.locations.objects_file.unlink()
    if not cached:
        (rig.locations.workspaces_dir / "project/tree.cache").unlink()
    rig.start()

    left = rig.maintenance.fsck(repair=True)

    assert sorted(problem.paths for problem in left.problems) == [["a"], ["b"], ["c"]]
    rig.undo(rig.turn({"a": None, "constant": None}))
    assert (rig.root / "a").read_bytes() == noise(4)


def test_a_database_with_a_ruined_page_is_salvaged(rig):
    rig.turn({f"file{number}": noise(100 + number, 3000) for number in range(60)})
    rig.stop()
    data = bytearray(rig.locations.objects_file.read_bytes())
    page = data.index(noise(130, 3000)[:40]) // 8192 * 8192
    data[page : page + 8192] = bytes(8192)
    rig.locations.objects_file.write_bytes(data)
    rig.start()

    assert "store" in [problem.kind for problem in rig.maintenance.fsck().problems]
    assert rig.maintenance.fsck(repair=True).problems == []
    rig.undo("T2", "T5")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"path":"b","open":[10]', b'"path":"z","open":[10]'),
        (b'"path":"b","open":[10]', b"\0\0\0"),
        (b'"type":"turn.begin","prev":"', b"}"),
        (b'"turn":"T3","reason":"done"', b'"turn":"T3","reason":"idle"'),
    ],
    ids=["altered", "garbled", "beginning", "end"],
)
def test_a_damaged_line_names_its_turn_and_retention_waits_for_a_repair(rig, old, new):
    rig.stop()
    segment = sorted(rig.locations.workspaces_dir.glob("project/journal/*.jsonl"))[2]
    assert old in segment.read_bytes()
    segment.write_bytes(segment.read_bytes().replace(old, new))
    (segment.parents[1] / "index.db").unlink()
    rig.start()

    assert faults(rig.maintenance.fsck()) == [("journal", ["T3"])]
    rig.undo("T2", "T4")
    with pytest.raises(TurnbackError, match="damaged store"):
        rig.maintenance.collect()
    assert not rig.maintenance.fsck(repair=True).ok
    rig.pass_days(40)
    rig.maintenance.collect()
    assert rig.maintenance.fsck().ok


def test_a_turn_that_lost_a_change_is_not_half_undone_in_silence(rig):
    rig.turn({"d": "1", "e": "2"})
    rig.turn({"f": "3"})
    rig.stop()
    alter_journal(rig.locations.workspaces_dir / "project", b'"path":"d"', b"\0")
    (rig.locations.workspaces_dir / "project/index.db").unlink()
    rig.start().stop()
    rig.start()

    for choose in (
        lambda selector: selector.undo(["T5"]),
        lambda selector: selector.rewind("T4", "everyone"),
    ):
        assert [stop.kind for stop in rig.take_back(choose).stops] == ["damaged"]
    rig.undo("T4", "T6")
    report = rig.take_back(lambda selector: selector.undo(["T5"]), conflicts="skip")
    assert (report.rewound, "damaged within T5" in report.notes[0]) == (1, True)


def test_a_repair_keeps_an_index_that_still_has_the_damaged_line(rig):
    rig.turn({"d": "1", "e": "2"})
    alter_journal(rig.workspace.directory, b'"path":"d"', b"\0")

    assert faults(rig.maintenance.fsck(repair=True)) == [("journal", ["T5"])]
    assert rig.undo("T5").rewound == 2


@pytest.mark.parametrize("number", [0, 1, -1])
def test_a_missing_segment_is_found(rig, number):
    rig.workspace.ledger.journal.segments()[number].unlink()
    assert "journal" in [problem.kind for problem in rig.maintenance.fsck().problems]


def test_an_altered_last_record_is_found(rig):
    alter_journal(rig.workspace.directory, b'"turn":"T4","reason":"done"', b'"turn":"T4","reason":"idle"')
    assert ("journal", ["T4"]) in faults(rig.maintenance.fsck())


@pytest.mark.parametrize(
    ("old", "new"), [(b'"path":"a"', b'"path":"z"'), (b'"through":', b'"through":9'), (None, None)]
)
def test_harm_to_the_carried_lines_is_found_and_costs_no_segment(rig, old, new):
    rig.maintenance.pin(rig.workspace.directory, "T2", pinned=True)
    rig.pass_days(40)
    rig.turn({"d": "1"})
    rig.maintenance.collect()
    rig.stop()
    carried = rig.locations.workspaces_dir / "project/journal/carried.ndjson"
    carried.write_bytes(carried.read_bytes().replace(old, new)) if old else carried.unlink()
    rig.start()

    assert {problem.kind for problem in rig.maintenance.fsck().problems} == {"journal"}
    rig.undo("T5")


@pytest.mark.parametrize(
    "harm",
    [
        lambda path: run_sql(path, "DELETE FROM claims WHERE turn = 2"),
        lambda path: run_sql(path, "DROP TABLE horizon"),
        lambda path: path.unlink(),
        lambda path: [file.write_bytes(b"garbage" * 5000) for file in (path, path.with_name("index.db-wal"))],
    ],
    ids=["row", "table", "deleted", "garbage"],
)
def test_a_wrong_index_is_built_anew(rig, harm):
    harm(rig.workspace.ledger.index.database.path)

    assert faults(rig.maintenance.fsck()) == [("index", [])]
    assert rig.maintenance.fsck(repair=True).ok
    assert rig.undo("T2").rewound == 1
