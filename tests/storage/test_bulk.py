import random
from contextlib import closing

import pytest

from turnback import TurnbackError
from turnbackd.storage.bulk import BulkWriter
from turnbackd.storage.disk import Disk
from turnbackd.storage.objects import TRANSACTION_BYTES, ObjectStore, ObjectWriter
from turnbackd.storage.packing import CHUNK_BYTES


@pytest.fixture
def store(tmp_path):
    with closing(ObjectStore(tmp_path / "objects.db", Disk())) as opened:
        yield opened


def test_it_stores_what_the_plain_writer_would_and_only_what_is_new(store):
    chance, admitted = random.Random(0), []
    contents = [b"", chance.randbytes(7 * CHUNK_BYTES + 1), *(b"%d" % (n % 2345) for n in range(3000))]
    store.admit = lambda size, queued, owner: admitted.append(size)
    for _ in range(2):
        admitted.clear()
        with closing(BulkWriter(store)) as writer:
            names = list(map(writer.put, contents))
            writer.flush()
    assert admitted == []
    assert list(map(store.read, names)) == contents
    assert names == list(map(ObjectWriter(store).put, contents))


@pytest.mark.full
def test_a_large_tree_goes_in_whole_by_short_stretches_of_the_index(store):
    chance, transactions, insert = random.Random(0), [], store.insert
    store.insert = lambda rows: (transactions.append(list(rows)), insert(rows))
    contents = [chance.randbytes(1000) for _ in range(20_000)]
    with closing(BulkWriter(store)) as writer:
        # The repeats meet some first copies in the store, and some still waiting.
        names = list(map(writer.put, contents + contents[::7]))
        writer.flush()
    assert sum(map(len, transactions)) == len(contents)
    assert max(sum(len(data) for _, _, data in rows) for rows in transactions) < 1.1 * TRANSACTION_BYTES
    assert max(len({digest[0] for digest, _, _ in rows}) for rows in transactions[:-2]) < 256 / 3
    assert list(map(store.read, names)) == contents + contents[::7]


def test_a_refusal_on_its_other_thread_is_raised(store):
    def refuse(size, queued, owner):
        raise TurnbackError("disk_full", "no room")

    store.admit = refuse
    with closing(BulkWriter(store)) as writer:
        writer.put(b"content")
        with pytest.raises(TurnbackError, match="no room"):
            writer.flush()
