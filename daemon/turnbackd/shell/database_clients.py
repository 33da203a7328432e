"""The programs that send statements to a database, and the files that they take statements from."""

import re

from turnbackd.shell.model import Command, Word
from turnbackd.shell.options import Options, names

SQL_CLIENTS = names(
    "psql pgcli mysql mariadb mycli sqlcmd sqlplus cqlsh clickhouse clickhouse-client cockroach snowsql"
    " bq usql trino influx wrangler turso heroku sqlite3 duckdb cypher-shell"
)
MONGO_CLIENTS = names("mongo mongosh")
REDIS_CLIENTS = names("redis-cli valkey-cli keydb-cli")
DATABASE_CLIENTS = SQL_CLIENTS | MONGO_CLIENTS | REDIS_CLIENTS

# As an operand, after an option, or in a client's own command, such as `\i` or `source`.
_STATEMENT_FILE = re.compile(r"(?:--[\w-]+=|-f|@|(?:\\ir?|source|\.read) +)?(.+\.(?:p?sql|cql|cypher|js));?")


def statement_files(command: Command) -> list[Word]:
    """Those that its arguments name."""
    written = Options(command.args, "-o --output").values("-o --output")
    found = ((word, _STATEMENT_FILE.fullmatch(word)) for word in command.args if word not in written)
    return [word.reworded(match[1]) for word, match in found if match]
