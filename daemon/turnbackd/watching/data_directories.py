"""Knows the folders in which servers keep their data, by the names in them. Pure."""

import re
from collections.abc import Collection
from typing import NamedTuple


class Server(NamedTuple):
    name: str
    # Its data directory has all of these names. One that ends in `*` is a prefix; the first never does.
    has: tuple[str, ...]
    # A file that is there, and not empty, only from the server's start until its clean shutdown.
    while_running: str = ""


_SERVERS = [
    Server("PostgreSQL", ("PG_VERSION", "global"), "postmaster.pid"),
    Server("MySQL", ("ibdata1",), "ibtmp1"),
    Server("MariaDB", ("aria_log_control",), "ibtmp1"),
    Server("MongoDB", ("WiredTiger",), "mongod.lock"),
    Server("Redis", ("appendonly.aof.manifest",)),
    Server("LevelDB or RocksDB", ("CURRENT", "MANIFEST-*")),
    Server("Badger", ("KEYREGISTRY", "MANIFEST")),
    Server("LMDB", ("data.mdb", "lock.mdb")),
    Server("etcd", ("snap", "wal")),
    Server("Elasticsearch or OpenSearch", ("node.lock", "_state")),
    Server("Lucene", ("write.lock", "segments_*")),
    Server("ClickHouse", ("metadata", "store", "uuid"), "status"),
    Server("Cassandra", ("commitlog", "data")),
    Server("CouchDB", ("_dbs.couch",)),
    Server("Neo4j", ("store_lock", "databases")),
    Server("Neo4j", ("transactions", "databases")),
    Server("Kafka", ("recovery-point-offset-checkpoint",)),
    Server("Prometheus", ("chunks_head", "wal")),
    Server("InfluxDB", ("influxd.bolt",)),
    Server("Chroma", ("chroma.sqlite3",)),
    Server("Qdrant", ("raft_state.json",)),
    Server("Meilisearch", ("instance-uid", "indexes")),
    Server("MinIO", (".minio.sys",)),
]
_FIRST_NAMES = frozenset(server.has[0] for server in _SERVERS)
_RUNTIME_FILE = re.compile(r".*\.(?:pid|sock)|\.s\.PGSQL\.\d+(?:\.lock)?|\.DS_Store", re.DOTALL)


def server_of(names: Collection[str]) -> Server | None:
    """Whose data directory a folder with these names is."""

    def is_there(wanted: str) -> bool:
        return any(name.startswith(wanted[:-1]) for name in names) if wanted[-1] == "*" else wanted in names

    if _FIRST_NAMES.isdisjoint(names):
        return None
    return next((server for server in _SERVERS if all(map(is_there, server.has))), None)


def is_runtime_file(name: str) -> bool:
    """Whether it holds none of a server's data. Any other may: LevelDB writes to `000003.log`."""
    return bool(_RUNTIME_FILE.fullmatch(name))
