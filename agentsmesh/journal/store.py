"""Every run of one state folder, in one SQLite file."""

import hashlib
import json
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import apsw

from agentsmesh.core.errors import ConfigError
from agentsmesh.core.events import Event
from agentsmesh.core.values import Json
from agentsmesh.journal.database import open_database, transaction, write_one

MIGRATIONS = (
    """
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, created REAL NOT NULL,
        scenario TEXT NOT NULL, title TEXT NOT NULL, repo TEXT NOT NULL, spec TEXT NOT NULL, result TEXT
    );
    CREATE TABLE events (
        run INTEGER NOT NULL, seq INTEGER NOT NULL, key TEXT NOT NULL, kind TEXT NOT NULL, actor TEXT NOT NULL,
        input_hash TEXT NOT NULL, snapshot TEXT, time REAL NOT NULL, seconds REAL NOT NULL, clock REAL NOT NULL,
        data TEXT NOT NULL, PRIMARY KEY (run, seq)
    );
    CREATE TABLE artifacts (id TEXT PRIMARY KEY, content BLOB NOT NULL);
    CREATE TABLE run_artifacts (run INTEGER NOT NULL, id TEXT NOT NULL, PRIMARY KEY (run, id)) WITHOUT ROWID;
    """,
)

INLINE_CHARS = 4096
"""A longer string in an event is stored once, by its hash, and `{"$artifact": id}` stands in its place."""
_REFERENCE = "$artifact"
_INSERT_EVENT = """
    INSERT INTO events VALUES (?1, coalesce((SELECT max(seq) FROM events WHERE run = ?1), 0) + 1,
        ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
"""
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@dataclass(frozen=True, slots=True)
class RunRow:
    number: int
    id: str
    created: float
    scenario: str
    title: str
    repo: str
    result: Json | None
    """How the run last ended, without its patch. None while it runs, and after a kill."""


