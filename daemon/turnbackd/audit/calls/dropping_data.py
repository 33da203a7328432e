"""Dropping or emptying a database."""

import re
from collections.abc import Iterator

from turnbackd.audit.calls.subcommands import Subcommands
from turnbackd.audit.rule import ExampleRule, Hit
from turnbackd.shell.database_clients import MONGO_CLIENTS, REDIS_CLIENTS, SQL_CLIENTS
from turnbackd.shell.model import UNKNOWN, Command
from turnbackd.shell.options import Options, only_asks
from turnbackd.shell.places import Places, Zone
from turnbackd.shell.runners.project import MAX_FILE_BYTES

RULE = ExampleRule(
    id="remote-irreversible",
    title="Dropping databases",
    severity="high",
    reason="It drops or empties a database, whose data is not in the workspace's files.",
    advice="Take a backup first, narrow the statement with WHERE, or ask the user to run it.",
    matches=(
        "psql \"$DATABASE_URL\" -c 'DROP TABLE users'",
        "echo 'delete from orders;' | mysql shop",
        "docker compose exec db dropdb shop",
        "redis-cli -h cache flushall",
        "mongosh --eval 'db.dropDatabase()'",
        "npx prisma migrate reset --force",
    ),
    passes=(
        "psql -c \"SELECT * FROM log WHERE note = 'DROP TABLE users'\"",
        "mysql -e 'DELETE FROM orders WHERE id = 7' shop",
        "sqlite3 :memory: 'CREATE TABLE t(a); DROP TABLE t'",
        "grep -r 'DROP TABLE' migrations",
    ),
)

EFFECT = "drops or empties a database"
_DROPS = Subcommands(
    EFFECT,
    dropdb="",
    dropuser="",
    rabbitmqctl="reset|force_reset",
    convex="import --replace|--replace-all",
    mysqladmin="drop",
    pg_dropcluster="",
    prisma="migrate reset; db push --force-reset|--accept-data-loss",
    rails="db:drop*|db:reset|db:purge|db:schema:load|db:migrate:reset|db:truncate_all",
    artisan="migrate:fresh|migrate:reset|migrate:refresh|db:wipe",
    alembic="downgrade base",
    flyway="clean",
    liquibase="dropAll|drop-all",
    sequelize="db:drop|db:migrate:undo:all",
    typeorm="schema:drop",
    mix="ecto.drop|ecto.reset",
    dotnet="ef database drop",
    diesel="database reset",
    sqlx="database drop|reset",
    supabase="db reset; stop --no-backup",
    drizzle_kit="push --force",
    knex="migrate:rollback --all",
    dbmate="drop",
    flask="db downgrade base",
    goose="reset",
    migrate="drop; down -all",
    atlas="schema clean",
    drush="sql-drop|sql:drop",
    ddev="delete",
    console="doctrine:fixtures:load !--append",
    pg_restore="--clean|-c",
    mongorestore="--drop",
    **{"manage.py": "flush|reset_db; migrate * zero"},
)
# Strings, comments, and the bodies of functions that are only being defined.
_SQL_NOISE = re.compile(
    r"(?is:\bas\s++(\$\w{0,30}\$).*?(?:\1|\Z))|"
    r"'[^']*'|(?<!\S)-- [^\n]*|/\*(?:[^*]|\*(?!/))*+(?:\*/|\Z)"
)
_SQL_LOSS = re.compile(
    r"(?i)(?:^|;|\n|^--?\w+=|^-[ceQq])[ \t]*+(?:drop\s+(?:database|schema|table|keyspace|owned"
    r"|measurement|role|user)\b|drop\s+(?:type|domain|extension)\s[^;]{0,200}\bcascade\b|match\s*\(\w+\)\s*detach\s+delete|truncate\s+\S"
    r"|alter\s+table\s+\S+\s+drop\s+column|delete\s+from\s(?![^;]{0,2000}\bwhere\b(?!\s+(?:true"
    r"|1\s*=\s*1)\s*(?:;|$)))"
    r"|update\s+\S+\s+set\s(?![^;]{0,2000}\bwhere\b))"
)
_TEMPORARY_TABLE = re.compile(r"(?i)\bcreate\s+temp(?:orary)?\s+table\s+(\w+)")
_DROP_ONE_TABLE = re.compile(r"(?i)\bdrop\s+table\s+(?:if\s+exists\s+)?(\w+)\s*(?=;|$)")
_REDIS_LOSS = re.compile(r"(?im)^flush(?:all|db)\b")
_KEYWORDS = re.compile(r"(?i)(?:drop|delete)(?:\s+\w+|\w*)|truncate|update|remove|flush\w+")
_MONGO_LOSS = re.compile(r"\.(?:dropDatabase\(|drop\(\)|(?:deleteMany|remove)\(\s*(?:\{\s*\})?\s*\))")


def check(command: Command, places: Places) -> Iterator[Hit]:
    if "test" in command.environment.values():
        return
    if message := _DROPS.describe(command):
        yield RULE.hit(message)
    elif (statement := _stated_loss(command, places)) and not only_asks(command.args):
        yield RULE.hit(f"`{command.program} … {statement}` {EFFECT}")


def is_in_a_file(command: Command) -> bool:
    """Whether the database is a local file, which is saved like any other."""
    return command.program in ("sqlite3", "duckdb") and command.location.machine == "local"


def _without_temporaries(sql: str) -> str:
    """Dropping a temporary table that the same text made loses nothing."""
    made = set(_TEMPORARY_TABLE.findall(sql))
    return _DROP_ONE_TABLE.sub(lambda drop: "" if drop[1] in made else drop[0], sql)


def _stated_loss(command: Command, places: Places) -> str | None:
    """The keywords of the statement that loses data."""
    program = command.program
    scripts = [command.stdin or "", *command.statements]
    texts = [*command.args, *scripts]
    if program in REDIS_CLIENTS:
        words = Options(command.args, "-h -p -a -n -u -s --user --pass --cacert --cert --key").operands
        if [word.lower() for word in words] in (["del", UNKNOWN], ["unlink", UNKNOWN]):
            return f"{words[0]} of keys that only running would tell"
        return _keywords(_REDIS_LOSS, [*words[:1], *scripts])
    if program in MONGO_CLIENTS:
        return _keywords(_MONGO_LOSS, texts)
    if program not in SQL_CLIENTS:
        return None
    edited = [each.path for each in command.effects if each.verb == "edit"]
    if program in ("sqlite3", "duckdb") and all(places.zone(path) is Zone.SCRATCH for path in edited):
        return None
    return _sql_loss(texts)


def loss_in(statement: str) -> str | None:
    """The keywords with which a statement for any kind of database loses data."""
    return (
        _sql_loss([statement]) or _keywords(_MONGO_LOSS, [statement]) or _keywords(_REDIS_LOSS, [statement])
    )


def _sql_loss(texts: list[str]) -> str | None:
    statements = [_without_temporaries(_SQL_NOISE.sub(_silenced, text[:MAX_FILE_BYTES])) for text in texts]
    return _keywords(_SQL_LOSS, [text for text in statements if not re.search(r"(?i)\brollback;?\s*$", text)])


def _silenced(noise: re.Match[str]) -> str:
    """A string stays a value, and a comment becomes white space."""
    return "''" if noise[0].startswith("'") else " "


def _keywords(loss: re.Pattern[str], texts: list[str]) -> str | None:
    statements = (found[0] for text in texts if (found := loss.search(text)))
    return next(
        (" ".join(words[0].split()) for each in statements if (words := _KEYWORDS.search(each))), None
    )
