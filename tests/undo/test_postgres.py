"""A real PostgreSQL cluster in a git-ignored folder: whatever an undo does, no row is lost or torn."""

import shlex

import pytest

from tests.support.conda import conda_install
from tests.support.lost_work import run_case
from tests.support.sandbox import AS_AN_ORDINARY_USER

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

# PostgreSQL refuses to run as root. It listens only on a socket of its own.
_CLUSTER = r"""
export PGDATA=$P/.pgdata PGHOST=$(mktemp -d) PGDATABASE=postgres PGUSER=test
trap 'pg_ctl -m immediate stop >/dev/null 2>&1 || true; rm -r "$PGHOST"' EXIT
echo .pgdata/ > .gitignore; initdb -U test -A trust --no-sync >/dev/null
printf "listen_addresses = ''\nunix_socket_directories = '$PGHOST'\nfsync = off\n" >> .pgdata/postgresql.conf
cat > Makefile <<'END'
up: ; pg_ctl -w -l $(SCRATCH)/postgres.log start
down: ; pg_ctl -w stop
migrate: ; psql -c 'create table orders as select generate_series(1, 1000) id' \
  -c 'delete from users where id > 500'
END
repo; make -s up; psql -qc 'create table users as select generate_series(1, 1000) id'
# has USERS ORDERS: a dump works, and has this many rows of each table.
has() { pg_dump --inserts > "$SCRATCH/dump"; [ "$(dumped users) $(dumped orders)" = "$1 $2" ]; }
dumped() { grep -c "INTO public.$1" "$SCRATCH/dump"; }
"""
CASES = {
    "running throughout": """
        prompt migrate; shell 'echo sql > 002.sql; make migrate'; stop
        undo; [ $RC = 5 ]; [ ! -e 002.sql ]; grep -q .pgdata <<<"$OUT"; has 500 1000
        turnback restore .pgdata --before T1 --yes && exit 1; make -s down up; has 500 1000""",
    "stopped after the prompt": """
        prompt migrate; shell 'make migrate'; stop; make -s down
        undo; [ $RC = 5 ]; make -s up; has 500 1000""",
    "stopped by the prompt": """
        prompt migrate; shell 'make migrate down'; stop
        undo; [ $RC = 5 ]; make -s up; has 500 1000""",
    "stopped before and after": """
        make -s down; prompt migrate; shell 'make up migrate down'; stop
        undo; [ $RC = 0 ]; make -s up; has 1000 0""",
    "used again after the prompt": """
        make -s down; prompt migrate; shell 'make up migrate down'; stop; make -s up; has 500 1000
        make -s down; undo; [ $RC = 5 ]; go_on; make -s up; has 1000 0""",
    "deleted while stopped": """
        make -s down; prompt tidy; shell 'rm -r .pgdata'; stop
        undo; [ $RC = 0 ]; make -s up; has 1000 0""",
}


@pytest.mark.parametrize("name", CASES)
def test_pg_dump_has_every_row(own_sandbox, name):
    programs = shlex.quote(str(conda_install("postgresql=18.6")))
    steps = f'PATH=$(dirname "$(command -v turnback)"):{programs}:$PATH\n{_CLUSTER}\n{CASES[name]}'
    run_case(own_sandbox, steps, prefix=AS_AN_ORDINARY_USER)
