"""Read-only SQL on SQLite or PostgreSQL, with the schema as resources.

    DATABASE_URL=shop.db python -m mcpkit examples/database.py
    DATABASE_URL=postgresql://reader:PASSWORD@localhost/shop python -m mcpkit examples/database.py

DATABASE_MAX_ROWS (200) and DATABASE_TIMEOUT (10 seconds) cap each query. Nothing here looks at the
text of a query: the database itself refuses to write. SQLite checks the time between steps, so one
function call on a huge value can overrun it.

PostgreSQL needs `pip install "psycopg[binary]"`. A read-only transaction does not stop functions
that act outside it (lo_export, dblink, pg_terminate_backend); only the role's rights do. So a
superuser is refused. Give the server a role of its own, with grants on one schema. The last line
covers the tables that the role `owner` makes later:

    CREATE ROLE reader LOGIN PASSWORD '...';
    GRANT USAGE ON SCHEMA public TO reader;
    GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader;
    ALTER DEFAULT PRIVILEGES FOR ROLE owner IN SCHEMA public GRANT SELECT ON TABLES TO reader;

Do not use pg_read_all_data: it can read every role's password hash.
"""

import json
import math
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from mcpkit import Depends, ToolError, resource, run, tool

MAX_CELL = 2000

SQLITE_TABLES = """SELECT name, sql FROM sqlite_master
    WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY name"""
# Not from information_schema, which leaves out materialized views.
POSTGRES_TABLES = """SELECT name, format('%s (%s)', name, columns) FROM (
    SELECT format('%I.%I', nspname, relname), string_agg(
        format('%I %s', attname, coalesce(base.typname, own.typname)), ', ' ORDER BY attnum)
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
        JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
        JOIN pg_type own ON own.oid = atttypid LEFT JOIN pg_type base ON base.oid = own.typbasetype
    WHERE relkind IN ('r', 'p', 'f', 'v', 'm') AND nspname !~ '^(pg_|information_schema$)'
        AND has_schema_privilege(relnamespace, 'USAGE')
        AND has_column_privilege(attrelid, attnum, 'SELECT')
    GROUP BY nspname, relname) AS tables (name, columns) ORDER BY name"""
# These stay as PostgreSQL writes them: Python's types have no months, infinity, BC or 24:00.
POSTGRES_TIMES = ("interval", "timestamp", "timestamptz", "date", "time", "timetz")
POSTGRES_IS_PRIVILEGED = """SELECT bool_or(rolsuper OR rolreplication OR rolname IN (
        'pg_execute_server_program', 'pg_write_server_files', 'pg_signal_backend'))
    FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER')"""
# These only read. Full-text tables use data_version themselves.
HARMLESS_PRAGMAS = {"table_info", "foreign_key_list", "index_list", "index_info", "data_version"}


@dataclass
class Source:
    cursor: Any
    tables_query: str


@dataclass
class Rows:
    columns: list[str]
    rows: list[list[str | int | float | bool | None]]
    truncated: bool


def source() -> Iterator[Source]:
    """A new connection for each call, so that nothing a query sets outlives it."""
    url = os.environ.get("DATABASE_URL")
    if not url:
        raise ToolError("Set DATABASE_URL to a SQLite file or a postgresql:// URL.")
    connect = postgres if url.startswith(("postgresql://", "postgres://")) else sqlite
    with connect(url, float(os.environ.get("DATABASE_TIMEOUT", "10"))) as opened:
        yield opened


@contextmanager
def sqlite(url: str, seconds: float) -> Iterator[Source]:
    def authorize(action: int, name: str | None, *_: object) -> int:
        # ATTACH can make a file even on a read-only connection, and VACUUM INTO rests on it.
        is_setting = action == sqlite3.SQLITE_PRAGMA and str(name).lower() not in HARMLESS_PRAGMAS
        is_denied = is_setting or action == sqlite3.SQLITE_ATTACH
        return sqlite3.SQLITE_DENY if is_denied else sqlite3.SQLITE_OK

    file = Path(url.removeprefix("sqlite:///")).expanduser().resolve()
    deadline = time.monotonic() + seconds
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", timeout=seconds, uri=True)) as db:
            db.execute("PRAGMA query_only = ON")  # mode=ro still allows temporary tables
            db.set_authorizer(authorize)
            db.set_progress_handler(lambda: time.monotonic() > deadline, 100)
            db.text_factory = lambda data: data.decode(errors="replace")
            yield Source(db.cursor(), SQLITE_TABLES)
    except (sqlite3.Error, sqlite3.Warning) as error:
        late = f" (the timeout is {seconds:g} s)" if time.monotonic() > deadline else ""
        raise ToolError(f"SQLite: {error}{late}") from None


@contextmanager
def postgres(url: str, seconds: float) -> Iterator[Source]:
    import psycopg
    from psycopg.types.string import TextLoader

    try:
        psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.Error:  # its text may quote the password
        raise ToolError("DATABASE_URL is not a valid PostgreSQL URL.") from None
    try:
        # Closed without a commit, so the transaction is always rolled back.
        with closing(psycopg.connect(url, connect_timeout=math.ceil(seconds))) as db:
            db.read_only = True
            db.execute("SELECT set_config('statement_timeout', %s, true)", [f"{seconds}s"])
            db.execute("SET LOCAL DateStyle = ISO")
            for name in POSTGRES_TIMES:
                db.adapters.register_loader(name, TextLoader)
            if db.execute(POSTGRES_IS_PRIVILEGED).fetchone() != (False,):
                raise ToolError(
                    "The role in DATABASE_URL is too powerful. Use one that only reads."
                )
            # A named cursor takes one query and no other command, and sends only the rows fetched.
            with db.cursor("query") as cursor:
                yield Source(cursor, POSTGRES_TABLES)
    except psycopg.Error as error:
        raise ToolError(f"PostgreSQL: {error.diag.message_primary or error}") from None


Database = Annotated[Source, Depends(source)]


def cell(value: object) -> str | int | float | bool | None:
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, bytes):
        value = "\\x" + value.hex()
    elif isinstance(value, (list, dict)):
        value = json.dumps(value, default=str, ensure_ascii=False)
    text = str(value)
    return text if len(text) <= MAX_CELL else f"{text[:MAX_CELL]}... ({len(text):,} characters)"


def definitions(db: Source) -> dict[str, str]:
    return dict(db.cursor.execute(db.tables_query).fetchall())


@tool(read_only=True, parallel=True)
def query(sql: str, db: Database) -> Rows:
    """Run one SELECT. Rows, long values and time are capped; `truncated` says there are more rows.

    The resource schema://tables names the tables, and schema://tables/NAME describes one.

    Args:
        sql: One statement, in the database's own dialect.
    """
    limit = max(1, int(os.environ.get("DATABASE_MAX_ROWS", "200")))
    rows = db.cursor.execute(sql).fetchmany(limit + 1)
    columns = [column[0] for column in db.cursor.description or ()]
    return Rows(
        columns, [[cell(value) for value in row] for row in rows[:limit]], len(rows) > limit
    )


@resource("schema://tables", mime_type="application/json")
def tables(db: Database) -> list[str]:
    """The names of the tables and views."""
    return list(definitions(db))


@resource("schema://tables/{name}", mime_type="text/plain")
def table(name: str, db: Database) -> str | None:
    """The columns of one table or view, with their types."""
    return definitions(db).get(name)


if __name__ == "__main__":
    run()