class RunStore:
    """The one writer of a process. Events that are queued together are committed together."""

    def __init__(self, folder: Path | None) -> None:
        """With no folder, the store is in memory."""
        self._db = open_database(folder and folder / "journal.db", MIGRATIONS)
        self._events: list[tuple[Any, ...]] = []
        self._artifacts: list[tuple[int, str, bytes]] = []
        self.writers = 0
        """How many runs this process is writing."""

    def close(self) -> None:
        self._db.close()

    def create(self, run_id: str, scenario: str, title: str, repo: str, spec: Json) -> RunRow:
        created = time.time()
        scenario, title, repo = map(_storable, (scenario, title, repo))
        with transaction(self._db):
            row = (run_id, created, scenario, title, repo, _encode(spec))
            self._db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL)", row)
        return RunRow(self._db.last_insert_rowid(), run_id, created, scenario, title, repo, None)

    def update(self, run: RunRow, *, result: Json | None, spec: Json | None = None) -> None:
        with transaction(self._db):
            values = (result and _encode(result), spec and _encode(spec), run.number)
            self._db.execute("UPDATE runs SET result = ?, spec = coalesce(?, spec) WHERE number = ?", values)

    def spec(self, run: RunRow) -> Json:
        spec: Json = json.loads(self._db.execute("SELECT spec FROM runs WHERE number = ?", (run.number,)).get)
        return spec

    def runs(self, limit: int = -1) -> list[RunRow]:
        """Return runs, newest first."""
        return self._rows("ORDER BY number DESC LIMIT ?", limit)

    def find(self, name: str) -> RunRow:
        """Return the run with this id or prefix of an id, or the newest for `last`."""
        found = self.runs(1) if name == "last" else self._rows("WHERE id >= ?1 AND id < ?1 || '~' LIMIT 6", name or "~")
        if not found:
            raise ConfigError(f"There is no run {name!r}. `agentsmesh runs` lists them.")
        if len(found) > 1:
            raise ConfigError(
                f"{name!r} begins several runs: {', '.join(run.id for run in found)}. Give more of the id."
            )
        return found[0]

    def delete(self, run: RunRow) -> None:
        with transaction(self._db):
            for table, column in (("events", "run"), ("run_artifacts", "run"), ("runs", "number")):
                self._db.execute(f"DELETE FROM {table} WHERE {column} = ?", (run.number,))

    def compact(self) -> None:
        """Remove the artifacts that no run has any more, and give the space back unless the file is in use."""
        with transaction(self._db):
            self._db.execute("DELETE FROM artifacts WHERE id NOT IN (SELECT id FROM run_artifacts)")
        with suppress(apsw.BusyError, apsw.FullError):
            self._db.execute("VACUUM")
            self._db.pragma("wal_checkpoint", "truncate")

    def queue(self, run: RunRow, event: Event) -> None:
        data = _encode(event.data)
        if len(data) > INLINE_CHARS or _REFERENCE in data:
            data = _encode(self._spill(run, event.data))
        head = (run.number, event.key, event.kind, event.actor, event.input_hash, event.snapshot)
        self._events.append((*head, event.time, event.seconds, event.clock, data))

    def queue_artifact(self, run: RunRow, text: str) -> str:
        content = text.encode(errors="surrogatepass")
        artifact_id = hashlib.sha256(content).hexdigest()[:20]
        self._artifacts.append((run.number, artifact_id, content))
        return artifact_id

    def commit(self) -> None:
        """Write what is queued. If that fails it stays queued, so that a later commit leaves no gap."""
        if self._artifacts or len(self._events) > 1:
            with transaction(self._db):
                self._write_artifacts()
                self._db.executemany(_INSERT_EVENT, self._events)
        elif self._events:
            write_one(self._db, _INSERT_EVENT, self._events[0])
        self._events.clear()
        self._artifacts.clear()

    def events(self, run: RunRow, after: int = 0) -> list[Event]:
        """Return a run's events in order, from the one after the sequence number `after`."""
        rows = self._db.execute(
            "SELECT key, kind, actor, data, input_hash, snapshot, time, seconds, clock, seq FROM events"
            " WHERE run = ? AND seq > ? ORDER BY seq",
            (run.number, after),
        ).fetchall()
        return [Event(key, kind, actor, self._decode(run, data), *rest) for key, kind, actor, data, *rest in rows]  # type: ignore[arg-type]

    def artifact(self, run: RunRow, artifact_id: str) -> str | None:
        query = "SELECT content FROM artifacts JOIN run_artifacts USING (id) WHERE run = ? AND id = ?"
        content = self._db.execute(query, (run.number, _storable(artifact_id))).get
        return None if content is None else zlib.decompress(content).decode(errors="surrogatepass")

    def _write_artifacts(self) -> None:
        for number, artifact_id, content in self._artifacts:
            self._db.execute("INSERT OR IGNORE INTO run_artifacts VALUES (?, ?)", (number, artifact_id))
            if not self._db.execute("SELECT 1 FROM artifacts WHERE id = ?", (artifact_id,)).get:
                self._db.execute("INSERT INTO artifacts VALUES (?, ?)", (artifact_id, zlib.compress(content, 1)))

    def _rows(self, clause: str, value: str | int) -> list[RunRow]:
        query = f"SELECT number, id, created, scenario, title, repo, result FROM runs {clause}"
        rows: list[Any] = self._db.execute(query, (value,)).fetchall()
        return [RunRow(*row[:-1], row[-1] and json.loads(row[-1])) for row in rows]  # type: ignore[call-arg]

    def _spill(self, run: RunRow, value: Any) -> Any:
        if isinstance(value, str) and len(value) > INLINE_CHARS:
            return {_REFERENCE: self.queue_artifact(run, value)}
        if isinstance(value, dict):
            if list(value) == [_REFERENCE]:  # a model's own data, which must not be taken for a reference
                return {_REFERENCE: [self._spill(run, value[_REFERENCE])]}
            return {key: self._spill(run, item) for key, item in value.items()}
        return [self._spill(run, item) for item in value] if isinstance(value, list | tuple) else value

    def _decode(self, run: RunRow, data: str) -> Any:
        def fill(value: Json) -> Any:
            if list(value) != [_REFERENCE]:
                return value
            held = value[_REFERENCE]
            return {_REFERENCE: held[0]} if isinstance(held, list) else self.artifact(run, held)

        return json.loads(data, object_hook=fill) if _REFERENCE in data else json.loads(data)


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()
