"""The programs that send statements to a database, and the files that they take statements from."""

import re

from turnbackd.shell.model import Command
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


def statement_files(command: Command) -> list[str]:
    """The absolute paths of those that a client's arguments name, or that `cat` pipes to it."""
    if command.program not in DATABASE_CLIENTS:
        return []
    written = Options(command.args, "-o --output").values("-o --output")
    found = (_STATEMENT_FILE.fullmatch(word) for word in command.args if word not in written)
    named = [(command, match[1]) for match in found if match]
    cats = (each for each in (command.stdin.sources if command.stdin else ()) if each.program == "cat")
    named += [(cat, file) for cat in cats for file in Options(cat.args).operands]
    return [reader.path(file) for reader, file in named if reader.location.machine != "remote"]
