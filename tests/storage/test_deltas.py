"""A small edit to a large file costs about the edit, and deleting, erasing and repairing stay exact."""

import hashlib
import random
from contextlib import closing

import pytest

from tests.support.faults import QUICK_AND_FULL, sweep
from tests.support.rig import Rig
from tests.support.stores import files_holding, is_stored, noise, run_sql, spoil
from turnbackd.history.records import Forgotten
from turnbackd.storage.collection import bases_of, delete_unless, headers_by_delta, is_sound
from turnbackd.storage.disk import Disk
from turnbackd.storage.objects import ObjectStore, ObjectWriter

KIB = 1024
SECRET = noise("secret")


@pytest.fixture
def store(tmp_path):
    with closing(ObjectStore(tmp_path / "objects.db", Disk())) as opened:
        yield opened


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path / "disk").start()
    yield rig
    rig.stop(cleanly=False)


def versions(count, size=40 * KIB, seed=0):
    """Each has a few bytes inserted into, or cut from, the one before."""
    chance, found = random.Random(seed), [noise(seed, size)]
    while len(found) < count:
        at = chance.randrange(size - 1000)
        found.append(found[-1][:at] + chance.randbytes(50) + found[-1][at + chance.randrange(80) :])
    return found


def put_all(store, contents, previous=None):
    writer, names = ObjectWriter(store), []
    for content in contents:
        names.append(previous := writer.put(content, previous))
        writer.flush()
    return names


def rows(store):
    return dict(run_sql(store.database.path, "SELECT sha256, length(data) FROM objects"))


def collect(store, names):
    with store.reservations.collecting() as is_reserved:
        delete_unless(store, set(map(bytes.fromhex, names)), is_reserved)


def test_edits_that_shift_every_chunk_cost_little_and_read_back(store):
    contents = versions(8, size=2500 * KIB)
    names = put_all(store, contents)
    assert sum(rows(store).values()) < len(contents[0]) + len(contents) * 2 * KIB
    assert list(map(store.read, names)) == contents
    assert store.chunk(names[-1], 2) == (contents[-1][2048 * KIB :], True)


def test_a_file_may_grow_shrink_or_become_another(store):
    large = noise(1, 2200 * KIB)
    contents = [large[: 900 * KIB], large, large[: 50 * KIB], b"", noise(2, 6000 * KIB), noise(3, 6000 * KIB)]
    assert list(map(store.read, put_all(store, contents))) == contents
    assert len(headers_by_delta(store)) == 2


def test_no_version_of_a_long_history_is_more_than_five_deltas_away(store):
    contents = versions(200)
    names = put_all(store, contents)
    headers = headers_by_delta(store)
    assert max(len(bases_of(digest, headers)) for digest in headers) == 5
    assert list(map(store.read, names)) == contents


def test_one_damaged_row_takes_at_most_32_versions_and_no_later_one(store):
    contents = versions(70)
    names = put_all(store, contents)
    statement = "UPDATE objects SET data = x'00' WHERE sha256 = ?"
    run_sql(store.database.path, statement, bytes.fromhex(names[0]))
    assert [is_sound(store, name) for name in names] == [False] * 32 + [True] * 38

    (name,) = put_all(store, [contents[5] + b"more"], previous=names[5])
    assert store.read(name) == contents[5] + b"more"


def test_a_chunk_that_seldom_changes_does_not_tie_a_whole_history_to_one_row(store):
    first, rest = noise(1, 1024 * KIB), noise(2, 40 * KIB)
    edited = first[:500] + b"an edit" + first[507:]
    contents = [(edited if number >= 3 else first) + rest + b"%d" % number for number in range(35)]
    names = put_all(store, contents)
    statement = "UPDATE objects SET data = x'00' WHERE sha256 = ?"
    run_sql(store.database.path, statement, hashlib.sha256(first).digest())
    assert [is_sound(store, name) for name in names] == [False] * 3 + [True] * 32
    assert store.read(names[-1]) == contents[-1]


@pytest.mark.parametrize("seed", range(4))
def test_a_collection_leaves_exactly_what_is_live_and_keeps_it_small(store, seed):
    chance, contents = random.Random(seed), versions(120, seed=seed)
    live, previous = {}, None
    for start in range(0, len(contents), 20):
        batch = contents[start : start + 20] + chance.sample(contents[: start + 20], 2)
        names = put_all(store, batch, previous)
        live |= zip(names, batch, strict=True)
        previous = chance.choice(names)
        live = {name: content for name, content in live.items() if chance.random() < 0.7}

        collect(store, live)

        assert rows(store).keys() == set(map(bytes.fromhex, live))
        assert {name: store.read(name) for name in live} == live
    assert sum(rows(store).values()) < len(live) * 40 * KIB / 3


