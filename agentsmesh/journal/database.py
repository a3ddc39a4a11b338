"""Opens a versioned SQLite file that several processes share."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import apsw

from agentsmesh.core.errors import ConfigError, Stopped

BUSY_TIMEOUT_S = 60
_WRITE_ERRORS = (apsw.FullError, apsw.IOError, apsw.BusyError)


def open_database(path: Path | None, migrations: Sequence[str]) -> apsw.Connection:
    """Open a database in WAL mode, or one in memory, and bring it to the newest schema.

    `migrations[n]` leads from version n to n + 1. A released migration is never edited.
    """
    try:
        connection = apsw.Connection(str(path or ":memory:"))
        connection.set_busy_timeout(BUSY_TIMEOUT_S * 1000)
        _enter_wal(connection)
        connection.pragma("synchronous", "normal")
        if connection.pragma("user_version") != len(migrations):
            with transaction(connection):
                version = connection.pragma("user_version")
                if version > len(migrations):
                    raise ConfigError(
                        f"{path} was written by a newer agentsmesh (format {version}). Upgrade to read it."
                    )
                for migration in migrations[version:]:
                    connection.execute(migration)
                connection.pragma("user_version", len(migrations))
    except apsw.Error as error:
        raise ConfigError(f"Cannot open {path}: {error}") from error
    return connection


def _enter_wal(connection: apsw.Connection) -> None:
    # SQLite skips the busy handler when two processes switch a new file at the same moment.
    deadline = time.monotonic() + BUSY_TIMEOUT_S
    while True:
        try:
            connection.pragma("journal_mode", "wal")
            return
        except apsw.BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.01)


@contextmanager
def transaction(connection: apsw.Connection) -> Iterator[None]:
    """Take the write lock at once: a reader that upgrades later would fail without waiting."""
    try:
        connection.execute("BEGIN IMMEDIATE")
        try:
            yield
            connection.execute("COMMIT")
        finally:
            if connection.in_transaction:
                connection.execute("ROLLBACK")
    except _WRITE_ERRORS as error:
        raise _unwritable(connection, error) from error


def write_one(connection: apsw.Connection, statement: str, values: Sequence[Any]) -> None:
    """Run a statement that is a transaction by itself, which is quicker than opening one."""
    try:
        connection.execute(statement, values)
    except _WRITE_ERRORS as error:
        raise _unwritable(connection, error) from error


def _unwritable(connection: apsw.Connection, error: Exception) -> Stopped:
    return Stopped(f"Cannot write to {connection.filename}: {error}. Free some disk space, then resume.")