def test_what_a_writer_found_or_builds_on_keeps_its_bases_through_a_collection(store):
    contents = versions(12)
    names = put_all(store, contents[:11])
    writer = ObjectWriter(store)
    writer.put(contents[7])
    pending = writer.put(contents[11], names[10])

    collect(store, [])
    writer.flush()

    assert [store.read(names[7]), store.read(pending)] == [contents[7], contents[11]]
    writer.release()
    collect(store, [])
    assert rows(store) == {}


def test_deltas_that_damage_has_made_a_circle_of_are_damaged_and_can_be_deleted(store):
    _, second, third, fourth = map(bytes.fromhex, put_all(store, versions(4)))
    run_sql(store.database.path, "UPDATE objects SET data = ? WHERE sha256 = ?", fourth + b"\2", third)
    assert not is_sound(store, fourth.hex())
    collect(store, [second.hex(), fourth.hex()])
    assert rows(store).keys() == {second, fourth}


def test_a_forgotten_secret_leaves_the_base_that_the_present_file_rested_on(rig):
    clean = noise(1, 100 * KIB)
    rig.turn({"large": SECRET + clean})
    rig.turn({"large": clean})
    assert len(headers_by_delta(rig.store)) == 1

    rig.maintenance.forget(rig.workspace.directory, Forgotten(path="large"))

    assert files_holding(rig.locations.state_dir, SECRET) == []
    rig.undo(rig.turn({"large": None}))
    assert (rig.root / "large").read_bytes() == clean


def test_a_repair_that_stores_a_base_again_mends_the_versions_that_rest_on_it(rig):
    contents = versions(3)
    for content in (*contents, contents[0]):
        rig.turn({"large": content})
    spoil(rig.locations, contents[0])
    assert len(rig.maintenance.fsck().problems) == 3

    assert rig.maintenance.fsck(repair=True).ok

    rig.undo("T4")
    assert (rig.root / "large").read_bytes() == contents[2]


@pytest.mark.parametrize("fault", QUICK_AND_FULL)
def test_the_first_delta_in_a_store_of_format_1_survives_a_fault_at_every_operation(rig, fault):
    old, new = versions(2)
    rig.turn({"large": old})
    rig.stop()
    run_sql(rig.locations.objects_file, "PRAGMA user_version = 1")
    rig.save_as(saved := rig.top.with_name("saved"))

    def trial(number):
        rig.reset_to(saved)
        struck, acknowledged = rig.under_fault(fault, number, lambda: rig.turn({"large": new}))
        ((version,),) = run_sql(rig.locations.objects_file, "PRAGMA user_version")
        assert version == 2 or not is_stored(rig.locations, new), "the first release would misread it"
        assert is_stored(rig.locations, new) or not acknowledged
        rig.turn({"large": new})
        rig.take_back(lambda selector: selector.rewind("T2", "everyone"))
        assert (rig.root / "large").read_bytes() == old
        assert rig.maintenance.fsck().problems == []
        return struck

    assert sweep(trial) >= 8
    assert hashlib.sha256(new).digest() in headers_by_delta(rig.store)


@pytest.mark.full
@pytest.mark.parametrize("fault", ["ENOSPC", "cut", "kill"])
def test_giving_deltas_new_bases_survives_a_fault_at_every_operation(rig, fault):
    contents = versions(9)
    for number, content in enumerate(contents):
        rig.pass_days(40 if number == 6 else 0)
        rig.turn({"large": content})
    rig.stop()
    rig.save_as(saved := rig.top.with_name("saved"))

    def trial(number):
        rig.reset_to(saved)
        struck, _ = rig.under_fault(fault, number, lambda: rig.maintenance.collect())
        assert rig.maintenance.fsck().problems == []
        rig.maintenance.collect()
        assert [is_stored(rig.locations, content) for content in contents] == [False] * 5 + [True] * 4
        rig.undo("T7", "T8", "T9")
        assert (rig.root / "large").read_bytes() == contents[5]
        return struck

    assert sweep(trial) >= 30
